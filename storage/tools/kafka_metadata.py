"""The topics that Apache Kafka's metadata log describes (KIP-631)."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from msgspec import Struct

from ...protocol.codec import decode
from ...protocol.records import BatchHeader, iter_records
from ...protocol.types import NO_UUID, Int8, Int32, Uuid
from ..errors import DataDirectoryError
from ..segment.scan import read_batches
from .kafka_files import METADATA_LOG, KafkaPartition, Replicas, best_of

_SNAPSHOT_NAME = re.compile(r"([0-9]{20})-[0-9]+\.checkpoint")
_TOPIC, _PARTITION, _CONFIG, _REMOVE_TOPIC = 2, 3, 4, 9
_TOPIC_RESOURCE = 2
# A record leads with three varints, of one byte for these types: frame version, type, version.
_BODY = 3


class KafkaTopic(Struct):
    name: str
    id: bytes | None = None
    partitions: int = 0
    configs: dict[str, str] | None = None
    """None where they are in ZooKeeper."""


class _TopicRecord(Struct):
    name: str = ""
    topic_id: Uuid = NO_UUID


class _PartitionRecordStart(Struct):
    index: Int32 = 0
    topic_id: Uuid = NO_UUID


class _ConfigRecord(Struct):
    resource_type: Int8 = 0
    resource_name: str = ""
    name: str = ""
    value: str | None = None


def read_topics(replicas: Replicas) -> dict[str, KafkaTopic]:
    """By name. Without a metadata log, the names of the directories are all there is to go by."""
    if copies := replicas.get(METADATA_LOG):
        return _replay(best_of(copies))
    return {name: KafkaTopic(name, None, index + 1) for name, index in sorted(replicas)}


def _replay(log: KafkaPartition) -> dict[str, KafkaTopic]:
    topics: dict[bytes, KafkaTopic] = {}
    configs: dict[str, dict[str, str]] = {}
    for value in _values(log):
        kind = value[1]
        if kind == _TOPIC:
            created = decode(_TopicRecord, value, 0, True, _BODY)
            own = configs.setdefault(created.name, {})
            topics[created.topic_id] = KafkaTopic(created.name, created.topic_id, 0, own)
        elif kind == _PARTITION:
            partition = decode(_PartitionRecordStart, value, 0, False, _BODY)
            topic = topics[partition.topic_id]
            topic.partitions = max(topic.partitions, partition.index + 1)
        elif kind == _REMOVE_TOPIC:
            del configs[topics.pop(value[_BODY : _BODY + len(NO_UUID)]).name]
        elif kind == _CONFIG:
            config = decode(_ConfigRecord, value, 0, True, _BODY)
            if config.resource_type == _TOPIC_RESOURCE:
                own = configs.setdefault(config.resource_name, {})
                if config.value is None:
                    own.pop(config.name, None)
                else:
                    own[config.name] = config.value
    return {topic.name: topic for topic in topics.values()}


def _values(log: KafkaPartition) -> Iterator[bytes]:
    """Of the latest snapshot, which is named after the offset where it ends, and what follows."""
    matches = map(_SNAPSHOT_NAME.fullmatch, log.disk.list_directory(log.path))
    end, name = max(((int(match[1]), match[0]) for match in matches if match), default=(0, ""))
    if end < log.start_offset:
        raise DataDirectoryError(
            f"{log.path!r} begins at offset {log.start_offset}, and has no snapshot up to there."
        )
    for header, batch in chain(_snapshot(log, name) if name else (), log.batches(end)):
        for record in () if header.is_control else iter_records(batch):
            if record.value:
                yield record.value


def _snapshot(log: KafkaPartition, name: str) -> Iterator[tuple[BatchHeader, memoryview]]:
    path = os.path.join(log.path, name)
    with closing(log.disk.open(path, writable=False)) as file:
        for _, header, batch in read_batches(file, path):
            yield header, batch
