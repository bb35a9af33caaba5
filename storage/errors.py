"""What storage raises."""

import shlex

from ..protocol.errors import ErrorCode, KafkaError


class StorageError(KafkaError):
    """A log could not do what was asked. It is still usable unless it says that it is offline."""

    def __init__(self, message: str) -> None:
        super().__init__(ErrorCode.KAFKA_STORAGE_ERROR, message)


class Damage(StorageError):
    """A segment does not hold what was written to it."""

    def __init__(self, path: str, position: int, reason: str) -> None:
        super().__init__(f"{path!r} is damaged at position {position}: {reason}")
        self.path = path
        self.position = position
        self.reason = reason


class DataDirectoryError(Exception):
    """The data directory cannot be used. The message is one line, for the operator."""


class DataDirectoryLocked(DataDirectoryError):
    """Another process is using it."""


class KafkasDirectoryError(DataDirectoryError):
    """The directory holds Apache Kafka's data, which Klamm leaves alone."""

    def __init__(self, directory: str) -> None:
        source, target = shlex.quote(directory), shlex.quote(f"{directory}-klamm")
        super().__init__(
            f"{directory!r} is a data directory of Apache Kafka. To start afresh, use "
            f"`--data-dir {target}`. To bring the topics along, first run "
            f"`klamm log import {source} --data-dir {target}`."
        )
