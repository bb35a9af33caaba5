"""Carrying the committed offsets of groups over from Apache Kafka's `__consumer_offsets`."""

from collections import defaultdict
from collections.abc import Container, Iterable

from ....protocol.records import Record, iter_records, read_marker
from ....storage.tools.kafka_files import KafkaPartition
from ...coordinators.groups.records import OFFSET_COMMIT, OffsetCommitKey, OffsetCommitValue
from ...coordinators.placement import partition_for
from ...coordinators.record_format import RecordFormat

_FORMAT = RecordFormat([OFFSET_COMMIT])

Commits = dict[OffsetCommitKey, tuple[int, OffsetCommitValue | None]]


def read_commits(partitions: Iterable[KafkaPartition]) -> Commits:
    """The latest commit or deletion of each key, with its offset in the log."""
    latest: Commits = {}
    for partition in partitions:
        undecided: defaultdict[int, Commits] = defaultdict(dict)
        for header, batch in partition.batches():
            if not header.is_control:
                commits = undecided[header.producer_id] if header.is_transactional else latest
                for record in iter_records(batch):
                    if entry := _FORMAT.decode(record):
                        commits[entry[0]] = record.offset, entry[1]
            elif header.count:
                ended = undecided.pop(header.producer_id, {})
                for key, commit in ended.items() if read_marker(batch)[0] else ():
                    if key not in latest or latest[key][0] < commit[0]:
                        latest[key] = commit
    return latest


def commit_records(
    commits: Commits, topics: Container[str], partition_count: int, now: int
) -> dict[int, list[Record]]:
    """Those for `topics`, by partition of our own offsets topic.

    They count as committed now, or an old one would expire before its group came back. They name
    no leader epoch, since the copies have new ones.
    """
    records = defaultdict(list)
    for key, (_, old) in commits.items():
        if old is not None and key.topic in topics:
            new = OffsetCommitValue(old.offset, metadata=old.metadata, commit_timestamp=now)
            records[partition_for(key.group_id, partition_count)].append(_FORMAT.encode(key, new))
    return records
