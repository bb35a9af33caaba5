"""The console beside a broker whose disk or quotas are not as usual."""

import pytest
from support.console import ConsoleProcess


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
