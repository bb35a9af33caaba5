"""The time from killing a partition's leader until a write is acknowledged again."""

import contextlib
import time

from confluent_kafka import Producer
from harness.admin import create_topic, partitions_of, wait_until_in_sync

from ..bench import ANY, new_cluster
from ..measures import less


def run(bench):
    def trial(kind):
        cluster, topic = clusters[kind]
        errors = []
        producer = Producer({"bootstrap.servers": cluster.bootstrap, "acks": "all", "log_level": 0})

        def write():
            producer.produce(topic, b"value", on_delivery=lambda error, _: errors.append(error))
            assert producer.flush(120) == 0
            assert not any(errors)

        write()
        leader = cluster.node(partitions_of(cluster, topic)[0].leader)
        killed = time.perf_counter()
        leader.kill()
        write()
        seconds = time.perf_counter() - killed
        cluster.start()
        wait_until_in_sync(cluster, topic)
        return {less("s"): seconds}

    with contextlib.ExitStack() as stack:
        clusters = {}
        for kind in bench.kinds:
            cluster = stack.enter_context(new_cluster(kind, ANY, nodes=3))
            clusters[kind] = cluster, create_topic(cluster)
        bench.alternate("Writes resume after the leader is killed", trial, warm=False)
