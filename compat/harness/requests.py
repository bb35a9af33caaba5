"""The everyday requests on a `Wire`, each for one partition and in any version."""

import time
from collections.abc import Iterator, Mapping

from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import (
    create_topics,
    delete_topics,
    fetch,
    init_producer_id,
    list_offsets,
    metadata,
    offset_for_leader_epoch,
    produce,
)
from klamm.protocol.records import Record, build_batch, iter_batches, iter_records
from klamm.protocol.types import NO_UUID

from .names import unique
from .waiting import wait_until
from .wire import Wire

LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
# The differential test has the earlier ones, since it also runs an older Kafka.
_FIRST_IN_KAFKA_4 = {"Fetch": 4, "ListOffsets": 1}


def now() -> int:
    return int(time.time() * 1000)


def each_version(api, since: int = 0, until: int = 2**15) -> Iterator[int]:
    """Prints each version, so that a failure's captured output ends with the one at fault."""
    for version in api.versions:
        if max(since, _FIRST_IN_KAFKA_4.get(api.name, 0)) <= version <= until:
            print(f"{api.name} v{version}")
            yield version


def batch(*values: bytes, **options) -> bytearray:
    """Records without keys; the options are `build_batch`'s."""
    return build_batch([Record(None, value) for value in values], now(), **options)


def records(partition: fetch.PartitionData) -> list[Record]:
    assert partition.error_code == ErrorCode.NONE
    return [record for _, view in iter_batches(partition.records) for record in iter_records(view)]


def values(partition: fetch.PartitionData) -> list[bytes | None]:
    return [record.value for record in records(partition)]


def describe(wire: Wire, name: str, version: int | None = None, create: bool = False):
    asked = [metadata.MetadataRequestTopic(name=name)]
    request = metadata.MetadataRequest(topics=asked, allow_auto_topic_creation=create)
    [topic] = wire.call(metadata.METADATA, request, version).topics
    return topic


def try_to_create(
    wire: Wire, name: str, partitions=1, configs: Mapping | None = None, version=None
):
    texts = [
        create_topics.CreatableTopicConfig(name=key, value=str(value))
        for key, value in (configs or {}).items()
    ]
    topic = create_topics.CreatableTopic(
        name=name, num_partitions=partitions, replication_factor=1, configs=texts
    )
    request = create_topics.CreateTopicsRequest(topics=[topic])
    [result] = wire.call(create_topics.CREATE_TOPICS, request, version).topics
    return result


def new_producer_id(wire: Wire, version: int | None = None) -> int:
    def ask():
        request = init_producer_id.InitProducerIdRequest(transactional_id=None)
        response = wire.call(init_producer_id.INIT_PRODUCER_ID, request, version)
        # Kafka says "loading" until it has a block of ids.
        assert (response.error_code, response.producer_epoch) == (ErrorCode.NONE, 0)
        return response

    return wait_until(ask, "a producer id").producer_id


class Topic:
    """A topic, which need not exist, whose partitions the wire's broker leads."""

    def __init__(self, wire: Wire, name: str, topic_id: bytes = NO_UUID):
        self.wire = wire
        self.name = name
        self.id = topic_id

    @classmethod
    def find(cls, wire: Wire, name: str) -> "Topic":
        """Waits until the broker knows the topic and leads all of it."""

        def found() -> Topic:
            described = describe(wire, name)
            assert described.error_code == ErrorCode.NONE
            topic = cls(wire, name, described.topic_id)
            for index in range(len(described.partitions)):
                assert topic.list_offset(LATEST, partition=index).error_code == ErrorCode.NONE
            return topic

        return wait_until(found, f"the topic {name}", interval=0.005)

    @classmethod
    def create(cls, wire: Wire, partitions=1, configs=None, name: str | None = None) -> "Topic":
        name = name or unique("topic")
        assert try_to_create(wire, name, partitions, configs).error_code == ErrorCode.NONE
        return cls.find(wire, name)

    def delete(self, version: int | None = None) -> ErrorCode:
        request = delete_topics.DeleteTopicsRequest(
            topics=[delete_topics.DeleteTopicState(name=self.name)],
            topic_names=[self.name],
            timeout_ms=60_000,
        )
        [result] = self.wire.call(delete_topics.DELETE_TOPICS, request, version).responses
        return result.error_code

    def produce_request(self, batches: Mapping[int, bytes | None], acks: int = -1):
        data = [produce.PartitionProduceData(index=n, records=each) for n, each in batches.items()]
        topic = produce.TopicProduceData(name=self.name, topic_id=self.id, partition_data=data)
        return produce.ProduceRequest(acks=acks, timeout_ms=30_000, topic_data=[topic])

    def produce(self, data: bytes | None, version=None, *, partition: int = 0, acks: int = -1):
        request = self.produce_request({partition: data}, acks)
        [topic] = self.wire.call(produce.PRODUCE, request, version).responses
        [result] = topic.partition_responses
        return result

    def append(self, data: bytes, version=None, **options) -> int:
        """Produces a batch that must be accepted, and returns its offset."""
        result = self.produce(data, version, **options)
        assert result.error_code == ErrorCode.NONE, result
        return result.base_offset

    def fetch_request(
        self,
        offsets: Mapping[int, int],
        partition_max_bytes: int = 1 << 20,
        leader_epoch: int = -1,
        **fields,
    ):
        wanted = [
            fetch.FetchPartition(
                partition=index,
                fetch_offset=offset,
                partition_max_bytes=partition_max_bytes,
                current_leader_epoch=leader_epoch,
            )
            for index, offset in offsets.items()
        ]
        topic = fetch.FetchTopic(topic=self.name, topic_id=self.id, partitions=wanted)
        return fetch.FetchRequest(topics=[topic] if wanted else [], **fields)

    def fetch(self, offset: int, version=None, *, partition: int = 0, **options):
        request = self.fetch_request({partition: offset}, **options)
        [topic] = self.wire.call(fetch.FETCH, request, version).responses
        [result] = topic.partitions
        return result

    def list_offset(self, timestamp, version=None, *, partition=0, leader_epoch=-1, **fields):
        wanted = list_offsets.ListOffsetsPartition(
            partition_index=partition, timestamp=timestamp, current_leader_epoch=leader_epoch
        )
        topics = [list_offsets.ListOffsetsTopic(name=self.name, partitions=[wanted])]
        request = list_offsets.ListOffsetsRequest(replica_id=-1, topics=topics, **fields)
        [topic] = self.wire.call(list_offsets.LIST_OFFSETS, request, version).topics
        [result] = topic.partitions
        return result

    def end(self, partition: int = 0) -> int:
        return self.list_offset(LATEST, partition=partition).offset

    def end_of_epoch(self, epoch: int, version=None, *, partition=0, leader_epoch=-1):
        api = offset_for_leader_epoch
        wanted = api.OffsetForLeaderPartition(
            partition=partition, leader_epoch=epoch, current_leader_epoch=leader_epoch
        )
        topics = [api.OffsetForLeaderTopic(topic=self.name, partitions=[wanted])]
        request = api.OffsetForLeaderEpochRequest(replica_id=-1, topics=topics)
        [topic] = self.wire.call(api.OFFSET_FOR_LEADER_EPOCH, request, version).topics
        [result] = topic.partitions
        return result
