"""Writing and reading a partition batch by batch, exactly as it is stored."""

import time

from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import fetch, produce
from klamm.protocol.records import iter_batches, iter_records

from .wire import Wire

# The last version that names topics.
_VERSION = 12


def now_ms() -> int:
    return int(time.time() * 1000)


def send_batch(wire: Wire, topic: str, batch, partition: int = 0):
    """Returns the partition's response, whatever its error code."""
    data = [produce.PartitionProduceData(index=partition, records=bytes(batch))]
    topics = [produce.TopicProduceData(name=topic, partition_data=data)]
    request = produce.ProduceRequest(acks=-1, timeout_ms=30_000, topic_data=topics)
    return wire.call(produce.PRODUCE, request, _VERSION).responses[0].partition_responses[0]


def store_batch(wire: Wire, topic: str, batch, partition: int = 0) -> int:
    response = send_batch(wire, topic, batch, partition)
    assert response.error_code == ErrorCode.NONE, response
    return response.base_offset


def fetch_from(wire: Wire, topic: str, offset: int, max_bytes: int = 1 << 20, partition: int = 0):
    wanted = fetch.FetchPartition(
        partition=partition, fetch_offset=offset, partition_max_bytes=max_bytes
    )
    request = fetch.FetchRequest(topics=[fetch.FetchTopic(topic=topic, partitions=[wanted])])
    response = wire.call(fetch.FETCH, request, _VERSION).responses[0].partitions[0]
    assert response.error_code == ErrorCode.NONE, response
    return response


def stored_batches(wire: Wire, topic: str, partition: int = 0, offset: int = 0):
    """The header and the records of every batch from `offset` on."""
    batches = []
    while found := list(iter_batches(fetch_from(wire, topic, offset, partition=partition).records)):
        batches += [(header, list(iter_records(batch))) for header, batch in found]
        offset = found[-1][0].last_offset + 1
    return batches


def stored_records(wire: Wire, topic: str, partition: int = 0):
    batches = stored_batches(wire, topic, partition)
    return [record for header, records in batches if not header.is_control for record in records]
