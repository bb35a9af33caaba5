"""Where classic groups and committed offsets are easy to get wrong."""

from harness.members.groups import ClassicMember, describe
from harness.requests import Topic, records
from klamm.protocol.errors import ErrorCode as E
from support import group_requests as build

from ..messages import apis
from ..steps import await_group, new_topic, versions
from . import case

# A test's brokers are otherwise quicker than this.
KAFKAS_OWN = {"group.min.session.timeout.ms": 6000, "group.initial.rebalance.delay.ms": 3000}


def member(twin, label="group", version=None, **options):
    version = twin.version(apis.JoinGroup) if version is None else version
    return ClassicMember(twin.another(), twin.name(label), version=version, **options)


def stable(twin, **options):
    leader = member(twin, **options)
    assert not leader.join().error_code
    assert not leader.sync({leader.id: b"share"}).error_code
    return leader


def rebalancing(twin, leader, **options):
    """A second member, whose join is parked."""
    second = member(twin, **options)
    second.send_join()
    await_group(twin, leader.group, "PreparingRebalance", 2)
    return second


def commit(twin, topic, member_id="", epoch=-1, version=None, label="group", **fields):
    request = build.commit(
        twin.name(label), topic.name, {0: 5}, member_id, epoch, topic_id=topic.id, **fields
    )
    return build.codes_in(twin.call(apis.OffsetCommit, request, version))[0]


@case
def a_group_lives_in_the_partition_that_javas_hash_names(twin):
    topic = new_topic(twin)
    # The hash of the first is the lowest integer, and the last needs two UTF-16 units.
    names = ["polygenelubricants", *map(twin.name, ("a", "b", "c", "é", "\N{GRINNING FACE}"))]
    for name in names:
        twin.call(apis.OffsetCommit, build.commit(name, topic.name, {0: 1}, topic_id=topic.id))

    def homes(node):
        aside = twin.scene.asides[node.cluster.is_klamm]
        offsets = Topic(aside.wire, "__consumer_offsets")
        found = {}
        for index in range(3):
            whole = offsets.fetch(0, 12, partition=index, partition_max_bytes=1 << 30)
            keys = [each.key for each in records(whole) if topic.name.encode() in each.key]
            found |= {name: index for name in names for key in keys if name.encode() in key}
        return [found[name] for name in names]

    assert twin.on_each(homes)[0] == 0


@case
def a_newcomer_is_first_given_an_id_unless_old_or_static(twin):
    for version in versions(twin, apis.JoinGroup):
        reply = twin.call(apis.JoinGroup, build.join(twin.name(f"v{version}")), version)
        assert reply.error_code == (E.MEMBER_ID_REQUIRED if version >= 4 else E.NONE)
    assert not member(twin, instance_id="one").join().error_code


@case
def a_join_needs_a_session_in_bounds_and_a_protocol_in_common(twin):
    group = stable(twin).group
    for version in (3, 6, 7):
        codes = [
            twin.call(apis.JoinGroup, build.join(group, **fields), version).error_code
            for fields in (
                {"session_timeout_ms": 1},
                {"session_timeout_ms": 1_800_001},
                {"protocol_type": "connect"},
                {"protocols": {"other": b""}},
            )
        ]
        assert codes == [E.INVALID_SESSION_TIMEOUT] * 2 + [E.INCONSISTENT_GROUP_PROTOCOL] * 2


@case
def members_vote_on_the_protocol(twin):
    leader = stable(twin, protocols={"a": b"1", "b": b"2"})
    others = [member(twin, protocols={"b": b"3", "a": b"4"}) for _ in range(2)]
    for count, each in enumerate(others, 2):
        each.send_join()
        await_group(twin, leader.group, "PreparingRebalance", count)
    assert leader.join().protocol_name == "b"
    assert [each.joined().members for each in others] == [[], []]


@case(settings=KAFKAS_OWN)
def the_first_rebalance_waits_for_more_members(twin):
    assert twin.call(apis.JoinGroup, build.join("g", session_timeout_ms=5999)).error_code
    first = member(twin)
    first.send_join()
    await_group(twin, first.group, "PreparingRebalance", 1)
    second = rebalancing(twin, first)
    assert (len(first.joined().members), second.joined().generation_id) == (2, 1)


@case
def only_the_leader_or_a_change_disturbs_a_stable_group(twin):
    leader = stable(twin)
    second = rebalancing(twin, leader)
    leader.join(), second.joined(), leader.sync(), second.sync()
    assert second.join().generation_id == 2 and not leader.heartbeat()
    second.protocols = {"range": build.subscription("other")}
    for first, last in ((second, leader), (leader, second)):
        first.send_join()
        await_group(twin, leader.group, "PreparingRebalance")
        last.join(), first.joined(), leader.sync(), second.sync()
    assert leader.generation == 4


