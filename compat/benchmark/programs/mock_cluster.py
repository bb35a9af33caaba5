"""Runs librdkafka's mock cluster with one broker until its input ends, and prints its port."""

import sys

from confluent_kafka import Producer

with Producer({"test.mock.num.brokers": 1, "log_level": 3}) as owner:
    [broker] = owner.list_topics(timeout=60).brokers.values()
    print(f"ready on {broker.port}.", flush=True)
    sys.stdin.read()
