"""Where transactions are easy to get wrong."""

from harness.requests import LATEST, batch, now
from klamm.protocol.errors import ErrorCode as E
from support import group_requests as groups
from support.transaction_requests import READ_COMMITTED, Session, committed_in

from ..identities import MADE_UP_PRODUCERS
from ..messages import apis
from ..steps import NEWEST, new_topic, only_like_kafka, versions
from . import case


class Writer(Session):
    def __init__(self, twin, protocol=1, label="writer"):
        super().__init__(twin.name(label), protocol, now)
        self.twin = twin

    def ask(self, ask):
        """In the version that the release has, if it lacks the usual one."""
        return self.take(self.twin.call(*ask.at(min(ask.version, self.twin.version(ask.api)))))

    def do(self, *asks):
        for ask in asks:
            assert self.ask(ask) == E.NONE


def started(twin, protocol=1):
    writer = Writer(twin, protocol)
    writer.do(writer.init())
    return writer


def writing(twin, topic):
    writer = started(twin)
    writer.do(writer.add(topic.name), writer.produce(topic.name, b"open"))
    return writer


@case
def read_committed_stops_at_an_open_transaction_and_lists_aborted_ones(twin):
    topic = new_topic(twin)
    topic.append(batch(b"before"))
    writer = writing(twin, topic)
    topic.append(batch(b"after"))

    def read():
        answer = topic.fetch(0, isolation_level=READ_COMMITTED)
        return [each.value for each in committed_in(answer, 0)[0]]

    assert read() == [b"before"]
    assert topic.list_offset(LATEST, isolation_level=READ_COMMITTED).offset == 1
    writer.do(writer.end(False))
    assert read() == [b"before", b"after"]
    assert topic.fetch(0).aborted_transactions is None


@case
def no_time_matches_beyond_the_last_stable_offset(twin):
    topic = new_topic(twin)
    writing(twin, topic)
    assert [topic.list_offset(0, isolation_level=level).offset for level in (0, 1)] == [0, -1]


@case
def a_stable_offset_waits_for_its_transaction(twin):
    topic, group, writer = new_topic(twin), twin.name("group"), started(twin)
    writer.do(writer.add_offsets(group), writer.commit_offset(group, topic.name, 5))

    def fetch(stable):
        request = groups.fetch(group, topic.name, topic_id=topic.id, stable=stable)
        return groups.partitions_in(twin.call(apis.OffsetFetch, request))[0]

    assert fetch(True).error_code == E.UNSTABLE_OFFSET_COMMIT
    assert fetch(False).committed_offset == -1
    writer.do(writer.end(True))
    assert fetch(True).committed_offset == 5


@case(releases=NEWEST)
def the_second_protocol_is_finalized(twin):
    reply = twin.ask(apis.ApiVersions, client_software_name="a", client_software_version="1")
    levels = {each.name: each.max_version_level for each in reply.finalized_features}
    assert levels["transaction.version"] == 2 and reply.finalized_features_epoch >= 0


@case(releases=NEWEST)
def each_requests_version_picks_the_protocol(twin):
    topic, writer = new_topic(twin), started(twin, 2)
    writer.sequences[topic.name, 0] = 3
    assert writer.ask(writer.produce(topic.name, b"late")) == E.OUT_OF_ORDER_SEQUENCE_NUMBER
    writer.sequences = {}
    writer.do(writer.produce(topic.name, b"a"))
    writer.do(writer.commit_offset(twin.name("group"), topic.name, 1), writer.end(True))
    assert writer.epoch == 1
    writer.protocol = 1
    writer.do(writer.add(topic.name), writer.produce(topic.name, b"b"), writer.end(True))
    assert writer.epoch == 1
    topic.fetch(0)


@case
def a_write_needs_its_partition_added(twin):
    """Kafka 2.8 does not check."""
    topic, writer = new_topic(twin), started(twin)
    for version in versions(twin, apis.Produce, 9, 11):
        code = writer.ask(writer.produce(topic.name, b"stray").at(version))
        assert bool(code) == (twin.pair.release != "2.8")


@case
def a_producer_gets_an_id_for_a_timeout_in_bounds(twin):
    first, second = (twin.ask(apis.InitProducerId, transactional_id=None) for _ in range(2))
    assert first.producer_id != second.producer_id and first.producer_epoch == 0
    writer = Writer(twin)
    for timeout in (0, 900_001):
        assert writer.ask(writer.init(timeout)) == E.INVALID_TRANSACTION_TIMEOUT
    writer.do(writer.init(900_000))


@case
def a_retried_bump_gets_the_same_epoch(twin):
    writer = started(twin)
    bump = writer.init()
    writer.do(bump, bump)
    assert writer.epoch == 1
    writer.do(writer.init())
    assert writer.ask(bump) == E.PRODUCER_FENCED


@case
def a_new_producer_must_ask_again_while_the_open_transaction_is_aborted(twin):
    only_like_kafka(twin)
    topic = new_topic(twin)
    old, new = writing(twin, topic), Writer(twin)
    assert new.ask(new.init()) == E.CONCURRENT_TRANSACTIONS
    new.do(new.init())
    assert old.ask(old.produce(topic.name, b"zombie")) == E.INVALID_PRODUCER_EPOCH
    new.do(new.add(topic.name))
    assert old.ask(old.init()) == E.CONCURRENT_TRANSACTIONS
    assert old.ask(old.init()) == new.ask(new.end(True)) == E.PRODUCER_FENCED
    topic.fetch(0, isolation_level=READ_COMMITTED)


@case
def older_versions_lack_the_code_for_a_fenced_producer(twin):
    topic, old = new_topic(twin), started(twin)
    started(twin)
    for ask, since, until in (
        (old.init(), 4, 5),
        (old.add(topic.name), 2, 3),
        (old.add_offsets(twin.name("group")), 2, 4),
        (old.end(True), 2, 4),
    ):
        for version in versions(twin, ask.api, 3 if since == 4 else 0, until):
            expected = E.PRODUCER_FENCED if version >= since else E.INVALID_PRODUCER_EPOCH
            assert old.ask(ask.at(version)) == expected


def _ends(twin, protocol):
    topic, writer = new_topic(twin), started(twin, protocol)
    assert writer.ask(writer.end(True)) == E.INVALID_TXN_STATE
    assert writer.ask(writer.end(False)) == (E.NONE if protocol == 2 else E.INVALID_TXN_STATE)
    for commit in (True, False):
        if protocol == 1:
            writer.do(writer.add(topic.name))
        same, opposite = writer.end(commit), writer.end(not commit)
        writer.do(writer.produce(topic.name, b"x"), same, same)
        assert writer.ask(opposite) == E.INVALID_TXN_STATE


@case
def an_end_may_be_repeated_but_not_reversed(twin):
    _ends(twin, 1)


@case(releases=NEWEST)
def an_end_that_bumps_the_epoch_may_be_repeated_too(twin):
    _ends(twin, 2)


@case
def a_producer_asks_for_a_new_epoch_while_its_successor_starts(twin):
    only_like_kafka(twin)
    old = writing(twin, new_topic(twin))
    successor = Writer(twin)
    assert successor.ask(successor.init()) == E.CONCURRENT_TRANSACTIONS
    old.ask(old.init())


@case
def a_marker_has_an_epoch_below_none(twin):
    topics = [{"name": new_topic(twin).name, "partition_indexes": [0, 7]}]
    marker = {"producer_id": MADE_UP_PRODUCERS, "producer_epoch": -2, "topics": topics}
    twin.ask(apis.WriteTxnMarkers, markers=[marker])
