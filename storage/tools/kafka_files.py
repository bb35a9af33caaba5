"""The partitions in Apache Kafka's data directories. Every file is opened only for reading."""

import logging
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import msgspec

from ...protocol.records import BatchHeader
from ..disk import Disk
from ..errors import Damage, DataDirectoryError
from ..folder import LOG, read_topic_id
from ..identity import IDENTITY_FILE
from ..segment.scan import read_batches
from .listing import partition_directories, segment_paths

logger = logging.getLogger(__name__)

METADATA_LOG = "__cluster_metadata", 0

_START_OFFSETS = "log-start-offset-checkpoint"
_RECOVERY_POINTS = "recovery-point-offset-checkpoint"


class KafkaPartition(msgspec.Struct):
    disk: Disk
    path: str
    topic_id: bytes | None
    segments: list[str]
    start_offset: int
    recovery_point: int

    @property
    def active_base_offset(self) -> int:
        return _base_offset(self.segments[-1]) if self.segments else self.start_offset

    def batches(self, from_offset: int = 0) -> Iterator[tuple[BatchHeader, memoryview]]:
        """Raises `Damage` or DataDirectoryError, but leaves out a torn tail as Kafka would."""
        end = yield from self._present_batches(from_offset)
        if end < self.recovery_point:
            raise DataDirectoryError(
                f"{self.path!r} ends at offset {end}, but Kafka had flushed it up to "
                f"{self.recovery_point}: a segment is missing or cut short."
            )

    def _present_batches(
        self, from_offset: int
    ) -> Generator[tuple[BatchHeader, memoryview], None, int]:
        """Returns the offset at which they end."""
        from_offset, offset = max(from_offset, self.start_offset), 0
        for path, following in zip(self.segments, [*self.segments[1:], None], strict=False):
            if following and _base_offset(following) <= from_offset:
                continue
            offset = max(offset, _base_offset(path))
            with closing(self.disk.open(path, writable=False)) as file:
                try:
                    for _, header, batch in read_batches(file, path, offset=offset):
                        offset = header.last_offset + 1
                        if offset > from_offset:
                            yield header, batch
                except Damage as damage:
                    if following or offset < self.recovery_point:
                        raise
                    logger.warning(
                        "%r is left out from position %d on, which Kafka had not flushed: %s.",
                        *(path, damage.position, damage.reason),
                    )
        return max(offset, self.start_offset)

    def progress(self) -> tuple[int, int]:
        """The leader epoch and the offset at its end. An empty one has no epoch."""
        last = self.segments[-2:]
        ends = self._present_batches(_base_offset(last[0]) if last else 0)
        empty = -1, self.active_base_offset
        return max(((h.leader_epoch, h.last_offset + 1) for h, _ in ends), default=empty)


Replicas = dict[tuple[str, int], list[KafkaPartition]]


def find_partitions(disk: Disk, directories: Sequence[str]) -> Replicas:
    """Every copy of each partition, by topic and index. Raises DataDirectoryError."""
    found: Replicas = defaultdict(list)
    identities = [_read_identity(disk, directory) for directory in directories]
    if len({identity.get("cluster.id") for identity in identities}) > 1:
        raise DataDirectoryError("The directories belong to different Kafka clusters.")
    for directory in directories:
        starts = _read_offsets(disk, os.path.join(directory, _START_OFFSETS))
        recovery_points = _read_offsets(disk, os.path.join(directory, _RECOVERY_POINTS))
        for topic, index, path in partition_directories(disk, directory):
            if any(file.endswith(LOG + ".swap") for file in disk.list_directory(path)):
                raise DataDirectoryError(
                    f"Kafka was interrupted while compacting {path!r}: start and stop it once."
                )
            segments = segment_paths(disk, path)
            start = max([starts.get((topic, index), 0), *map(_base_offset, segments[:1])])
            flushed = recovery_points.get((topic, index), 0)
            found[topic, index].append(
                KafkaPartition(disk, path, read_topic_id(disk, path), segments, start, flushed)
            )
    # Version 0 is that of a broker that used ZooKeeper.
    if METADATA_LOG not in found and any(identity["version"] != "0" for identity in identities):
        raise DataDirectoryError(
            "None of the directories holds Kafka's metadata log, which says what the topics are. "
            "Name its metadata.log.dir too."
        )
    return dict(found)


def best_of(copies: Sequence[KafkaPartition]) -> KafkaPartition:
    """The replica with the latest epoch, and then the longest."""
    if len(copies) == 1:
        return copies[0]
    # A start is committed, so one that ends below it is behind, even if retention has emptied the
    # other and left it no epoch to show.
    start = max(copy.start_offset for copy in copies)

    def rank(copy: KafkaPartition) -> tuple[bool, int, int, int]:
        epoch, end = copy.progress()
        # One that is cut short wins, and is then refused, unless another has all that it had.
        had = max(end, copy.recovery_point)
        return had >= start, epoch, had, end

    return max(copies, key=rank)


def _read_identity(disk: Disk, directory: str) -> dict[str, str]:
    import javaproperties

    path = os.path.join(directory, IDENTITY_FILE)
    try:
        keys = javaproperties.loads(disk.read_file(path)) if disk.exists(path) else {}
    except ValueError as error:
        raise DataDirectoryError(f"{path!r} is damaged: {error}.") from error
    if "version" not in keys or any(key.startswith("klamm.") for key in keys):
        raise DataDirectoryError(f"{directory!r} is not a data directory of Apache Kafka.")
    return keys


def _read_offsets(disk: Disk, path: str) -> dict[tuple[str, int], int]:
    """After a version and a count, each line holds a topic, an index and an offset."""
    try:
        lines = disk.read_file(path).decode().splitlines()[2:] if disk.exists(path) else []
        return {(topic, int(index)): int(offset) for topic, index, offset in map(str.split, lines)}
    except ValueError as error:
        raise DataDirectoryError(f"{path!r} is damaged: {error}.") from error


def _base_offset(path: str) -> int:
    name = os.path.basename(path).removesuffix(LOG)
    if not name.isdecimal():
        raise DataDirectoryError(f"{path!r} is not named as a segment is.")
    return int(name)
