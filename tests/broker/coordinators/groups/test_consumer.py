"""What time, failures and settings do to a consumer group."""

import sys

import pytest
from klamm.broker.coordinators.groups.consumer import patterns
from klamm.broker.coordinators.groups.consumer.patterns import topic_pattern
from klamm.broker.coordinators.groups.group import Committer
from klamm.broker.coordinators.groups.records import OffsetCommitKey, OffsetCommitValue
from klamm.broker.coordinators.groups.state import Groups
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.errors import KafkaError
from msgspec.structs import replace
from support import group_requests as build
from support.group_machine import Caller, Coordinator

SESSION_MS = 45_000


class Member:
    def __init__(self, coordinator, id, may_describe=lambda topic: True, **profile):
        self.coordinator, self.id, self.may_describe = coordinator, id, may_describe
        self.profile = profile or {"subscribed_topic_names": ["orders"]}
        self.epoch, self.owned = 0, set()
        self.beat()

    def beat(self, epoch=None):
        epoch = self.epoch if epoch is None else epoch
        request = build.heartbeat("g", self.id, epoch, self.owned, **self.profile)
        response = self.coordinator.run(
            Groups.consumer_heartbeat, request, Caller(1), self.may_describe
        )
        self.epoch = response.member_epoch
        if response.assignment:
            self.owned = build.pairs_in(response.assignment)
        return response


def settle(*members):
    for _ in range(3):
        for member in members:
            member.beat()
    return [len(member.owned) for member in members]


def classic_member(coordinator, member_id="", owned=(), **fields):
    protocols = {"cooperative-sticky": build.subscription("orders", owned=owned)}
    joined = coordinator.run(
        Groups.join, build.join("g", member_id, protocols, **fields), Caller(3)
    )
    return getattr(joined, "reply", joined)


def assign(coordinator, joined, indexes):
    given = {joined.member_id: build.assignment(("orders", index) for index in indexes)}
    coordinator.run(Groups.sync, build.sync("g", joined.member_id, joined.generation_id, given))


def test_heartbeats_are_quick_after_a_change_and_then_slow_down(coordinator):
    member = Member(coordinator, "a")
    intervals = []
    for _ in range(40):
        intervals.append(member.beat().heartbeat_interval_ms)
        coordinator.wait(intervals[-1])
    assert intervals == sorted(intervals)
    assert (intervals[0], intervals[-1]) == (50, 5000)
    assert Member(coordinator, "b").beat().heartbeat_interval_ms == 50


def test_a_heartbeat_that_changes_nothing_writes_nothing(coordinator):
    members = Member(coordinator, "a"), Member(coordinator, "b")
    settle(*members)
    written = len(coordinator.log)
    coordinator.set_topic("unrelated", 1)
    assert settle(*members) == [2, 2]
    assert len(coordinator.log) == written


def test_a_dead_members_partitions_move_when_its_session_ends(coordinator):
    dead, live = Member(coordinator, "dead"), Member(coordinator, "live")
    settle(dead, live)
    coordinator.fail_over()
    coordinator.wait(SESSION_MS - 1)
    assert settle(live) == [2]
    coordinator.wait(1)
    assert coordinator.group().state == "Assigning"
    assert settle(live) == [4]
    (rebalance,) = coordinator.group().history
    assert (rebalance.cause, rebalance.finished) == (
        "the session of dead timed out",
        coordinator.now,
    )


def test_a_new_coordinator_still_waits_for_a_revocation(coordinator):
    slow = Member(coordinator, "slow", subscribed_topic_names=["orders"], rebalance_timeout_ms=5000)
    other = Member(coordinator, "other")
    slow.beat()
    coordinator.fail_over()
    coordinator.wait(4999)
    assert settle(other) == [0]
    coordinator.wait(1)
    assert settle(other) == [4]


def test_a_static_member_that_does_not_return_is_dropped(coordinator):
    static = Member(coordinator, "a", subscribed_topic_names=["orders"], instance_id="one")
    static.beat(-2)
    coordinator.wait(SESSION_MS - 1)
    other = Member(coordinator, "b")
    assert settle(other) == [0]
    coordinator.wait(1)
    assert settle(other) == [4]


def test_a_static_member_cannot_join_twice(coordinator):
    static = Member(coordinator, "a", subscribed_topic_names=["orders"], instance_id="one")
    static.owned = set()
    with pytest.raises(KafkaError, match="UNRELEASED_INSTANCE_ID"):
        static.beat(0)


def test_a_pattern_follows_the_topics_that_its_member_may_see(coordinator):
    member = Member(
        coordinator, "a", lambda topic: topic != "order-2", subscribed_topic_regex="order.*"
    )
    for name in ("order-1", "order-2", "reorder"):
        coordinator.set_topic(name, 1)
    member.beat()
    assert len(member.owned) == 5
    coordinator.fail_over()
    coordinator.set_topic("orders", 0)
    assert settle(member) == [1]
    member.profile = {"subscribed_topic_regex": ""}
    assert settle(member) == [0]
    assert coordinator.group().patterns == {}


