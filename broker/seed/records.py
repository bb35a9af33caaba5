"""Places, checks and writes the records of a seed.

Nothing remembers that a seed was applied: the topic itself tells. Record n of a partition belongs
at offset n. So a partition lacks the records from its end offset on, however many have expired.
"""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...protocol.client_rules import partition_of_key
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.records import Codec, Record, build_batch
from ..client.client import ClusterClient
from ..client.offsets import LATEST, list_offsets
from ..client.reader import Reader
from ..client.writer import IdempotentWriter
from ..formats import DataError
from .mistakes import SeedError
from .plan import Plan
from .reading import Seed
from .settings import policies
from .topics import Shape

if TYPE_CHECKING:
    from ..formats.catalog import SubjectEncoder

#: The records of each partition.
Placed = list[list[Record]]
#: Of a topic's keys and of its values.
Encoders = tuple["SubjectEncoder | None", "SubjectEncoder | None"]

# Every seed is written as this producer, with offsets for sequence numbers. So when two apply one
# seed at once, the brokers store each record once. No cluster hands out an id this high.
_PRODUCER_ID = 2**63 - 2
_OVERTAKEN = (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode.DUPLICATE_SEQUENCE_NUMBER)
_NO_LIMIT = 2**63 - 1


def place(seed: Seed, topic: str, partitions: int, encoders: Encoders) -> Placed:
    placed: Placed = [[] for _ in range(partitions)]
    for turn, (partition, given) in enumerate(seed.lines[topic]):
        try:
            record = _encoded(given, *encoders)
            placed[_partition(partition, record, turn, partitions)].append(record)
        except (DataError, SeedError) as error:
            raise _mistake(seed, topic, given, error) from None
    return placed


def check(seed: Seed, topic: str, shape: Shape, records: Sequence[Record]) -> None:
    """Raises SeedError for a record that the topic would refuse."""
    rules = _Rules(shape.config)
    for record in records:
        if fault := rules.fault_of(record):
            raise _mistake(seed, topic, record, fault)


def _mistake(seed: Seed, topic: str, record: Record, fault: object) -> SeedError:
    path = seed.file(seed.document.topics[topic].records or "")
    return SeedError(f"{path}, line {record.offset}: {fault}")


def _encoded(
    record: Record, of_keys: "SubjectEncoder | None", of_values: "SubjectEncoder | None"
) -> Record:
    if of_keys and record.key is not None:
        record = replace(record, key=of_keys.of_text(record.key))
    if of_values and record.value is not None:
        record = replace(record, value=of_values.of_text(record.value))
    return record


def _partition(given: int | None, record: Record, turn: int, count: int) -> int:
    if given is None:
        return turn % count if record.key is None else partition_of_key(record.key, count)
    if not 0 <= given < count:
        raise SeedError(f"The topic has {count} partition(s), and no partition {given}.")
    return given


class _Rules:
    """Brokers have no dry run for records, so this checks what they would."""

    def __init__(self, config: Mapping[str, str | None]) -> None:
        def number(name: str) -> int:
            return int(config.get(name) or _NO_LIMIT)

        self._needs_key = "compact" in policies(config.get("cleanup.policy") or "")
        self._largest = number("max.message.bytes")
        self._times = range(-1, _NO_LIMIT + 1)
        if config.get("message.timestamp.type") != "LogAppendTime":
            now = _now()
            earliest = now - number("message.timestamp.before.max.ms")
            self._times = range(earliest, now + number("message.timestamp.after.max.ms") + 1)

    def fault_of(self, record: Record) -> str | None:
        if self._needs_key and record.key is None:
            return "A compacted topic needs a key."
        if record.timestamp != -1 and record.timestamp not in self._times:
            return "The topic takes no timestamp so far from now. It is in milliseconds."
        if len(build_batch([record], 0)) > self._largest:
            return f"The record is larger than max.message.bytes, {self._largest}."
        return None


def note_old_records(plan: Plan, where: str, shape: Shape, records: Sequence[Record]) -> None:
    config = shape.config
    retention = int(config.get("retention.ms") or -1)
    deletes = "delete" in policies(config.get("cleanup.policy") or "")
    if deletes and retention >= 0 and config.get("message.timestamp.type") != "LogAppendTime":
        limit = _now() - retention
        if old := sum(0 <= record.timestamp < limit for record in records):
            advice = "Set it to -1, or leave their timestamps out"
            plan.note(where, f"{old} record(s) are past retention.ms, and may soon go. {advice}")


async def ends_of(client: ClusterClient, topic: str) -> dict[int, int]:
    return await list_offsets(client, topic, await client.partitions(topic), LATEST)


async def holds_only_seed(
    client: ClusterClient, topic: str, placed: Placed, ends: Mapping[int, int]
) -> bool:
    """Whether each partition is empty, or ends in the seed's own record for that offset."""
    if any(index >= len(placed) or end > len(placed[index]) for index, end in ends.items()):
        return False
    if all(ends.get(index, 0) == len(some) for index, some in enumerate(placed)):
        return True  # Nothing would be written, and the records may have expired.
    unseen = {index: end for index, end in ends.items() if end}
    differs = False

    def compare(index: int, records: list[Record]) -> None:
        nonlocal differs
        differs |= any(_content(it) != _content(placed[index][it.offset]) for it in records)
        if records[-1].offset + 1 == ends[index]:
            del unseen[index]

    if unseen:
        await Reader(client, topic, dict.fromkeys(unseen, 0), ends, False, compare).run()
    return not (differs or unseen)


def _content(record: Record) -> tuple[object, ...]:
    return record.key, record.value, list(record.headers)


async def write(
    client: ClusterClient,
    topic: str,
    placed: Placed,
    ends: Mapping[int, int],
    leaders: Sequence[int],
) -> None:
    """Those from `ends` on."""
    for index, records in enumerate(placed):
        if lacking := records[(end := ends.get(index, 0)) :]:
            writer = IdempotentWriter(client, topic, Codec.NONE, index)
            writer.resume(_PRODUCER_ID, end, leaders[index])
            try:
                await writer.write(lacking)
            except KafkaError as error:
                if error.code in _OVERTAKEN:
                    raise SeedError("Another writer got in between the seed's records.") from error
                raise


def _now() -> int:
    return time.time_ns() // 1_000_000
