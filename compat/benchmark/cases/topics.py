"""Creating 1,000 topics in one request, and 100 one by one, until the last can be read.

Option: at_once (topics in a request).
"""

import contextlib
import functools

from confluent_kafka import KafkaException
from harness.admin import admin_client, end_offsets
from harness.names import unique
from harness.waiting import wait_until

from ..bench import scratch_topics
from ..measures import Meter, less

TOPICS = 1000


def run(bench):
    def trial(cluster, count, at_once):
        prefix = unique("topic")
        names = [f"{prefix}-{number}" for number in range(count)]

        def is_served():
            try:
                return end_offsets(admin, names[-1]) == [0]
            except KafkaException:
                return False

        with (
            admin_client(cluster) as admin,
            contextlib.ExitStack() as later,
            Meter(cluster) as meter,
        ):
            later.enter_context(scratch_topics(cluster, names, at_once))
            wait_until(is_served, "the last topic", timeout=120, interval=0.001)
        return {less("s"): meter.seconds, less("broker CPU s"): meter.broker_cpu}

    # Both brokers sync their metadata whatever their settings for records.
    for at_once in bench.option("at_once", TOPICS, 1):
        count = bench.scaled(min(TOPICS, 100 * at_once))
        label = f"Create {count:,} topics, {at_once:,} in a request"
        bench.compare(label, functools.partial(trial, count=count, at_once=at_once), writes=False)
