"""Changes through the admin API: how each edits what is stored, and which are allowed."""

from collections.abc import Mapping, Sequence
from enum import IntEnum

from ...protocol.errors import ErrorCode, KafkaError
from .listener_changes import check_placement, listeners_key
from .protection import is_security_key
from .settings import Settings
from .table import Key
from .values import ConfigError, ValueType, split_list, write_value

# What one resource may store. Kafka has the same limit on a value; all of it must fit in one
# entry of the metadata log.
_LONGEST_VALUE = 2**15 - 1
_MOST_TEXT = 100_000


class Action(IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


Edit = tuple[str, int, str | None]
"""A key, an Action and its operand."""


def check_edits(edits: Sequence[Edit]) -> None:
    if len({name for name, _, _ in edits}) < len(edits):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Error due to duplicate config keys")
    for name, action, operand in edits:
        if operand is None and action != Action.DELETE:
            message = f"Null value not supported for {name[:200]!r}"
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)


def edited(
    stored: Mapping[str, str],
    edits: Sequence[Edit],
    keys: Mapping[str, Key],
    not_a_list: ErrorCode = ErrorCode.INVALID_CONFIG,
) -> dict[str, str]:
    """What is stored after `edits`. Raises KafkaError for an edit that makes no sense."""
    check_edits(edits)
    result = dict(stored)
    for name, action, operand in edits:
        if action == Action.DELETE or operand is None:
            result.pop(name, None)
        elif action == Action.SET:
            result[name] = operand
        elif action in (Action.APPEND, Action.SUBTRACT):
            key = keys.get(name)
            if key is None or key.type is not ValueType.LIST:
                code = not_a_list if key else ErrorCode.INVALID_CONFIG
                raise KafkaError(code, f"{name[:200]!r} is not a list")
            result[name] = _edited_list(key, stored.get(name), action, operand)
        else:
            raise KafkaError(ErrorCode.INVALID_REQUEST, f"Unknown config operation {action}")
    if any(len(text) > _LONGEST_VALUE for text in result.values()):
        raise KafkaError(ErrorCode.INVALID_CONFIG, f"A value exceeds {_LONGEST_VALUE} characters")
    if sum(len(name) + len(text) for name, text in result.items()) > _MOST_TEXT:
        raise KafkaError(ErrorCode.INVALID_CONFIG, f"The configs exceed {_MOST_TEXT} characters")
    return result


def _edited_list(key: Key, stored: str | None, action: int, operand: str) -> str:
    items = split_list((write_value(key.default) or "") if stored is None else stored)
    named = dict.fromkeys(split_list(operand))
    if action == Action.APPEND:
        return ",".join(dict.fromkeys(items) | named)
    return ",".join(item for item in items if item not in named)


def check_broker_configs(
    settings: Settings, cluster_wide: Mapping[str, str], per_broker: Mapping[str, str]
) -> None:
    """Raises INVALID_REQUEST, as Kafka does, unless the broker can run with these.

    Unknown keys are let through: tools set Kafka's thread counts in passing.
    """
    try:
        check_placement(cluster_wide, per_broker)
        for name, text in (*cluster_wide.items(), *per_broker.items()):
            key = settings.KEYS.get(name) or listeners_key(name)
            if not key.dynamic if key else is_security_key(name):
                raise ConfigError(f"Cannot update these configs dynamically: [{name[:200]!r}]")
            if key:
                key.read(text)
        trial = settings.replace({})
        trial.apply_dynamic(cluster_wide, per_broker)
        trial.check()
    except ConfigError as error:
        raise KafkaError(ErrorCode.INVALID_REQUEST, str(error)) from None
