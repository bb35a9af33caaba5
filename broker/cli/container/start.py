"""The steps of `klamm serve` that only a container has."""

import os
from collections.abc import Mapping

from ...config import Settings, load_settings
from ...config.containers.volumes import check_volume
from .hooks import run_hooks
from .zookeeper import names_the_stand_in


def container_settings(file: str | None, overrides: Mapping[str, str]) -> Settings:
    settings = load_settings(file, run_hooks(os.environ), overrides)
    if names_the_stand_in(settings):
        settings = settings.replace({"zookeeper.connect": ""})
    check_volume(settings, is_chosen="log.dirs" in overrides)
    return settings


def kafkas_ready_line(settings: Settings) -> str:
    """Has each phrase of Kafka's log that Testcontainers and wait scripts look for."""
    return (
        f"\nIn Kafka's words: [KafkaServer id={settings.node_id}] started"
        " (kafka.server.KafkaServer), Transitioning from RECOVERY to RUNNING, Kafka Server started"
    )
