"""Requests that no stock client sends, and that sequences seldom make."""

from klamm.protocol.acl import Operation, PatternType, Permission, ResourceType

from ..identities import MADE_UP_PRODUCERS
from ..messages import apis
from ..sequences.player import Player
from ..sequences.rights import GUEST
from ..sequences.shares import Reader
from ..sequences.topics import BROKER
from . import case


def _player(twin) -> Player:
    player = Player(twin, mischief=0)
    player.begin()
    return player


@case
def bad_broker_settings_from_a_caller_without_the_right(twin):
    guest = twin.logged_in(GUEST)
    changes = (("log.retention.ms", "5"), ("log.retention.ms", "soon"), ("num.partitions", "0"))
    for api in (apis.AlterConfigs, apis.IncrementalAlterConfigs):
        for broker in ("1", "", "2"):
            for name, value in changes:
                resource = {"resource_type": BROKER, "resource_name": broker}
                configs = [{"name": name, "value": value}]
                guest.ask(api, resources=[resource | {"configs": configs}], validate_only=True)


@case(releases=("4.4",))
def a_share_fetch_for_no_records(twin):
    player, reader = _player(twin), Reader()
    assert reader.open(player)
    for seat in (0, 1):
        for has_news in (False, True):
            for max_records in (0, -1, 500):
                if has_news:
                    reader.write(player)
                limits = {"max_records": max_records, "batch_size": 500, "min_bytes": 1}
                reader.send(player, apis.ShareFetch, seat, reader.fields(seat, []) | limits)


@case(releases=("4.4",))
def empty_and_repeated_lists_in_calls_on_share_state(twin):
    topic_id = _player(twin).topics[0].id
    calls = (
        (apis.InitializeShareGroupState, {"state_epoch": 1, "start_offset": 0}),
        (apis.ReadShareGroupState, {}),
        (apis.WriteShareGroupState, {"state_epoch": 1, "start_offset": 3}),
        (apis.ReadShareGroupStateSummary, {}),
        (apis.DeleteShareGroupState, {}),
    )
    for caller in (twin, twin.logged_in(GUEST)):
        for api, fields in calls:
            for lists in ([], [[]], [[0], []], [[0, 0]], [[0], [0]], [[0], [1]]):
                topics = [
                    {"topic_id": topic_id, "partitions": [{"partition": n} | fields for n in each]}
                    for each in lists
                ]
                caller.ask(api, group_id=twin.name("stored"), topics=topics)


@case(releases=("4.4",))
def a_marker_of_no_transaction_version(twin):
    topics = [{"name": _player(twin).topics[0].name, "partition_indexes": [0]}]
    marker = {"producer_id": MADE_UP_PRODUCERS, "topics": topics, "transaction_version": -1}
    twin.ask(apis.WriteTxnMarkers, markers=[marker])


@case(releases=("4.4",))
def share_offsets_of_a_topic_without_partitions(twin):
    topics = [{"topic_name": _player(twin).topics[0].name, "partitions": []}]
    group = twin.name("reset")
    twin.ask(apis.AlterShareGroupOffsets, group_id=group, topics=topics)
    twin.ask(apis.DescribeShareGroupOffsets, groups=[{"group_id": group, "topics": topics}])


@case(releases=("4.4",))
def share_offsets_of_no_partitions_of_an_unknown_or_forbidden_topic(twin):
    group = twin.name("reset")
    acl = {"resource_type": ResourceType.GROUP, "resource_name": group, "host": "*"}
    acl |= {"resource_pattern_type": PatternType.LITERAL, "principal": f"User:{GUEST}"}
    acl |= {"operation": Operation.READ, "permission_type": Permission.ALLOW}
    twin.ask(apis.CreateAcls, creations=[acl])
    known = _player(twin).topics[0].name
    for caller, name in ((twin, twin.name("unknown")), (twin.logged_in(GUEST), known)):
        topics = [{"topic_name": name, "partitions": []}]
        caller.ask(apis.AlterShareGroupOffsets, group_id=group, topics=topics)


@case
def no_partitions_added_to_a_transaction_by_a_caller_without_the_right(twin):
    topics = [{"name": _player(twin).topics[0].name, "partitions": []}]
    request = {"v3_and_below_transactional_id": twin.name("t"), "v3_and_below_topics": topics}
    twin.logged_in(GUEST).call(apis.AddPartitionsToTxn, request, 3)


@case
def rights_on_a_topic_whose_name_is_empty(twin):
    twin.ask(apis.Metadata, topics=[{"name": ""}], include_topic_authorized_operations=True)
