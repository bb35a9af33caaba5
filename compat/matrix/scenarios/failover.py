"""A producer and a group member carry on while each broker in turn is killed and comes back.

The scenario is a generator, so that all clients share the outages. It yields when it is ready for
the next one, and is resumed with True after a broker has stopped, or False at the end.
"""

import contextlib
import itertools
import threading

from ..driver import ClientError
from ..scene import FAILURES, expect, numbered, until, values
from .registry import scenario

PARTITIONS = 3


class Writer:
    """Sends small batches to each partition in turn, and notes what was acknowledged."""

    def __init__(self, producer):
        self.acknowledged: list[dict[str, int]] = [{} for _ in range(PARTITIONS)]  # offsets
        self.last_error: Exception | None = None
        self._producer = producer
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def _write(self) -> None:
        for turn in itertools.count():
            partition, batch = turn % PARTITIONS, numbered(f"{turn:06}", 5)
            try:
                offsets = self._producer.send(partition=partition, records=batch)
                self.acknowledged[partition] |= zip(values(batch), offsets, strict=True)
            except FAILURES as error:
                self.last_error = error
            if self._stopping.wait(0.1):
                return

    def newest(self) -> set[str]:
        return {max(list(each), default="") for each in self.acknowledged}

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()


def _await_progress(writer: Writer, reader) -> None:
    """Every partition acknowledges records sent from now on, and the member reads them."""
    for _ in range(2):  # The first may have been on their way.
        before = writer.newest()

        def has_moved_on(before=before):
            assert not before & writer.newest(), writer.last_error
            return True

        until(has_moved_on, "every partition to take writes")
    _await_reading(reader, writer.newest())


def _await_reading(reader, wanted: set[str]) -> None:
    def has_read():
        missing = wanted - set(values(reader.records))
        assert not missing, f"{len(missing)} from {min(missing)} on; errors: {reader.errors[-1:]}"
        return True

    until(has_read, "the member to read what was acknowledged")


def _needs_a_switch(target) -> str | None:
    return None if target.switch else "there are no commands to stop and start a broker"


@scenario("no acknowledged record lost", obstacle=_needs_a_switch)
def failover(scene):
    assert scene.replicas == 3, "a failover needs three brokers"
    topic = scene.topic(PARTITIONS, {"min.insync.replicas": "2"})
    group, idempotent = scene.name(), "idempotence" not in scene.lacks
    writer = scene.closing(Writer(scene.client.producer(topic, idempotent=idempotent)))
    reader = scene.client.reader(topic, group)
    _await_progress(writer, reader)
    while (yield):
        _await_progress(writer, reader)
        with contextlib.suppress(ClientError):  # It may be between two coordinators.
            reader.commit()
    writer.close()

    for partition, acknowledged in enumerate(writer.acknowledged):
        stored = scene.contents(topic, partition)
        at_offset = {each["offset"]: each["value"] for each in stored}
        lost = sorted(set(acknowledged) - set(at_offset.values()))
        expect(lost, [], f"the lost records of partition {partition}")
        # A retry that is recognised as one may be answered without its offset.
        moved = [v for v, offset in acknowledged.items() if offset >= 0 and at_offset[offset] != v]
        expect(moved, [], "records that are not at their acknowledged offsets")
        if idempotent:
            kept = [value for value in values(stored) if value in acknowledged]
            expect(kept, list(acknowledged), "each record once and in order")
        _await_reading(reader, set(acknowledged))
        read = [each for each in reader.records if each["partition"] == partition]
        phantoms = [each for each in read if at_offset.get(each["offset"]) != each["value"]]
        expect(phantoms, [], "records that were read and are gone")
