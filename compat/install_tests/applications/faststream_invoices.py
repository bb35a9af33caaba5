"""A FastStream service that reads its address at import, and its tests."""

import asyncio
import os

import pytest
from faststream import confluent, kafka
from pydantic import BaseModel

SERVERS = os.environ["SHOP_KAFKA"]


class Order(BaseModel):
    price: int
    quantity: int


def service(client):
    broker = client.KafkaBroker(SERVERS)

    @broker.subscriber(
        "orders", group_id="billing", auto_offset_reset="earliest", auto_commit_interval_ms=50
    )
    @broker.publisher("invoices")
    async def bill(order: Order) -> dict:
        return {"total": order.price * order.quantity}

    return broker


@pytest.mark.parametrize("client", [kafka, confluent], ids=["aiokafka", "confluent"])
def test_each_order_is_billed_though_writes_fail_at_first(kafka_cluster, client):
    kafka_cluster.produce("orders", '{"price": 3, "quantity": 2}')
    fault = kafka_cluster.faults.error("Produce", "NOT_ENOUGH_REPLICAS", topic="invoices", times=2)

    async def main():
        async with service(client) as broker:
            await broker.start()
            await broker.publish(Order(price=5, quantity=4), "orders")
            await kafka_cluster.aio.wait_for_no_lag("billing", "orders")
            return await kafka_cluster.aio.wait_for_records("invoices", 2)

    assert [invoice.json() for invoice in asyncio.run(main())] == [{"total": 6}, {"total": 20}]
    assert fault.hits == 2