def test_members_that_may_see_different_topics_of_one_pattern_settle(coordinator):
    members = (
        Member(coordinator, "all", subscribed_topic_regex="order.*"),
        Member(coordinator, "some", "orders".__eq__, subscribed_topic_regex="order.*"),
    )
    coordinator.set_topic("order-1", 2)
    assert settle(*members) == [3, 3]
    written = len(coordinator.log)
    coordinator.set_topic("unrelated", 1)
    assert settle(*reversed(members)) == [3, 3]
    assert (coordinator.group().state, len(coordinator.log)) == ("Stable", written)


def test_a_pattern_follows_a_change_of_acls(coordinator):
    member = Member(coordinator, "a", lambda topic: False, subscribed_topic_regex="order.*")
    assert settle(member) == [0]
    member.may_describe = lambda topic: True
    coordinator.image = replace(coordinator.image, acls=("changed",))
    assert settle(member) == [4]


def test_a_costly_pattern_is_matched_over_several_heartbeats(coordinator, monkeypatch):
    monkeypatch.setattr(patterns, "_SLICE_S", 0)
    monkeypatch.setattr(patterns, "topic_pattern", patterns.TopicPattern)  # As with a full cache.
    for number in range(8):
        coordinator.set_topic(f"{number}".rjust(100, "x"), 1)
    member = Member(coordinator, "a", subscribed_topic_regex="([a-z]?){1000}" * 8 + r"\d")
    assert not member.owned
    for _ in range(8):
        coordinator.wait(1000)
        unfinished = not member.owned
        assert member.beat().heartbeat_interval_ms == 50 or not unfinished
    assert len(member.owned) == 8
    coordinator.fail_over()
    member.beat()
    assert len(member.owned) == 8


def test_a_pattern_that_would_backtrack_for_ever_is_matched():
    assert topic_pattern("(a*)*b").take_matches(["a" * 249, "aab"]) == ["aab"]


@pytest.mark.parametrize("text", ["a" * 20_000, "(a{1000}){1000}", "\\", "(?P<é"])
def test_a_pattern_that_is_too_large_or_malformed_is_refused(text):
    with pytest.raises(KafkaError, match="INVALID_REGULAR_EXPRESSION"):
        topic_pattern(text)


def test_a_refused_write_changes_nothing(coordinator):
    first = Member(coordinator, "a")
    coordinator.refusal = KafkaError(E.COORDINATOR_NOT_AVAILABLE)
    with pytest.raises(KafkaError):
        Member(coordinator, "b")
    assert settle(first) == [4]
    assert list(coordinator.group().members) == ["a"]


def test_a_full_group_takes_no_more():
    coordinator = Coordinator(group_consumer_max_size=1)
    Member(coordinator, "a").beat(0)
    with pytest.raises(KafkaError, match="GROUP_MAX_SIZE_REACHED"):
        Member(coordinator, "b")


def test_an_empty_group_changes_protocol_either_way(coordinator):
    Member(coordinator, "a").beat(-1)
    assign(coordinator, classic_member(coordinator), range(4))
    assert coordinator.group().type == "classic"
    coordinator.wait(build.SESSION_MS)
    assert settle(Member(coordinator, "b")) == [4]


def test_an_upgrade_waits_for_what_a_cooperative_member_has_yet_to_give_up(coordinator):
    joined = classic_member(coordinator, owned=[("orders", index) for index in range(4)])
    assign(coordinator, joined, [0, 1])
    new = Member(coordinator, "new")
    assert settle(new) == [0]
    classic_member(coordinator, joined.member_id, owned=[("orders", 0), ("orders", 1)])
    assert settle(new) == [2]


def test_a_downgrade_cut_short_by_a_failover_still_ends_in_a_rebalance(coordinator):
    assign(coordinator, classic_member(coordinator, session_timeout_ms=600_000), range(4))
    Member(coordinator, "new").beat(-1)
    coordinator.fail_over()
    coordinator.wait(SESSION_MS)
    assert (coordinator.group().type, coordinator.group().state) == (
        "classic",
        "PreparingRebalance",
    )


def test_a_static_member_changes_protocol_by_restarting(coordinator):
    old = classic_member(coordinator, group_instance_id="one")
    assign(coordinator, old, range(4))
    new = Member(coordinator, "new", subscribed_topic_names=["orders"], instance_id="one")
    assert (len(new.owned), list(coordinator.group().members)) == (4, ["new"])
    new.beat(-2)
    back = classic_member(coordinator, group_instance_id="one")
    assert (coordinator.group().type, back.leader) == ("classic", back.member_id)


