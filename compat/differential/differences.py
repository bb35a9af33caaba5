"""The deliberate differences. The docs list them in tables; here is how rows show in replies.

Nothing else excuses a difference, and an excuse for a row that the tables lack fails on import.
"""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path

import msgspec
from harness.requests import MAX_TIMESTAMP
from klamm.protocol.errors import ErrorCode
from klamm.protocol.records import iter_batches
from klamm.protocol.types import NO_UUID

from .comparison import ABSENT, CLOSED, STUCK, Difference

DOCS = Path(__file__).parents[2] / "docs"
#: Marks a row that `--like-kafka` takes away.
_LIKE_KAFKA_ENDS = "\N{DAGGER}"


def _subjects(page: str) -> list[str]:
    table = (DOCS / page).read_text().partition("| Subject | Kafka")[2].partition("\n\n")[0]
    return [row.split("|")[1].strip() for row in table.splitlines()[2:]]


SUBJECTS = _subjects("compatibility.md") + _subjects("like-kafka.md")


class Excuse(msgspec.Struct):
    subject: str
    paths: re.Pattern
    applies: Callable[[Difference], object]
    like_kafka: bool
    parts_ways: bool


_EXCUSES: list[Excuse] = []


def row_on(subject: str) -> str:
    rows = [row for row in SUBJECTS if row.startswith(subject)]
    if len(rows) != 1:
        raise LookupError(f"{DOCS} has {len(rows)} rows on {subject!r}, which {__file__} excuses")
    return rows[0]


def excuse(subject: str, paths: str, *, parts_ways: bool = False):
    """Declares where the row whose subject starts so may show. `paths` is a regular expression.

    With `parts_ways`, the brokers hold different states afterwards, so the case ends there.
    """
    row = row_on(subject)

    def declare(applies):
        _EXCUSES.append(
            Excuse(row, re.compile(paths), applies, _LIKE_KAFKA_ENDS not in row, parts_ways)
        )
        return applies

    return declare


def excuse_for(difference: Difference, like_kafka: bool) -> Excuse | None:
    for each in _EXCUSES:
        in_force = each.like_kafka or not like_kafka
        if in_force and each.paths.fullmatch(difference.path) and each.applies(difference):
            return each
    return None


def _unserved(*keys: int):
    return lambda d: d.klamm is ABSENT and d.kafka["api_key"] in keys


excuse("Cluster metadata", "ApiVersions.api_keys")(_unserved(4, 5, 6, 7, 56, 80, 81, 94))
excuse("Tiered storage", "ApiVersions.api_keys")(_unserved(93))


@excuse("A topic that Metadata creates", r"Metadata\.topics\..*")
def _described_at_once(d):
    kafka, klamm = d.within[1]
    is_coming = kafka["error_code"] == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    creates = d.request.get("allow_auto_topic_creation", True)
    return creates and is_coming and not klamm["error_code"] and klamm["partitions"]


@excuse(
    "Cluster metadata",
    r"DescribeQuorum.topics.partitions.(leader_epoch|high_watermark|current_voters"
    r".(log_end_offset|last_fetch_timestamp|last_caught_up_timestamp))",
)
def _measure_of_its_own_log(d):
    return min(d.kafka, d.klamm) >= 0


@excuse("Cluster metadata", "DescribeQuorum.nodes.listeners")
def _no_controller_listener(d):
    return d.kafka is ABSENT or (d.klamm is ABSENT and d.kafka["name"] == "CONTROLLER")


@excuse("Request versions", "ApiVersions.api_keys.min_version")
def _older_versions(d):
    return d.klamm < d.kafka


@excuse("The end of a fetched range", r"Fetch.responses.partitions.records")
def _cut_batch(d):
    return d.klamm is ABSENT and "cut_batch" in d.kafka


@excuse("The end of a fetched range", r"Fetch.responses.partitions.aborted_transactions")
def _aborted_past_the_end(d):
    batches = iter_batches(d.within[-1][1]["records"])
    end = max((header.last_offset for header, _ in batches), default=-1)
    return d.klamm is ABSENT and d.kafka["first_offset"] > end


def _codes(reply) -> set[int]:
    if isinstance(reply, list):
        return {code for item in reply for code in _codes(item)}
    if not isinstance(reply, dict):
        return set()
    own = {value for name, value in reply.items() if name.endswith("error_code") and value}
    return own | _codes(list(reply.values()))


