"""Typed settings under Kafka's names, for the broker, its topics and its groups."""

from .describe import describe_topic_configs
from .keys.group import GroupSettings, reset_duration_ms
from .keys.topic import TopicSettings
from .listeners import Listener
from .loading import data_dir_setting, load_settings
from .settings import Settings, check_topic_overrides
from .values import ConfigError

__all__ = [
    "ConfigError",
    "GroupSettings",
    "Listener",
    "Settings",
    "TopicSettings",
    "check_topic_overrides",
    "data_dir_setting",
    "describe_topic_configs",
    "load_settings",
    "reset_duration_ms",
]
