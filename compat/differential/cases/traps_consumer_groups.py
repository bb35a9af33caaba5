"""Where the consumer protocol (KIP-848) and share groups (KIP-932) are easy to get wrong."""

from harness.members.groups import ClassicMember, Consumer
from harness.requests import Topic, batch
from klamm.protocol.errors import ErrorCode as E
from support import group_requests as build
from support import share_requests as shares
from support.share_requests import ACCEPT, CLOSE, GAP, OPEN, REJECT, RELEASE, RENEW, counts_in

from ..messages import apis
from ..steps import NEWEST, await_each, new_topic
from . import case

BEAT = apis.ConsumerGroupHeartbeat


def joined(twin, topic, **profile):
    consumer = Consumer(twin, twin.name("group"), topic.name, **profile)
    assert not consumer.heartbeat().error_code
    return consumer


@case(releases=NEWEST)
def the_assignment_comes_only_on_a_join_a_full_request_or_a_change(twin):
    topic = new_topic(twin)
    one = joined(twin, topic)
    assert twin.call(BEAT, build.heartbeat(one.group, one.id, one.epoch)).assignment is None
    assert one.heartbeat().assignment
    assert one.heartbeat(-1).member_epoch == -1
    nameless = build.heartbeat(one.group, "", 0, subscribed_topic_names=[topic.name])
    assert twin.call(BEAT, nameless, 1).error_code == E.INVALID_REQUEST
    assert twin.call(BEAT, nameless, 0).member_id


@case(releases=NEWEST)
def a_static_member_pauses_and_only_then_is_replaced(twin):
    topic = new_topic(twin)
    old = joined(twin, topic, instance_id="one")
    new = Consumer(twin, old.group, topic.name, instance_id="one")
    assert new.heartbeat().error_code == E.UNRELEASED_INSTANCE_ID
    again = build.heartbeat(old.group, old.id, 0, **old.profile)
    assert twin.call(BEAT, again).error_code == E.UNRELEASED_INSTANCE_ID
    assert old.heartbeat(-2).member_epoch == -2
    assert new.heartbeat().assignment.topic_partitions


@case(releases=NEWEST)
def the_previous_epoch_passes_while_its_partitions_are_still_assigned(twin):
    topic = new_topic(twin)
    one = joined(twin, topic)
    before = one.epoch
    joined(twin, topic)
    assert one.heartbeat().member_epoch > before and one.owned
    assert not one.heartbeat(before).error_code
    assert one.heartbeat(one.epoch + 1).error_code == E.FENCED_MEMBER_EPOCH
    one.owned.add((topic.id, 7))
    assert one.heartbeat(before).error_code == E.FENCED_MEMBER_EPOCH


@case(releases=NEWEST)
def assignors_and_patterns_are_the_brokers(twin):
    topic = new_topic(twin, 2)
    for name in ("uniform", "range", "sticky"):
        consumer = Consumer(twin, twin.name(name), topic.name, server_assignor=name)
        assert consumer.heartbeat().error_code == (name == "sticky") * E.UNSUPPORTED_ASSIGNOR
    backreference = Consumer(twin, twin.name("group"), subscribed_topic_regex=r"(a)\1")
    assert backreference.heartbeat().error_code == E.INVALID_REGULAR_EXPRESSION


@case(releases=NEWEST)
def an_older_epoch_may_commit_what_it_has_held_ever_since(twin):
    topic, other = new_topic(twin), new_topic(twin, label="other")
    one = joined(twin, topic)
    before = one.epoch
    one.profile["subscribed_topic_names"].append(other.name)
    one.heartbeat()

    def commit(where, epoch, version):
        request = build.commit(one.group, where.name, {0: 1}, one.id, epoch, topic_id=where.id)
        return build.codes_in(twin.call(apis.OffsetCommit, request, version))[0]

    assert commit(topic, one.epoch, 8) == E.UNSUPPORTED_VERSION
    for version in (9, 10):
        assert commit(topic, before, version) == commit(other, one.epoch, version) == E.NONE
        assert commit(other, before, version) == E.STALE_MEMBER_EPOCH
        assert commit(topic, one.epoch + 1, version) == E.STALE_MEMBER_EPOCH


@case(releases=NEWEST)
def a_classic_group_is_not_found_by_the_newer_describe(twin):
    group = twin.name("group")
    ClassicMember(twin, group).join()
    [described] = twin.ask(apis.ConsumerGroupDescribe, group_ids=[group]).groups
    assert described.error_code == E.GROUP_ID_NOT_FOUND


@case(releases=("3.9",))
def the_consumer_protocol_is_advertised_before_it_is_on(twin):
    group = twin.name("group")
    assert Consumer(twin, group, "topic").heartbeat().error_code == E.UNSUPPORTED_VERSION
    twin.ask(apis.ConsumerGroupDescribe, group_ids=[group])


