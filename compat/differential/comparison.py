"""Compares two replies field by field. All that is normalised is in this file and `identities`."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from klamm.protocol import records
from klamm.protocol.api import Api

from .identities import KINDS, Identities
from .messages import texts_in

#: Outcomes other than a reply.
CLOSED, SILENT, STUCK = "closes the connection", "says nothing, as asked", "does not answer"
#: Stands for an item that only the other broker's list has.
ABSENT = "(absent)"

#: Read off a broker's clock: two values agree if both lie within the run of the case.
_TIMES = {
    "log_append_time_ms",
    "timestamp",
    "base_timestamp",
    "max_timestamp",
    "last_timestamp",
    "transaction_start_time_ms",
}
#: Measures of the broker's own disk and metadata log: two values agree if neither is negative.
_MEASURES = {"total_bytes", "usable_bytes", "finalized_features_epoch"}
#: Lists whose order means something. Kafka fills the others from hash tables, and clients match
#: their items by name.
_ORDERED = {
    "CreateAcls.results",
    "DeleteAcls.filter_results",
    "DescribeConfigs.results.configs.synonyms",
    "DescribeTopicPartitions.topics.partitions",
}
_ALWAYS_ORDERED = {"records", "headers", "replica_nodes", "acquired_records", "state_batches"}
#: The fields that tell an item of a list from its neighbours.
_NAMING = {
    *("name", "topic", "topic_name", "topic_id", "index", "partition", "partition_index"),
    *("partition_id", "group_id", "member_id", "transactional_id", "producer_id", "first_offset"),
    *("resource_type", "resource_name", "pattern_type", "principal", "operation", "host"),
    *("permission_type", "entity", "entity_type", "entity_name", "key", "user", "mechanism"),
    *("api_key", "feature", "node_id", "broker_id", "batch_index"),
    *("subtopology_id", "status_code", "user_endpoint"),
}
#: Lists of all that the broker has, and what names an item. Those of other cases are left out.
_SHARED_LISTS = {
    "Metadata.topics": "name",
    "DescribeTopicPartitions.topics": "name",
    "DescribeLogDirs.results.topics": "name",
    "ElectLeaders.replica_election_results": "topic",
    "ListGroups.groups": "group_id",
    "ListTransactions.transaction_states": "transactional_id",
    "ListConfigResources.config_resources": "resource_name",
    "DescribeAcls.resources": "resource_name",
    "DescribeClientQuotas.entries": "entity",
    "DescribeUserScramCredentials.results": "user",
}
_BROKER_WIDE = {"1", "__consumer_offsets", "__transaction_state"}


class Difference(msgspec.Struct):
    api: Api
    version: int
    request: dict
    path: str  # such as "Produce.responses.partition_responses.error_code"
    kafka: Any
    klamm: Any
    within: tuple[tuple[dict, dict], ...] = ()  # Kafka's and Klamm's structs around it, inner last
    history: Sequence[tuple] = ()  # the case so far: API, version, request and Kafka's reply

    @property
    def field(self) -> str:
        return self.path.rpartition(".")[2]

    def __str__(self) -> str:
        names = [v for kafka, _ in self.within for k, v in kafka.items() if k in _NAMING]
        place = f" at {names}" if names else ""
        return (
            f"v{self.version} {self.path}{place}:\n"
            f"    Kafka: {self.kafka!r:.600}\n    Klamm: {self.klamm!r:.600}"
        )


class Comparison:
    """Of the replies to one request."""

    def __init__(self, api, version, request, identities: Identities, scope: str, began_ms: int):
        self._asked = api, version, request
        self._identities = identities
        self._scope = scope
        self._began_ms = began_ms

    def differences(self, kafka, klamm) -> list[Difference]:
        return list(self._compare(self._asked[0].name, kafka, klamm, ()))

    def _compare(self, path: str, kafka, klamm, within) -> Iterator[Difference]:
        name = path.rpartition(".")[2]
        if name == "records" and isinstance(kafka, bytes) and isinstance(klamm, bytes):
            kafka, klamm = _batches(kafka), _batches(klamm)
        if isinstance(kafka, dict) and isinstance(klamm, dict) and kafka.keys() == klamm.keys():
            within = (*within, (kafka, klamm))
            for field in kafka:
                yield from self._compare(f"{path}.{field}", kafka[field], klamm[field], within)
        elif isinstance(kafka, list) and isinstance(klamm, list):
            for theirs, ours in self._paired(path, name, kafka, klamm):
                yield from self._compare(path, theirs, ours, within)
        elif not self._agree(name, kafka, klamm, within):
            yield Difference(*self._asked, path, kafka, klamm, within)

    def _agree(self, name: str, kafka, klamm, within) -> bool:
        if name in KINDS:
            return self._identities.agree(name, kafka, klamm)
        if kafka == klamm:
            return True
        if name in _TIMES:
            return all(self._began_ms <= each <= time.time() * 1000 + 1 for each in (kafka, klamm))
        if name in _MEASURES:
            return kafka >= 0 and klamm >= 0
        if name in ("documentation", "status_detail"):
            return bool(kafka and klamm)
        if name.endswith("error_message"):
            # An error's wording is each broker's own. Clients supply theirs for null, not for "".
            failed = within[-1][0].get(name.replace("message", "code"), True)
            return bool(failed) and klamm != ""
        return False

    def _paired(self, path: str, name: str, kafka: list, klamm: list):
        if naming := _SHARED_LISTS.get(path):
            asked = texts_in(self._asked[2]) | (set() if "LogDirs" in path else _BROKER_WIDE)

            def is_ours(item):
                name = item[naming]
                names = (
                    [each["entity_name"] or "" for each in name] if naming == "entity" else [name]
                )
                return any(self._scope in (each or "") or each in asked for each in names)

            kafka, klamm = list(filter(is_ours, kafka)), list(filter(is_ours, klamm))
        if path == "Fetch.responses":
            kafka, klamm = _by_topic(kafka), _by_topic(klamm)
        if path in _ORDERED or name in _ALWAYS_ORDERED:
            for index in range(max(len(kafka), len(klamm))):
                yield tuple(side[index] if index < len(side) else ABSENT for side in (kafka, klamm))
            return
        waiting = {}
        for item in sorted(klamm, key=_tie_break):
            waiting.setdefault(self._key(item, from_klamm=True), []).append(item)
        for item in sorted(kafka, key=_tie_break):
            same = waiting.get(self._key(item, from_klamm=False))
            yield item, same.pop(0) if same else ABSENT
        yield from ((ABSENT, item) for items in waiting.values() for item in items)

    def _key(self, item, from_klamm: bool):
        if isinstance(item, list):
            return frozenset(self._key(each, from_klamm) for each in item)
        if not isinstance(item, dict):
            return item
        # A topic's id names it only where its name is missing, so that a wrong id shows as such.
        named = any(item.get(n) is not None for n in ("name", "topic_name", "transactional_id"))
        return tuple(
            self._identities.as_kafkas(name, value, from_klamm=from_klamm)
            if name in KINDS
            else self._key(value, from_klamm)
            for name, value in item.items()
            if name in _NAMING and not (named and name in KINDS)
        )


def _by_topic(entries: list[dict]) -> list[dict]:
    """A Fetch's reply names a topic again wherever the order of partitions comes back to it."""
    topics = {}
    for entry in entries:
        key = entry.get("topic"), entry.get("topic_id")
        topics.setdefault(key, entry | {"partitions": []})["partitions"] += entry["partitions"]
    return list(topics.values())


def _tie_break(item) -> str:
    """Orders items that have the same name, or ids that are all new."""
    if not isinstance(item, dict):
        return ""
    telling = ("error_code", "client_id", "metadata", "partitions", "partition_responses")
    return repr([item[name] for name in telling if name in item])


def _batches(data: bytes) -> list[dict]:
    """The batches with their records, then what is left of one that a size limit cut."""
    batches = []
    for header, view in records.iter_batches(data):
        batch = msgspec.structs.asdict(header)
        # Ids and times are under the checksum, and each broker has its own compressors.
        batch["crc"] = records.crc_matches(view)
        batch["length"] = None if header.codec else header.length
        batch["records"] = [msgspec.structs.asdict(each) for each in records.iter_records(view)]
        batches.append(batch)
        data = data[header.size :]
    return [*batches, {"cut_batch": len(data)}] if data else batches
