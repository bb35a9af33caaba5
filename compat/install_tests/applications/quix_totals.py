"""A Quix Streams application that keeps a total for each customer, and its tests."""

import pytest
from quixstreams import Application


def add(order, state):
    state.set("total", total := state.get("total", 0) + order["amount"])
    return {"total": total}


def keep_totals(servers, state_dir, guarantee, orders):
    app = Application(
        broker_address=servers,
        consumer_group="totals",
        auto_offset_reset="earliest",
        processing_guarantee=guarantee,
        state_dir=state_dir,
    )
    totals = app.dataframe(app.topic("orders")).apply(add, stateful=True)
    totals.to_topic(app.topic("totals"))
    app.run(count=orders, timeout=60)


@pytest.mark.parametrize("guarantee", ["at-least-once", "exactly-once"])
@pytest.mark.kafka_cluster(topics=["orders", "totals"])
def test_totals_survive_the_loss_of_local_state(kafka_cluster, tmp_path, guarantee):
    kafka_cluster.produce("orders", '{"amount": 3}', '{"amount": 4}', key="ada")
    keep_totals(kafka_cluster.bootstrap_servers, tmp_path / "first", guarantee, orders=2)
    kafka_cluster.wait_for_no_lag("totals", "orders")

    kafka_cluster.produce("orders", '{"amount": 5}', key="ada")
    keep_totals(kafka_cluster.bootstrap_servers, tmp_path / "second", guarantee, orders=1)
    totals = kafka_cluster.wait_for_records("totals", 3)
    assert [record.json()["total"] for record in totals] == [3, 7, 12]
