"""A batch is refused for a passing reason while its successor is already on its way.

Told that the successor is out of order, librdkafka starts a new producer epoch for all partitions,
and writes again whatever was in doubt (confluentinc/librdkafka#4953).
"""

import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic
from harness.admin import admin_client, end_offsets, partitions_of
from harness.brokers import KLAMM
from harness.names import unique
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.messages import incremental_alter_configs as configs


@pytest.mark.only(KLAMM)
def test_librdkafka_writes_each_record_once(cluster):
    slow, refusing = unique("slow"), unique("refusing")
    with admin_client(cluster) as admin:
        topics = [
            NewTopic(
                name, 1, replica_assignment=[[1, follower]], config={"min.insync.replicas": "2"}
            )
            for name, follower in ((slow, 2), (refusing, 3))
        ]
        for created in admin.create_topics(topics).values():
            created.result()
    lower = configs.AlterConfigsResource(
        resource_type=2,
        resource_name=refusing,
        configs=[configs.AlterableConfig(name="min.insync.replicas", value="1")],
    )
    settings = {"enable.idempotence": True, "linger.ms": 0, "request.timeout.ms": 1500}
    with (
        Producer(settings | {"bootstrap.servers": cluster.node(1).address}) as producer,
        Wire(cluster.node(1)) as wire,
    ):

        def send(topic):
            producer.produce(topic, b"value")
            time.sleep(0.2)  # so that each has a request of its own

        send(slow)
        send(refusing)
        assert producer.flush(60) == 0
        cluster.node(3).stop()
        wait_until(lambda: partitions_of(cluster, refusing)[0].isrs == [1])
        cluster.node(2).pause()
        send(slow)  # It will time out, and until then holds back the answers to the next two.
        send(refusing)
        request = configs.IncrementalAlterConfigsRequest(resources=[lower])
        assert not wire.call(configs.INCREMENTAL_ALTER_CONFIGS, request).responses[0].error_code
        send(refusing)
        producer.flush(1.5)
        cluster.start()
        assert producer.flush(60) == 0
    with admin_client(cluster) as admin:
        assert end_offsets(admin, slow) + end_offsets(admin, refusing) == [2, 3]
