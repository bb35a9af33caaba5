"""The console beside a broker whose disk or quotas are not as usual."""

import pytest
import trio
from klamm.broker.client.client import ClusterClient
from klamm.protocol.messages import alter_client_quotas as alter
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
    async def limit(port):
        entry = alter.EntryData(
            entity=[alter.EntityData(entity_type="user", entity_name="ANONYMOUS")],
            ops=[alter.OpData(key=quota, value=1, remove=False)],
        )
        with ClusterClient([("127.0.0.1", port)], None, 60) as client:
            request = alter.AlterClientQuotasRequest(entries=[entry])
            await client.request(None, alter.ALTER_CLIENT_QUOTAS, request)

    with ConsoleProcess("--ephemeral", "--topic=orders") as console:
        trio.run(limit, console.port)
        assert [console.submit(path, **form).status for form in forms] == [303, 429]
