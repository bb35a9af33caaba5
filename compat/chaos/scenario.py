"""The billing service's own test, which knows nothing of chaos."""

import threading
from concurrent.futures import ThreadPoolExecutor

from klamm import LocalCluster

from . import with_aiokafka, with_confluent
from .billing import GROUP, Billing, Database

CLIENTS = {"confluent-kafka": with_confluent.run, "aiokafka": with_aiokafka.run}
CLUSTER = {"brokers": 2, "topics": {"orders": 3, "invoices": 1}}
_ORDERS = 30


def check_billing(cluster, client, bug):
    amounts = {f"order-{n}".encode(): 100 + n for n in range(_ORDERS)}
    for key, amount in amounts.items():
        cluster.produce("orders", str(amount), key=key)
    database, stopping = Database(), threading.Event()
    with ThreadPoolExecutor() as threads:
        service = threads.submit(CLIENTS[client], cluster, Billing(database, bug), stopping)
        try:
            cluster.wait_for_no_lag(GROUP, "orders", timeout=90)
        finally:
            stopping.set()
            service.result()
    invoices = [record.key for record in cluster.records("invoices")]
    assert len(invoices) == len(set(invoices)), "an order was invoiced twice"
    assert set(invoices) == amounts.keys(), "an order was never invoiced"
    total = sum(each.amount for each in database.totals.values())
    assert total == sum(amounts.values()), "the total is wrong"


def failure_of(client, bug, seed):
    """What that test says, with the cluster's report. None if it passes."""
    with LocalCluster(**CLUSTER, chaos=seed, record_errors=True) as cluster:
        try:
            check_billing(cluster, client, bug)
        except (AssertionError, TimeoutError) as error:
            return f"{error}\n{cluster.report()}"
    return None