def sharer(twin, topic, settings=shares.FROM_THE_START):
    """A member that has its partition, and whose group knows where it starts.

    Kafka takes an uncertain number of heartbeats and fetches for that, so they are not compared.
    """
    member = shares.Sharer(twin.name("group"), "member", topic.id)
    twin.call(*shares.configure(member.group, settings))
    epochs = {}

    def is_assigned(aside):
        reply = aside.wire.call(*member.heartbeat(epochs.get(aside, 0), [topic.name]))
        epochs[aside] = reply.member_epoch
        return reply.assignment and reply.assignment.topic_partitions

    await_each(twin, is_assigned, "an assignment")
    return member


def poll(twin, member, *acks, **fields):
    return shares.answer_in(twin.call(*member.fetch(*acks, max_wait_ms=20_000, **fields)))


@case(releases=NEWEST)
def both_share_requests_count_in_one_session(twin):
    topic = new_topic(twin)
    topic.append(batch(b"a", b"b"))
    member = sharer(twin, topic)
    assert twin.call(*member.fetch((0, 0, ACCEPT), epoch=OPEN)).error_code == E.INVALID_REQUEST
    assert twin.call(*member.fetch(epoch=1)).error_code == E.SHARE_SESSION_NOT_FOUND
    poll(twin, member)
    assert not twin.call(*member.acknowledge((0, 0, ACCEPT))).error_code
    assert twin.call(*member.fetch(epoch=1)).error_code == E.INVALID_SHARE_SESSION_EPOCH
    assert not twin.call(*member.acknowledge((1, 1, ACCEPT), epoch=CLOSE)).error_code
    assert twin.call(*member.fetch()).error_code == E.SHARE_SESSION_NOT_FOUND


@case(releases=NEWEST)
def a_missing_partition_is_reported_beside_a_full_one(twin):
    topic = new_topic(twin)
    topic.append(batch(b"a", b"b"))
    member = sharer(twin, topic)
    member.indexes = (0, 7)
    reply = twin.call(*member.fetch(max_wait_ms=20_000, max_records=1))
    assert shares.answer_in(reply, 7).error_code == E.UNKNOWN_TOPIC_OR_PARTITION
    twin.call(*member.acknowledge())


@case(releases=NEWEST)
def a_share_session_ends_with_its_connection(twin):
    topic = new_topic(twin)
    topic.append(batch(b"a"))
    member, first = sharer(twin, topic), twin.another()
    poll(first, member)
    first.close()

    def is_delivered_again(aside):
        # Not compared: Kafka does not always count the delivery that was cut off.
        own_id = Topic.find(aside.wire, topic.name).id
        ask = shares.Sharer(member.group, "next", own_id).fetch(max_wait_ms=20_000)
        return shares.answer_in(aside.wire.call(*ask)).acquired_records

    await_each(twin, is_delivered_again, "the record")
    assert twin.call(*member.fetch()).error_code == E.SHARE_SESSION_NOT_FOUND


@case(releases=NEWEST)
def each_kind_of_acknowledgement_by_range_and_by_offset(twin):
    topic = new_topic(twin)
    topic.append(batch(*[b"x"] * 7))
    member = sharer(twin, topic)
    poll(twin, member)

    def acknowledge(*acks, **fields):
        return shares.answer_in(twin.call(*member.acknowledge(*acks, **fields))).error_code

    assert acknowledge((0, 1, ACCEPT), (2, 5, GAP, RELEASE, REJECT, ACCEPT)) == E.NONE
    assert acknowledge((6, 6, RENEW), is_renew_ack=True) == E.NONE
    assert acknowledge((3, 3, ACCEPT)) == E.INVALID_RECORD_STATE
    assert acknowledge((6, 6, ACCEPT, ACCEPT)) == acknowledge((6, 6, 9)) == E.INVALID_REQUEST
    assert counts_in(poll(twin, member)) == {3: 2}


@case(releases=NEWEST)
def a_share_group_has_two_thousand_locks_and_five_deliveries(twin):
    topic = new_topic(twin)
    for size in (1, 1999, 10):
        topic.append(batch(*[b"x"] * size))
    member = sharer(twin, topic)
    assert len(counts_in(poll(twin, member, max_records=5000, batch_size=5000))) == 2000
    for deliveries in range(2, 6):
        twin.call(*member.acknowledge((0, 0, RELEASE)))
        assert counts_in(poll(twin, member, max_records=1)) == {0: deliveries}
    twin.call(*member.acknowledge((0, 0, RELEASE), (1, 1999, ACCEPT)))
    assert min(counts_in(poll(twin, member))) == 2000


@case(releases=NEWEST)
def a_share_group_starts_at_the_latest_offset(twin):
    topic = new_topic(twin)
    topic.append(batch(b"earlier"))
    member = sharer(twin, topic, {"share.isolation.level": "read_uncommitted"})
    reply = twin.call(*member.fetch(max_wait_ms=500))
    assert (reply.acquisition_lock_timeout_ms, counts_in(shares.answer_in(reply))) == (30_000, {})


@case(releases=NEWEST)
def acquired_records_are_listed_in_runs_of_the_batch_size(twin):
    topic = new_topic(twin)
    for size in (2, 2, 5, 1, 1):
        topic.append(batch(*[b"x"] * size))
    acquired = poll(twin, sharer(twin, topic), batch_size=3).acquired_records
    assert [each.first_offset for each in acquired] == [0, 4, 9]