@pytest.mark.parametrize(
    ("policy", "after_join", "after_leave"),
    [
        ("disabled", "classic", "classic"),
        ("downgrade", "classic", "classic"),
        ("upgrade", "consumer", "consumer"),
        ("BIDIRECTIONAL", "consumer", "classic"),
    ],
)
def test_migration_policies(policy, after_join, after_leave):
    coordinator = Coordinator(group_consumer_migration_policy=policy)
    assign(coordinator, classic_member(coordinator), range(4))
    if after_join == "classic":
        with pytest.raises(KafkaError, match="online upgrade is disabled"):
            Member(coordinator, "new")
    else:
        Member(coordinator, "new").beat(-1)
    assert coordinator.group().type == after_leave


def test_a_group_holds_no_outdated_table_of_the_clusters_topics():
    def holders_after(act):
        table, unshared = coordinator.image.topics, object()
        coordinator.set_topic(f"other-{coordinator.image.index}", 1)
        act()
        return sys.getrefcount(table) - sys.getrefcount(unshared)

    coordinator = Coordinator()
    member = Member(coordinator, "a")
    assert holders_after(member.beat) == 0
    member.beat(-1)
    assert holders_after(lambda: None) == 0


def test_offsets_last_a_whole_term_after_the_last_member_however_old_their_commit(caplog):
    coordinator = Coordinator(
        offsets_retention_minutes=10, offsets_retention_check_interval_ms=1000
    )
    member, key = Member(coordinator, "a"), OffsetCommitKey("g", "orders", 0)
    value = OffsetCommitValue(7, topic_id=coordinator.image.topics["orders"].id)
    coordinator.run(
        Groups.commit, "g", Committer("a", None, member.epoch, 9, False), [(key, value)], None, -1
    )
    for _ in range(30):
        coordinator.wait(30_000)
        member.beat()
    member.beat(epoch=-1)
    coordinator.fail_over()
    coordinator.wait(590_000)
    assert coordinator.state.offsets.keys("g") == [key]
    coordinator.wait(20_000)
    assert not coordinator.state.groups
    assert "1 unused offset(s) of the group 'g' have expired" in caplog.text


def test_a_large_group_assigns_once_for_a_burst_of_joins_and_then_settles(coordinator):
    coordinator.set_topic("orders", 100)
    members = [Member(coordinator, f"member-{number}") for number in range(100)]
    assert coordinator.group().state == "Assigning"
    coordinator.wait(1000)
    assert settle(*members) == [1] * 100
    assert coordinator.group().state == "Stable"


def test_a_large_assignment_is_made_between_heartbeats(coordinator):
    coordinator.set_topic("orders", 3000)
    member = Member(coordinator, "a")
    assert member.epoch > 0 and not member.owned
    assert member.beat().heartbeat_interval_ms == 50
    coordinator.wait(10)
    assert settle(member) == [3000]


@pytest.mark.parametrize("steps_done", [1, 2])
@pytest.mark.parametrize("change", ["join", "leave", "take over", "resubscribe", "shrink"])
def test_a_large_assignment_copes_with_a_change_while_it_is_made(coordinator, steps_done, change):
    coordinator.set_topic("orders", 3000)
    static = {"subscribed_topic_names": ["orders"], "instance_id": "static"}
    members = [Member(coordinator, "a", **static), Member(coordinator, "b")]
    coordinator.wait(steps_done - 1)
    match change:
        case "join":
            members.append(Member(coordinator, "c"))
        case "leave":
            members.pop().beat(-1)
        case "take over":
            members[0].beat(-2)
            members[0] = Member(coordinator, "new", **static)
        case "resubscribe":
            members[1].profile = {"subscribed_topic_names": []}
            members[1].beat()
        case "shrink":
            coordinator.set_topic("orders", 0)
            coordinator.set_topic("orders", 6)
            members[0].beat()
    for _ in range(3):
        coordinator.wait(1000)
        assert coordinator.group().targets.keys() <= {each.id for each in members}
        shares = settle(*members)
        assert change != "resubscribe" or shares[1] == 0
    expected = {"join": [1000] * 3, "leave": [3000], "resubscribe": [3000, 0], "shrink": [3, 3]}
    assert (shares, coordinator.group().state) == (expected.get(change, [1500] * 2), "Stable")


def test_a_group_that_is_deleted_before_its_large_assignment_stays_deleted(coordinator):
    coordinator.set_topic("orders", 3000)
    Member(coordinator, "a").beat(-1)
    coordinator.run(Groups.delete, "g")
    coordinator.wait(10)
    assert not coordinator.state.groups


def test_a_large_subscription_follows_its_topics(coordinator):
    for number in range(200):
        coordinator.set_topic(f"topic-{number}", 1)
    member = Member(coordinator, "a", subscribed_topic_regex="topic.*")
    for name, partitions, total in ("topic-3", 5, 204), ("topic-4", 0, 203), ("topic-x", 2, 205):
        coordinator.set_topic(name, partitions)
        coordinator.wait(1000)
        assert settle(member) == [total]
    member.beat(-1)
    assert coordinator.group().topics.found == {}
