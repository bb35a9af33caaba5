"""Idempotent producers that go on sending while the broker restarts."""

import re
import sys
from pathlib import Path

import pytest
from harness import java
from harness.admin import admin_client, create_topic, end_offsets
from harness.processes import Process
from harness.segments import stored_headers
from support.clients import Confluent, Target

HERE = Path(__file__).parent


def wait_for_progress(broker, topic, producer):
    with admin_client(broker) as admin:
        [start] = end_offsets(admin, topic)
        producer.wait_until(lambda: end_offsets(admin, topic) > [start + 100], "more records")


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_nothing_is_lost_repeated_or_reordered(broker, kill):
    java_topic, c_topic = create_topic(broker), create_topic(broker)
    with (
        Process(*java.program(HERE / "Counter.java"), broker.bootstrap, java_topic) as in_java,
        Process(sys.executable, HERE / "counter.py", broker.bootstrap, c_topic) as in_c,
    ):
        producers = {java_topic: in_java, c_topic: in_c}
        for topic, producer in producers.items():
            wait_for_progress(broker, topic, producer)
        broker.restart(kill=kill)
        for topic, producer in producers.items():
            wait_for_progress(broker, topic, producer)
            producer.send_line("stop")
            assert producer.wait() == 0, producer.output()
            count = int(re.search(r"acknowledged (\d+)", producer.output())[1])

            [messages] = Confluent().read(broker.bootstrap, [Target(topic, 0)], count).values()
            assert [int(message.value) for message in messages] == list(range(count))
            headers = stored_headers(broker.node(), topic)
            assert headers[-1].last_offset == count - 1
            # A broker that had forgotten the producer would have made it start afresh.
            assert len({(each.producer_id, each.producer_epoch) for each in headers}) == 1
            assert [each.base_sequence for each in headers] == [
                each.base_offset for each in headers
            ]
