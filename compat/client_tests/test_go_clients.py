"""What Go's clients make of a broker before they have read anything."""

import contextlib
import re
from pathlib import Path

import pytest
from harness.names import unique
from harness.processes import run
from harness.requests import Topic, batch
from harness.waiting import wait_until
from matrix.clients import CLIENTS
from matrix.driver import Driver
from matrix.installing import DRIVERS, go_program

BY_LIBRARY = {client.library: client for client in CLIENTS}
STARTS = 50


@pytest.mark.only("klamm")
def test_franz_go_guesses_a_recent_release(broker):
    module = f"github.com/twmb/franz-go@v{BY_LIBRARY['franz-go'].version}"
    source = Path(__file__).with_name("go") / "guess"
    guess = run(*go_program(DRIVERS / "go" / "serving", source, (module,)), broker.bootstrap).stdout
    release = re.fullmatch(r"(?:at least )?v(\d+)\.(\d+)\n", guess)
    assert release and tuple(map(int, release.groups())) >= (3, 9), guess


@pytest.mark.only("klamm")  # Kafka strands such a reader too, unless it delays the first rebalance.
def test_a_kafka_go_reader_that_starts_before_its_topic_gets_its_records(broker, wire, tmp_path):
    client = BY_LIBRARY["kafka-go"]
    options = {"bootstrap": broker.bootstrap, "fetch_bytes": 1 << 20, "heartbeat_ms": 3000}
    with contextlib.closing(Driver(client.install(client.version), tmp_path / "log")) as driver:
        readers = []
        for name in (unique("early") for _ in range(STARTS)):
            readers.append(driver.open("consumer", topic=name, group=name, **options))
            Topic.find(wire, name).append(batch(b"first"))
        for reader in readers:
            assert [each["value"] for each in wait_until(reader.poll, "a record")] == ["first"]