@excuse("A request that makes Kafka throw", ".*", parts_ways=True)
def _both_refuse(d):
    """Only where Kafka's error is: the other items of its reply still count."""
    around = [d.kafka, *(kafka for kafka, _ in reversed(d.within))]
    nearest = next((each for each in around if _has_code(each)), None)
    thrown = {ErrorCode.UNKNOWN_SERVER_ERROR}
    return _codes(nearest) == thrown and d.within and _codes(d.within[0][1]) - thrown


def _has_code(value) -> bool:
    if isinstance(value, dict):
        return "error_code" in value or _has_code(list(value.values()))
    return isinstance(value, list) and any(map(_has_code, value))


@excuse("A request that makes Kafka throw", "OffsetFetch", parts_ways=True)
def _never_answered(d):
    return (d.kafka, d.klamm) == (STUCK, CLOSED) and d.request.get("groups") == []


_PARTITION_LISTS = ("partitions", "partition_data", "partition_indexes")
_TOPIC_NAMES = ("name", "topic_name", "topic_id")


def _partitions_in(value) -> Iterator[tuple]:
    if isinstance(value, list):
        for item in value:
            yield from _partitions_in(item)
    elif isinstance(value, dict):
        topic = tuple(map(value.get, _TOPIC_NAMES))
        for each in (item for name in _PARTITION_LISTS for item in value.get(name, ())):
            is_index = isinstance(each, int)
            yield topic, each if is_index else each.get("index", each.get("partition_index"))
        yield from _partitions_in(list(value.values()))


@excuse(
    "A partition that one write names twice",
    r"(Produce|OffsetCommit|TxnOffsetCommit|AddPartitionsToTxn|DeleteRecords|WriteTxnMarkers"
    r"|OffsetDelete|AlterShareGroupOffsets|"
    r"ShareFetch|ShareAcknowledge|AlterReplicaLogDirs)\..*",
    parts_ways=True,
)
def _named_twice(d):
    named = list(_partitions_in(d.request))
    return len(set(named)) < len(named)


@excuse("Heartbeats of consumer", r"(Consumer|Share|Streams)GroupHeartbeat.heartbeat_interval_ms")
def _shorter(d):
    return 0 < d.klamm < d.kafka


@excuse("Streams groups", r"StreamsGroupHeartbeat.(active|standby|warmup)_tasks")
def _tasks_told_again(d):
    def differs(role):
        return _tasks_in(d.request[role]) != _tasks_in(d.within[0][1][role])

    roles = ("active_tasks", "standby_tasks", "warmup_tasks")
    return d.kafka is None and d.request["active_tasks"] is not None and any(map(differs, roles))


@excuse("Streams groups", r"StreamsGroupDescribe.groups.topology\..*\.partitions")
def _counts_out_of_step(d):
    """Kafka works them out in memory, and shows them once a later heartbeat has written."""
    replies = [
        reply
        for api, _, request, reply in reversed(d.history)
        if api.name == "StreamsGroupHeartbeat"
        and request["group_id"] == d.within[1][0]["group_id"]
        and request["member_epoch"] >= 0
    ]
    refusals = list(takewhile(_codes, replies))
    is_new = replies[len(refusals)]["member_epoch"] == 2 and d.kafka == 0
    return is_new or ErrorCode.INVALID_REQUEST in _codes(refusals)


def _tasks_in(listed: list[dict]) -> set[tuple]:
    return {(each["subtopology_id"], index) for each in listed for index in each["partitions"]}


@excuse("Request versions", "DescribeConfigs.results.configs.is_default")
def _says_which_are_defaults(d):
    return d.klamm


def _feature(d) -> str:
    return (d.kafka if d.klamm is ABSENT else d.within[-1][0])["name"]


@excuse("Cluster metadata", r"ApiVersions.supported_features(.min_version)?")
def _fixed_levels(d):
    fixed = ("kraft.version", "metadata.version", "eligible.leader.replicas.version")
    return d.kafka is not ABSENT and _feature(d) in fixed


@excuse("Cluster metadata", "ApiVersions.supported_features")
def _level_that_cannot_be_off(d):
    return d.kafka is ABSENT and d.klamm["name"] == "eligible.leader.replicas.version"