@case
def heartbeats_and_commits_through_a_rebalance(twin):
    topic, leader = new_topic(twin), stable(twin)
    assert leader.heartbeat(member_id="nobody", generation_id=9) == E.UNKNOWN_MEMBER_ID
    assert leader.heartbeat(generation_id=9) == E.ILLEGAL_GENERATION
    second = rebalancing(twin, leader)
    assert leader.heartbeat() == E.REBALANCE_IN_PROGRESS
    assert commit(twin, topic, leader.id, 1) == E.NONE
    leader.join(), second.joined()
    assert leader.heartbeat() == E.NONE
    assert commit(twin, topic, leader.id, 2) == E.REBALANCE_IN_PROGRESS


@case
def a_sync_waits_for_the_leader_and_an_omitted_member_gets_nothing(twin):
    leader = stable(twin)
    second = rebalancing(twin, leader)
    leader.join(), second.joined()
    second.send_sync()
    describe(twin, leader.group)
    assert second.wire.answered() == [False, False]
    assert leader.sync({leader.id: b"all"}).assignment == b"all"
    assert second.synced().assignment == b""


@case
def a_static_member_restarts_without_a_rebalance(twin):
    for version in versions(twin, apis.JoinGroup, since=5):
        options = {"label": f"v{version}", "instance_id": "one", "version": version}
        old, new = stable(twin, **options), member(twin, **options)
        reply = new.join()
        assert (reply.generation_id, reply.skip_assignment) == (1, version >= 9)
        assert reply.leader == (new.id if version >= 9 else old.id)
        assert new.sync().assignment == b"share"
        assert old.heartbeat() == E.FENCED_INSTANCE_ID


@case
def an_unknown_group_is_dead_and_metadata_shows_only_when_stable(twin):
    for version in versions(twin, apis.DescribeGroups):
        unknown = describe(twin, twin.name("unknown"), version)
        assert (unknown.group_state, bool(unknown.error_code)) == ("Dead", version >= 6)
    leader = member(twin)
    leader.join()
    assert describe(twin, leader.group).members[0].member_metadata == b""
    leader.sync()
    assert describe(twin, leader.group).members[0].member_metadata


@case(old_versions=True)
def a_commit_without_a_generation_needs_an_empty_group(twin):
    topic = new_topic(twin)
    for version in versions(twin, apis.OffsetCommit, since=1):
        assert commit(twin, topic, "someone", 3, version, label="unknown")
        assert commit(twin, topic, version=version) == E.NONE
    stable(twin)
    assert commit(twin, topic) == E.UNKNOWN_MEMBER_ID


@case
def the_note_on_an_offset_has_a_limit(twin):
    topic = new_topic(twin)
    assert commit(twin, topic, note="x" * 4096) == E.NONE
    assert commit(twin, topic, note="x" * 4097) == E.OFFSET_METADATA_TOO_LARGE


@case
def a_commit_must_fit_into_one_batch(twin):
    topic, offsets = new_topic(twin, 33), dict.fromkeys(range(33), 5)
    request = build.commit(twin.name("g" * 32_000), topic.name, offsets, topic_id=topic.id)
    assert all(build.codes_in(twin.call(apis.OffsetCommit, request)))


@case
def a_missing_offset_is_no_error(twin):
    topic, group = new_topic(twin, 2), twin.name("group")
    for _ in range(2):
        for version in versions(twin, apis.OffsetFetch, since=1):
            request = build.fetch(group, topic.name, [0, 1], topic.id)
            assert build.offsets_in(twin.call(apis.OffsetFetch, request, version))[1] == -1
            if version >= 2:
                twin.call(apis.OffsetFetch, build.fetch(group), version)
        commit(twin, topic)


@case(releases=("2.8", "4.4"))
def the_oldest_offset_fetch_repeats_a_groups_error_for_each_partition(twin):
    request = build.fetch(twin.name("group"), new_topic(twin, 2).name, [0, 1])
    denied = twin.logged_in("alice").call(apis.OffsetFetch, request, 1)
    assert build.codes_in(denied) == [E.GROUP_AUTHORIZATION_FAILED] * 2


@case
def what_a_live_group_uses_cannot_be_deleted(twin):
    used, other = new_topic(twin), new_topic(twin, label="other")
    commit(twin, used), commit(twin, other)
    group = stable(twin, protocols={"range": build.subscription(used.name)}).group
    [result] = twin.ask(apis.DeleteGroups, groups_names=[group]).results
    assert result.error_code == E.NON_EMPTY_GROUP
    topics = [{"name": t.name, "partitions": [{"partition_index": 0}]} for t in (used, other)]
    reply = twin.ask(apis.OffsetDelete, group_id=group, topics=topics)
    assert set(build.codes_in(reply)) == {E.GROUP_SUBSCRIBED_TO_TOPIC, E.NONE}
