"""A broker's loggers as a config resource (KIP-412). Levels last until the process ends.

"root" is Klamm's own topmost logger: a program that embeds the broker keeps its own logging.
"""

import logging
from collections.abc import Sequence

from ....protocol.errors import ErrorCode, KafkaError
from ...config.changes import Action, Edit

_log = logging.getLogger(__name__)

_PACKAGE = __name__.partition(".")[0]
_ROOT = "root"
_LEVELS = {
    "TRACE": 5,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "ERROR": logging.ERROR,
    "FATAL": logging.CRITICAL,
}
# Kafka's loggers that operators know by name, and ours that say the same things.
_KAFKAS = {
    "kafka": "broker",
    "kafka.authorizer.logger": "broker.security.authorizer",
    "kafka.network": "broker.server",
    "org.apache.kafka.controller": "broker.controller",
    "org.apache.kafka.coordinator": "broker.coordinators",
    "org.apache.kafka.storage": "storage",
}


def logger_levels(resource_name: str, node_id: int) -> dict[str, str]:
    _check_broker(resource_name, node_id)
    return {name: _level_name(each.getEffectiveLevel()) for name, each in _loggers().items()}


def alter_loggers(
    resource_name: str, node_id: int, edits: Sequence[Edit], validate_only: bool
) -> None:
    _check_broker(resource_name, node_id)
    loggers, levels = _loggers(), {}
    for name, action, level in edits:
        if name in levels:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "Error due to duplicate config keys")
        levels[name] = _level_after(name, action, level, exists=name in loggers)
    for name, number in () if validate_only else levels.items():
        loggers[name].setLevel(number)
        _log.warning("%s now logs at %s", name, _level_name(loggers[name].getEffectiveLevel()))


def _level_after(name: str, action: int, level: str | None, *, exists: bool) -> int:
    if action not in (Action.SET, Action.DELETE):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "A log level can only be set or deleted")
    if action == Action.SET and level is None:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"Null value not supported for {name[:200]!r}")
    if not exists:
        raise KafkaError(ErrorCode.INVALID_CONFIG, f"Logger {name[:200]!r} does not exist!")
    if action == Action.DELETE:
        if name == _ROOT:
            raise KafkaError(
                ErrorCode.INVALID_REQUEST,
                "Removing the log level of the root logger is not allowed",
            )
        return logging.NOTSET
    if level not in _LEVELS:
        raise KafkaError(
            ErrorCode.INVALID_CONFIG, f"Valid log levels are {', '.join(sorted(_LEVELS))}"
        )
    return _LEVELS[level]


def _check_broker(resource_name: str, node_id: int) -> None:
    if resource_name != str(node_id):
        raise KafkaError(
            ErrorCode.INVALID_REQUEST,
            f"Unexpected broker id, expected {node_id} but received {resource_name[:20]!r}",
        )


def _loggers() -> dict[str, logging.Logger]:
    """Those of the modules that are loaded, and of their packages."""
    names = {_ROOT: _PACKAGE} | {name: f"{_PACKAGE}.{own}" for name, own in _KAFKAS.items()}
    loggers = {name: logging.getLogger(own) for name, own in names.items()}
    own = sorted(
        name for name in [*logging.root.manager.loggerDict] if name.startswith(f"{_PACKAGE}.")
    )
    return loggers | {name: logging.getLogger(name) for name in own}


def _level_name(number: int) -> str:
    return next((name for name, level in _LEVELS.items() if level >= number), "OFF")
