"""The shapes that some replies had before Kafka 4.0. They are mended on the way out, so that the
handlers know one shape, and a broker that is not like such a release pays nothing."""

from collections.abc import Callable
from typing import Any

from ...protocol.errors import ErrorCode
from ..config.releases import Release

#: Changes a response of that version in place.
Mend = Callable[[Any, int], None]


def _commit_to_unknown_group(response: Any, version: int) -> None:
    for topic in response.topics:
        for partition in topic.partitions:
            if partition.error_code == ErrorCode.GROUP_ID_NOT_FOUND:
                partition.error_code = ErrorCode.ILLEGAL_GENERATION


def _each_partition_once(
    topics: str = "topics",
    name: str = "name",
    partitions: str = "partitions",
    index: str = "partition_index",
) -> Mend:
    """For a reply that Kafka built from a map by partition. The arguments name its fields."""

    def mend(response: Any, version: int) -> None:
        merged: dict[str, tuple[Any, dict[int, Any]]] = {}
        for topic in getattr(response, topics):
            for each in getattr(topic, partitions):
                merged.setdefault(getattr(topic, name), (topic, {}))[1][getattr(each, index)] = each
        for topic, by_index in merged.values():
            setattr(topic, partitions, list(by_index.values()))
        setattr(response, topics, [topic for topic, _ in merged.values()])

    return mend


_offsets_once = _each_partition_once()


def _each_offset_once(response: Any, version: int) -> None:
    for holder in (response, *response.groups):
        _offsets_once(holder, version)


def _commits_once(response: Any, version: int) -> None:
    """A denial of the whole request repeats it as it came."""
    denials = ErrorCode.GROUP_AUTHORIZATION_FAILED, ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    if not any(each.error_code in denials for t in response.topics for each in t.partitions):
        _offsets_once(response, version)


def _moves_once(response: Any, version: int) -> None:
    if not response.error_code:
        _each_partition_once("responses")(response, version)


def _in_turn(*mends: Mend) -> Mend:
    def mend(response: Any, version: int) -> None:
        for each in mends:
            each(response, version)

    return mend


def _offsets_of_3_9(response: Any, version: int) -> None:
    _each_offset_once(response, version)
    if version == 1 and response.error_code:  # It loses the error, which has no field there.
        response.topics = []


def _assignments_only_when_stable(response: Any, version: int) -> None:
    for group in response.groups:
        if group.group_state != "Stable":
            for member in group.members:
                member.member_assignment = b""


def _no_static_members_before_5(response: Any, version: int) -> None:
    """It cannot write them for a leader whose version has no field for an instance's id."""
    if version < 5 and any(member.group_instance_id is not None for member in response.members):
        response.error_code, response.generation_id = ErrorCode.UNSUPPORTED_VERSION, -1
        response.protocol_name = response.leader = response.member_id = ""
        response.members = []


def _no_mark_on_defaults(response: Any, version: int) -> None:
    for result in response.results:
        for config in result.configs:
            config.is_default = False


def _no_aborted_list_beside_an_error(response: Any, version: int) -> None:
    for topic in response.responses:
        for partition in topic.partitions:
            if partition.error_code:
                partition.aborted_transactions = None


def _empty_message(response: Any, version: int) -> None:
    if not response.error_code:
        response.error_message = ""
    elif not response.error_message:
        response.error_message = response.error_code.name


def _empty_messages(response: Any, version: int) -> None:
    for result in response.results:
        _empty_message(result, version)


def _no_results_beside_an_error(response: Any, version: int) -> None:
    if response.error_code:
        response.results = []


def _no_expiry(response: Any, version: int) -> None:
    response.expiry_timestamp_ms = -1


def _no_token_times(response: Any, version: int) -> None:
    response.issue_timestamp_ms = response.expiry_timestamp_ms = response.max_timestamp_ms = -1


_BOTH: dict[str, Mend] = {
    "OffsetCommit": _commit_to_unknown_group,
    "DescribeGroups": _assignments_only_when_stable,
    "DescribeConfigs": _no_mark_on_defaults,
}
_MENDS: dict[tuple[int, int], dict[str, Mend]] = {
    (3, 9): {**_BOTH, "OffsetFetch": _offsets_of_3_9, "UpdateFeatures": _empty_message},
    (2, 8): {
        **_BOTH,
        "OffsetFetch": _each_offset_once,
        "JoinGroup": _no_static_members_before_5,
        "Fetch": _no_aborted_list_beside_an_error,
        "OffsetCommit": _in_turn(_commit_to_unknown_group, _commits_once),
        "TxnOffsetCommit": _commits_once,
        "OffsetDelete": _offsets_once,
        "AddPartitionsToTxn": _each_partition_once(
            "results_by_topic_v3_and_below", partitions="results_by_partition"
        ),
        "ElectLeaders": _each_partition_once(
            "replica_election_results", "topic", "partition_result", "partition_id"
        ),
        "AlterPartitionReassignments": _in_turn(_empty_message, _moves_once),
        "ListPartitionReassignments": _empty_message,
        "AlterUserScramCredentials": _empty_messages,
        "DescribeUserScramCredentials": _no_results_beside_an_error,
        "CreateDelegationToken": _no_token_times,
        "RenewDelegationToken": _no_expiry,
        "ExpireDelegationToken": _no_expiry,
    },
}


def mend_for(release: Release, api_name: str) -> Mend | None:
    return _MENDS[release.number].get(api_name)
