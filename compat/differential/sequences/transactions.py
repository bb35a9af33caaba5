"""Transactions, by both protocols (KIP-890)."""

from ..identities import MADE_UP_PRODUCERS
from ..messages import apis
from .offsets import any_group, commit_fields, fetch_offsets
from .player import move
from .records import MAGIC_2, Producer, fetch, write_in_sequence

#: The first version of each API that speaks the second protocol.
_SECOND = {apis.Produce: 12, apis.TxnOffsetCommit: 5, apis.EndTxn: 5}


class Transactor(Producer):
    second_protocol = False

    def version(self, p, api, since: int = 0) -> int:
        second = p.rarely(
            self.second_protocol, *[self.second_protocol] * 3, not self.second_protocol
        )
        return p.version(api, *((_SECOND[api],) if second else (since, _SECOND[api] - 1)))


def _transactor(p) -> tuple[Transactor, dict]:
    name = p.name(p.pick("t0", "t0", "t0", "t1"))
    producer = p.memory(Transactor, name)
    if producer.id < 0:
        producer.second_protocol = p.pick(False, True)
        _initialise(p, producer, name, {})
    return producer, {
        "transactional_id": name,
        "producer_id": producer.id,
        "producer_epoch": producer.epoch,
    }


def _initialise(p, producer: Transactor, name: str, known: dict) -> None:
    fields = known | {"transactional_id": name, "transaction_timeout_ms": 600_000}
    reply = p.send(apis.InitProducerId, keep=["transactional_id"], **fields)
    if reply and not reply.error_code:
        producer.become(reply.producer_id, reply.producer_epoch)


@move(apis.WriteTxnMarkers)
def write_markers(p):
    marker = {
        "producer_id": MADE_UP_PRODUCERS + 1,
        "producer_epoch": p.pick(0, 1),
        "transaction_result": p.pick(False, True),
        "coordinator_epoch": p.pick(0, 1),
        "topics": [{"name": topic.name, "partition_indexes": some} for topic, some in p.spread()],
    }
    # Kafka does not always answer if a partition is named twice.
    p.send(apis.WriteTxnMarkers, keep=["topics"], markers=[marker])


@move(apis.InitProducerId, 2)
def initialise(p):
    producer, who = _transactor(p)
    _initialise(p, producer, who["transactional_id"], p.pick({}, who))


def _add(p, who: dict, spread, until: int = 99) -> None:
    topics = [{"name": topic.name, "partitions": indexes} for topic, indexes in spread]
    batched = who | {"topics": topics, "verify_only": p.pick(False, False, True)}
    single = {f"v3_and_below_{name}": value for name, value in (who | {"topics": topics}).items()}
    version = p.version(apis.AddPartitionsToTxn, 0, until)
    p.send(apis.AddPartitionsToTxn, version, transactions=[batched], **single)


@move(apis.AddPartitionsToTxn)
def add_partitions(p):
    _add(p, _transactor(p)[1], p.spread())


@move(apis.Produce, 6)
def produce(p):
    producer, who = _transactor(p)
    topic = p.topic()
    index = p.partition(topic)
    if not producer.second_protocol and p.rarely(True, False):
        _add(p, who, [(topic, [index])], until=3)
    version = producer.version(p, apis.Produce, MAGIC_2)
    write_in_sequence(p, producer, version, who["transactional_id"], (p.topics.index(topic), index))


@move(apis.TxnOffsetCommit, 3)
def commit_offsets(p):
    producer, who = _transactor(p)
    fields = commit_fields(p, any_group(p))
    if not producer.second_protocol and p.rarely(True, False):
        p.send(apis.AddOffsetsToTxn, group_id=fields["group_id"], **who)
    version = producer.version(p, apis.TxnOffsetCommit)
    p.send(apis.TxnOffsetCommit, version, keep=["group_id"], **fields, **who)


@move(apis.DescribeTransactions, 2)
def describe(p):
    p.send(apis.DescribeTransactions, transactional_ids=[p.name(n) for n in p.some(["t0", "t1"])])


@move(apis.ListTransactions)
def list_transactions(p):
    p.send(
        apis.ListTransactions,
        state_filters=p.pick([], p.some(["Ongoing", "Empty", "CompleteAbort", "ongoing", "Dead"])),
        producer_id_filters=p.pick([], [_transactor(p)[0].id]),
        transactional_id_pattern=p.rarely(p.pick(None, ".*t0", "t0"), "(unclosed"),
    )


@move(apis.EndTxn, 4)
def end(p):
    producer, who = _transactor(p)
    version = producer.version(p, apis.EndTxn)
    commits = p.pick(True, False)
    for _ in range(p.pick(1, 1, 2)):
        reply = p.send(apis.EndTxn, version, committed=commits, **who)
        if reply and not reply.error_code and reply.producer_id >= 0:
            producer.become(reply.producer_id, reply.producer_epoch)


@move(apis.Fetch, 3)
def read(p):
    p.pick(fetch, fetch, fetch_offsets)(p)
