"""librdkafka clients that outlive their test. They would go on calling its broker's port, which a
later test's broker may have."""

import contextlib
import gc
import os
import sys
import time

_PATIENCE = 10


def running_clients():
    """Each has one main thread. Only Linux tells of them."""
    if "confluent_kafka" not in sys.modules or sys.platform != "linux":
        return 0
    count = 0
    for thread in os.listdir("/proc/self/task"):
        # It may just have ended.
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb", 0) as name:
            count += name.read() == b"rdk:main\n"
    return count


def end_clients_beyond(count):
    """Ends those that only a reference cycle holds. Returns how many more are still running."""
    deadline = time.monotonic() + _PATIENCE
    while (more := running_clients() - count) > 0 and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.01)
    return max(more, 0)


@contextlib.contextmanager
def closing_producer(producer):
    """Its own `with` waits for unsent records, and raises if it has been fenced."""
    from confluent_kafka import KafkaException

    try:
        yield producer
    finally:
        producer.purge()
        with contextlib.suppress(KafkaException):
            producer.close()