@excuse("Record formats 0 and 1", "Fetch.responses.partitions.records")
def _messages_past_kafkas_cut(d):
    if d.version >= 4:
        return False
    if d.kafka is None:  # Where it cannot convert, it sends the null that librdkafka cannot parse.
        return d.klamm == []
    is_past = d.kafka is ABSENT or "cut_batch" in d.kafka
    return is_past and d.klamm["offset"] < d.within[-1][0]["high_watermark"]


@excuse("Record formats 0 and 1", r"Produce.responses.partition_responses\..*")
def _no_whole_message(d):
    (topic, _), (kafka, klamm) = d.within[1:3]
    sent = (
        each["records"] or b""
        for asked in d.request["topic_data"]
        for each in asked["partition_data"]
        if (asked.get("name"), each["index"]) == (topic.get("name"), kafka["index"])
    )
    is_cut = all(len(data) < 12 + int.from_bytes(data[8:12]) for data in sent)
    return d.version < 3 and is_cut and not kafka["error_code"] and klamm["error_code"]


@excuse("Heartbeats of consumer", r"ShareGroupHeartbeat.assignment.*", parts_ways=True)
def _shares_at_once(d):
    return d.kafka in (ABSENT, None)


@excuse(
    "A share group's stored", r"WriteShareGroupState\..*\.error_(code|message)", parts_ways=True
)
def _write_without_a_read(d):
    kafka, klamm = d.within[-1]
    return not kafka["error_code"] and klamm["error_code"] == ErrorCode.FENCED_STATE_EPOCH


@excuse("A share group's stored", r"ReadShareGroupStateSummary\..*\.delivery_complete_count")
def _counted_where_the_writer_did_not(d):
    return d.kafka == -1 and d.klamm >= 0 and d.within[-1][0]["start_offset"] >= 0


@excuse("The end of a fetched range", r"ShareFetch.responses.partitions.acquired_records.*")
def _joined_ranges(d):
    def deliveries(partition):
        return [
            (offset, each["delivery_count"])
            for each in partition["acquired_records"]
            for offset in range(each["first_offset"], each["last_offset"] + 1)
        ]

    kafka, klamm = map(deliveries, d.within[2])
    return d.request["batch_size"] >= d.request["max_records"] and kafka == klamm


@excuse(
    "The end of a fetched range",
    r"ShareFetch.responses.partitions.(acquired_records|records).*",
    parts_ways=True,
)
def _redelivery(d):
    if ".records." in d.path:  # A batch that both send must be the same.
        return False
    kafka, klamm = (partition["acquired_records"][:1] for partition in d.within[2])
    starts = {(each["first_offset"], each["delivery_count"]) for each in (*kafka, *klamm)}
    return kafka and klamm and len(starts) == 1 and kafka[0]["delivery_count"] > 1


@excuse("Unsigned OAUTHBEARER", "AlterShareGroupOffsets.responses.topic_id")
def _denied_topics_id(d):
    return d.klamm == NO_UUID and _codes(d.within[-1][1]) == {ErrorCode.TOPIC_AUTHORIZATION_FAILED}


@excuse("Offsets of deleted", "ListOffsets.topics.partitions.(offset|timestamp|leader_epoch)")
def _among_the_readable(d):
    (topic, _), (kafka, klamm) = d.within[-2:]
    asked = {
        (each["name"], partition["partition_index"]): partition["timestamp"]
        for each in d.request["topics"]
        for partition in each["partitions"]
    }
    held_back = kafka["offset"] == -1 and d.request.get("isolation_level") == 1
    start = _log_start(d, topic["name"], kafka["partition_index"])
    deleted = 0 <= kafka["offset"] < start and not 0 <= klamm["offset"] < start
    return asked[topic["name"], kafka["partition_index"]] == MAX_TIMESTAMP and (
        held_back or deleted
    )


def _log_start(d, name: str, index: int) -> int:
    """As far as the case has deleted that partition's records."""
    replies = (reply for api, _, _, reply in d.history if api.name == "DeleteRecords")
    topics = (topic for reply in replies if isinstance(reply, dict) for topic in reply["topics"])
    partitions = (each for topic in topics if topic["name"] == name for each in topic["partitions"])
    return max((p["low_watermark"] for p in partitions if p["partition_index"] == index), default=0)


@excuse("Offsets of deleted", "Fetch.responses.partitions.last_stable_offset")
def _stable_from_the_start(d):
    return d.kafka < d.klamm == d.within[-1][0].get("log_start_offset")
