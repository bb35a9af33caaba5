"""The requests of a transactional producer in either protocol, and a read_committed filter."""

from typing import Any, NamedTuple

from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import add_offsets_to_txn as offsets
from klamm.protocol.messages import add_partitions_to_txn as add
from klamm.protocol.messages import describe_transactions as describing
from klamm.protocol.messages import end_txn, init_producer_id, produce
from klamm.protocol.messages import txn_offset_commit as commit
from klamm.protocol.messages import write_txn_markers as markers
from klamm.protocol.records import Record, build_batch, iter_batches, iter_records, read_marker

READ_COMMITTED = 1


class Ask(NamedTuple):
    api: Any
    request: Any
    version: int

    def at(self, version):
        return self._replace(version=version)


class Session:
    """One run of a producer. `protocol` is 1 for the original, and 2 for that of KIP-890."""

    def __init__(self, name, protocol, now):
        self.name, self.protocol, self.now = name, protocol, now
        self.id = self.epoch = -1
        self.sequences = {}

    @property
    def _identity(self):
        return {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}

    def init(self, timeout_ms=600_000):
        """A session that has an epoch already asks to go on after an error."""
        request = init_producer_id.InitProducerIdRequest(
            transaction_timeout_ms=timeout_ms, **self._identity
        )
        return Ask(init_producer_id.INIT_PRODUCER_ID, request, 4)

    def add(self, topic, *indexes):
        fields = {f"v3_and_below_{name}": value for name, value in self._identity.items()}
        topics = [add.AddPartitionsToTxnTopic(name=topic, partitions=list(indexes or [0]))]
        request = add.AddPartitionsToTxnRequest(v3_and_below_topics=topics, **fields)
        return Ask(add.ADD_PARTITIONS_TO_TXN, request, 3)

    def add_as_broker(self, topic, *indexes, verify_only):
        topics = [add.AddPartitionsToTxnTopic(name=topic, partitions=list(indexes))]
        asked = add.AddPartitionsToTxnTransaction(
            topics=topics, verify_only=verify_only, **self._identity
        )
        return Ask(
            add.ADD_PARTITIONS_TO_TXN, add.AddPartitionsToTxnRequest(transactions=[asked]), 5
        )

    def add_offsets(self, group):
        request = offsets.AddOffsetsToTxnRequest(group_id=group, **self._identity)
        return Ask(offsets.ADD_OFFSETS_TO_TXN, request, 3)

    def produce(self, topic, *values, index=0):
        """A value may be a Record. It takes its sequence now, whatever the answer will be."""
        sequence = self.sequences.get((topic, index), 0)
        self.sequences[topic, index] = sequence + len(values)
        batch = build_batch(
            [each if isinstance(each, Record) else Record(None, each) for each in values],
            self.now(),
            producer_id=self.id,
            producer_epoch=self.epoch,
            base_sequence=sequence,
            transactional=True,
        )
        data = [produce.PartitionProduceData(index=index, records=bytes(batch))]
        request = produce.ProduceRequest(
            transactional_id=self.name,
            acks=-1,
            timeout_ms=30_000,
            topic_data=[produce.TopicProduceData(name=topic, partition_data=data)],
        )
        return Ask(produce.PRODUCE, request, 12 if self.protocol == 2 else 10)

    def commit_offset(self, group, topic, offset, member_id="", generation=-1):
        partitions = [commit.TxnOffsetCommitRequestPartition(committed_offset=offset)]
        request = commit.TxnOffsetCommitRequest(
            group_id=group,
            member_id=member_id,
            generation_id_or_member_epoch=generation,
            topics=[commit.TxnOffsetCommitRequestTopic(name=topic, partitions=partitions)],
            **self._identity,
        )
        return Ask(commit.TXN_OFFSET_COMMIT, request, 5 if self.protocol == 2 else 3)

    def end(self, committed):
        request = end_txn.EndTxnRequest(committed=committed, **self._identity)
        return Ask(end_txn.END_TXN, request, 5 if self.protocol == 2 else 3)

    def marker(self, topic, committed, coordinator_epoch, transaction_version=0):
        marker = markers.WritableTxnMarker(
            producer_id=self.id,
            producer_epoch=self.epoch,
            transaction_result=committed,
            coordinator_epoch=coordinator_epoch,
            transaction_version=transaction_version,
            topics=[markers.WritableTxnMarkerTopic(name=topic, partition_indexes=[0])],
        )
        return Ask(markers.WRITE_TXN_MARKERS, markers.WriteTxnMarkersRequest(markers=[marker]), 2)

    def describe(self):
        request = describing.DescribeTransactionsRequest(transactional_ids=[self.name])
        return Ask(describing.DESCRIBE_TRANSACTIONS, request, 0)

    def take(self, response):
        """Adopts the epoch that a response grants, and returns its first error."""
        code = next((code for code in codes_in(response) if code), ErrorCode.NONE)
        granted = getattr(response, "producer_id", -1), getattr(response, "producer_epoch", -1)
        if not code and granted[0] >= 0 and granted != (self.id, self.epoch):
            self.id, self.epoch = granted
            self.sequences = {}
        return code


def codes_in(message):
    """Every error code in a response, in order."""
    codes = []
    for name in getattr(message, "__struct_fields__", ()):
        value = getattr(message, name)
        if name.endswith("error_code"):
            codes.append(value)
        elif isinstance(value, list):
            codes += [code for each in value for code in codes_in(each)]
    return codes


def committed_in(partition, offset):
    """What a read_committed consumer takes from a fetch at `offset`, and where it goes on."""
    aborted = sorted((a.first_offset, a.producer_id) for a in partition.aborted_transactions or ())
    aborting, records = set(), []
    for header, batch in iter_batches(partition.records):
        while aborted and aborted[0][0] <= header.last_offset:
            aborting.add(aborted.pop(0)[1])
        if header.is_control:
            if header.count and not read_marker(batch)[0]:
                aborting.discard(header.producer_id)
        elif not (header.is_transactional and header.producer_id in aborting):
            records += [each for each in iter_records(batch) if each.offset >= offset]
        offset = max(offset, header.last_offset + 1)
    return records, offset
