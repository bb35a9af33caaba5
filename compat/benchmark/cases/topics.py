"""Creating 1,000 topics, in one request and one by one, until the last can be read.

Option: at_once (topics in a request).
"""

import functools

from confluent_kafka import KafkaException
from confluent_kafka.admin import NewTopic
from harness.admin import admin_client, end_offsets
from harness.names import unique
from harness.waiting import wait_until

from ..measures import Meter, less

TOPICS = 1000


def run(bench):
    def trial(cluster, at_once):
        prefix = unique("topic")
        names = [f"{prefix}-{number}" for number in range(bench.scaled(TOPICS))]

        def is_served():
            try:
                return end_offsets(admin, names[-1]) == [0]
            except KafkaException:
                return False

        with admin_client(cluster) as admin:
            admin.list_topics(timeout=60)
            with Meter(cluster) as meter:
                for start in range(0, len(names), at_once):
                    topics = [NewTopic(name, 1, 1) for name in names[start : start + at_once]]
                    for created in admin.create_topics(topics, request_timeout=120).values():
                        created.result()
                wait_until(is_served, "the last topic", timeout=120, interval=0.001)
            for deleted in admin.delete_topics(names, request_timeout=120).values():
                deleted.result()
        data = cluster.node().data_dir
        wait_until(lambda: not any(data.glob(f"{prefix}-*")), "files to go", timeout=120)
        return {less("s"): meter.seconds, less("broker CPU s"): meter.broker_cpu}

    # Both brokers sync their metadata whatever their settings for records.
    for at_once in bench.option("at_once", TOPICS, 1):
        label = f"Create {bench.scaled(TOPICS):,} topics, {at_once:,} in a request"
        bench.compare(label, functools.partial(trial, at_once=at_once), writes=False)
