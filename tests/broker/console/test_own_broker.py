"""The console beside a broker whose disk, quotas or libraries are not as usual."""

from http.client import IncompleteRead
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from klamm import LocalCluster
from klamm.broker.console.records import showing
from support.console import ConsoleProcess
from support.process import clean_environment


def test_a_damaged_segment_does_not_end_the_broker(tmp_path):
    arguments = "--data-dir", tmp_path, "--topic=orders", "--topic=audit"
    with ConsoleProcess(*arguments) as console:
        for topic in ("orders", "audit"):
            console.produce(topic, [b"x" * 100] * 10)
        assert console.stop() == 0
    (segment,) = (tmp_path / "orders-0").glob("*.log")
    segment.write_bytes(segment.read_bytes()[:50])
    with ConsoleProcess(*arguments) as console:
        assert console.get("/topics/orders/records").status != 500
        assert console.get("/").status == 200
        console.produce("audit", [b"y"])
        assert 'klamm_records_in_total{topic="audit"} 1.0' in console.get("/metrics").body
        assert console.stop() == 0
        assert "Traceback" not in console.log()


@pytest.mark.parametrize(
    ("quota", "path", "forms"),
    [
        ("producer_byte_rate", "/topics/orders/records", [{"value": "x" * 10_000}] * 2),
        ("controller_mutation_rate", "/topics", [{"name": n, "partitions": 200} for n in "ab"]),
    ],
)
def test_what_a_visitor_writes_counts_against_a_quota(quota, path, forms):
    with (
        ConsoleProcess("--ephemeral", "--topic=orders") as console,
        console.quota(quota, 1, user="ANONYMOUS"),
    ):
        assert [console.submit(path, **form).status for form in forms] == [303, 429]


def test_what_a_visitor_reads_counts_against_a_quota():
    with ConsoleProcess("--ephemeral", "--topic=orders") as console:
        console.produce("orders", [b"x" * 10_000])
        with console.quota("consumer_byte_rate", 1, user="ANONYMOUS"):
            assert "10,000 B" in console.get("/topics/orders/records").text
            for path in ("records", "records?part=tail", "records.jsonl", "records/0-0.value"):
                reply = console.get(f"/topics/orders/{path}")
                assert (reply.status, "consumer_byte_rate is used up" in reply.text) == (429, True)
            assert console.get("/topics/orders").status == 200


def test_a_download_does_not_run_on_into_a_recreated_topic():
    with ConsoleProcess("--ephemeral", "--topic=orders") as console:
        console.produce("orders", [b"old" * 400] * 2000)
        # The download waits for the quota after its first records.
        with console.quota("consumer_byte_rate", 1, user="ANONYMOUS"):
            reply = urlopen(f"{console.url}/topics/orders/records.jsonl", timeout=60)
            assert b"oldold" in reply.readline()
            assert console.submit("/topics/orders/delete", confirm="orders").status == 303
            assert console.submit("/topics", name="orders", partitions=1).status == 303
            console.produce("orders", [b"new" * 400] * 2000)
        with reply, pytest.raises(IncompleteRead) as cut:
            reply.read()
        assert b"newnew" not in cut.value.partial
        assert "a new one has its name" in console.log()


def test_a_page_that_fails_while_it_is_sent_has_no_end(monkeypatch):
    def content(data, indent=0):
        if data == b"last":
            raise OSError("It cannot be shown.")
        return data.decode()

    monkeypatch.setattr(showing, "content", content)
    with LocalCluster(topics={"orders": 1}) as cluster:
        cluster.produce("orders", "last", *["x" * 16_000] * 30)
        reply = urlopen(f"{cluster.console_url}/topics/orders/records", timeout=60)
        with reply, pytest.raises(IncompleteRead) as cut:
            reply.read()
    assert b'class="record ' in cut.value.partial
    assert b'id="ending"' not in cut.value.partial


def test_a_console_that_cannot_be_loaded_says_so_until_it_can(tmp_path):
    (broken := tmp_path / "hypercorn.py").write_text("raise ImportError('half installed')")
    environment = clean_environment() | {"PYTHONPATH": str(tmp_path)}
    with ConsoleProcess("--ephemeral", env=environment, health=503) as console:
        for reply in (console.get("/"), console.submit("/topics", name="x" * 100_000)):
            assert (reply.status, "The console cannot be loaded" in reply.text) == (503, True)
        console.produce("orders", "a")
        assert console.log().count("ImportError: half installed") == 1
        broken.unlink()
        assert "orders" in console.get("/").text


def test_ports_that_are_first_asked_while_every_broker_is_stopped_answer():
    with LocalCluster() as cluster:
        urls = f"{cluster.console_url}/healthz", f"{cluster.schema_registry_url}/subjects"
        cluster.faults.stop_broker(1)
        for url in urls:
            with pytest.raises(HTTPError, match="503") as refusal:
                urlopen(url, timeout=60)
            refusal.value.close()
        cluster.faults.start_broker(1)
        for url in urls:
            urlopen(url, timeout=60).close()
