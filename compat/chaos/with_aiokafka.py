"""The billing service on aiokafka."""

import asyncio
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

from .billing import GROUP, WORK_SECONDS, Order


class _Listener(ConsumerRebalanceListener):
    """aiokafka rebalances in a task of its own, which must wait for the order in hand."""

    def __init__(self, billing, working):
        self._billing = billing
        self._working = working

    async def on_partitions_revoked(self, revoked):
        async with self._working:
            self._billing.revoked()

    async def on_partitions_assigned(self, assigned):
        self._billing.assigned(each.partition for each in assigned)


def run(cluster, billing, stopping):
    """Until `stopping` is set and the backlog is done."""
    asyncio.run(_run(cluster.client_settings("aiokafka"), billing, stopping))


async def _run(settings, billing, stopping):
    settings |= {"retry_backoff_ms": 10}
    producer = AIOKafkaProducer(**settings, acks="all", enable_idempotence=billing.is_idempotent)
    consumer = AIOKafkaConsumer(
        **settings,
        group_id=GROUP,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        heartbeat_interval_ms=50,
        fetch_max_wait_ms=100,
        # Until its metadata ages, it keeps asking a former leader where to start reading.
        metadata_max_age_ms=500,
    )
    working = asyncio.Lock()
    consumer.subscribe(["orders"], listener=_Listener(billing, working))
    async with producer, consumer:
        while billing.backlog or not stopping.is_set():
            fetched = await consumer.getmany(timeout_ms=0 if billing.backlog else 50)
            for it in (record for records in fetched.values() for record in records):
                billing.receive(Order(it.partition, it.offset, it.key, int(it.value)))
            async with working:
                if billing.due:
                    offsets = {TopicPartition("orders", p): n for p, n in billing.due.items()}
                    with suppress(KafkaError):  # The next turn tries again.
                        await consumer.commit(offsets)
                        billing.due.clear()
                if billing.backlog:
                    order = billing.backlog.popleft()
                    await asyncio.sleep(WORK_SECONDS)
                    if billing.needs_invoice(order):
                        await producer.send_and_wait("invoices", key=order.id)
                    billing.finish(order)
