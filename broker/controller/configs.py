"""Decides changes to the dynamic settings of a topic, a group, a broker or all brokers."""

from collections.abc import Mapping, Sequence

from ...protocol.errors import ErrorCode, KafkaError
from ..config import GroupSettings, Settings
from ..config.changes import Edit, check_broker_configs, edited
from ..config.overrides import Overrides
from ..config.settings import check_overrides
from ..metadata.image import MIN_ISR, SCHEMAS_TOPIC, ConfigKind, Image
from ..metadata.records import ConfigsChanged, Decision
from .schemas_topic import check_schemas_policy
from .topics import check_topic_name


def check_resource_name(kind: ConfigKind, name: str, node_id: int) -> None:
    """A broker answers only for itself, since it alone knows what it was started with."""
    if kind is ConfigKind.TOPIC:
        check_topic_name(name)
    elif kind is ConfigKind.GROUP and not name:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Group name must not be empty")
    elif kind is ConfigKind.BROKER and name not in ("", str(node_id)):
        raise KafkaError(
            ErrorCode.INVALID_REQUEST,
            f"Unexpected broker id, expected {node_id} or empty string, but received {name[:20]!r}",
        )


def alter_configs(
    image: Image,
    settings: Settings,
    kind: ConfigKind,
    name: str,
    edits: Sequence[Edit],
    *,
    replace_all: bool,
) -> Decision[None]:
    finds_topic_first = settings.behaviour.finds_topic_before_checking_configs
    if kind is ConfigKind.TOPIC and not name and not finds_topic_first:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Default topic resources are not allowed.")
    if kind is not ConfigKind.TOPIC:
        check_resource_name(kind, name, settings.node_id)
    old = image.configs.get((kind, name), {})
    tables: dict[ConfigKind, type[Overrides]] = {
        ConfigKind.TOPIC: settings.topic_kind,
        ConfigKind.GROUP: GroupSettings,
    }
    keys = tables.get(kind, Settings).KEYS
    not_a_list = ErrorCode.INVALID_CONFIG
    if settings.behaviour.calls_bad_configs_invalid_requests:
        not_a_list = ErrorCode.INVALID_REQUEST
    new = edited({} if replace_all else old, edits, keys, not_a_list)
    if kind is ConfigKind.TOPIC and finds_topic_first:
        image.topic(name)
    if kind is ConfigKind.TOPIC:  # Kafka reads the edits first.
        check_topic_name(name)
    if kind is not ConfigKind.BROKER:
        check_overrides(tables[kind], settings, new)
    elif name:
        check_broker_configs(settings, image.broker_configs(None), new)
    else:
        # What one broker overrides still reaches the others, and those that join later.
        check_broker_configs(settings, new, {})
        for per_broker in filter(None, map(image.broker_configs, image.brokers)):
            check_broker_configs(settings, new, per_broker)
    if kind is ConfigKind.BROKER and not settings.behaviour.has_min_isr_per_broker:
        _check_min_isr(name, new, touched=replace_all or MIN_ISR in (key for key, _, _ in edits))
    if kind is ConfigKind.TOPIC:
        image.topic(name)
        if name == SCHEMAS_TOPIC and image.has_registry:
            check_schemas_policy(new.get("cleanup.policy"))
    changes = {key: new.get(key) for key in {**old, **new} if old.get(key) != new.get(key)}
    return Decision(None, [ConfigsChanged(kind, name, changes)] if changes else [])


def _check_min_isr(broker: str, new: Mapping[str, str], touched: bool) -> None:
    """Who is eligible to lead rests on it, so all brokers must agree on it (KIP-966)."""
    if touched and broker and MIN_ISR in new:
        raise KafkaError(ErrorCode.INVALID_CONFIG, f"{MIN_ISR} cannot be set for one broker.")
    if touched and not broker and MIN_ISR not in new:
        raise KafkaError(
            ErrorCode.INVALID_CONFIG, f"The cluster's {MIN_ISR} can be changed, but not removed."
        )
