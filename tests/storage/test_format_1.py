"""Data directories that the first release (78c04ec) wrote open whole.

`format_1.json` holds two of them, each file compressed with zlib and then written in base64. Never
write it anew with a later release. librdkafka did this to the broker, which was then stopped:

- wrote five records to `orders` in segments of 250 bytes, and deleted the first;
- committed one transaction in `payments`, and aborted another;
- committed offset 3 for the group `billing`.

The second run took three more orders, an open transaction and offset 6, and was killed.
"""

import base64
import json
import time
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from support.clients import read_committed
from support.process import ServeProcess, run_klamm

PATIENCE = 60
# The offsets were committed long ago.
KEEP = "--override=offsets.retention.minutes=2147483647"


def unpack(ending, directory):
    files = json.loads(Path(__file__).with_name("format_1.json").read_text())[ending]
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(zlib.decompress(base64.b64decode(text)))


@pytest.mark.parametrize(("ending", "orders", "committed"), [("stopped", 5, 3), ("killed", 8, 6)])
def test_it_opens_whole_and_becomes_version_2(tmp_path, ending, orders, committed):
    unpack(ending, tmp_path)
    identity = (tmp_path / "meta.properties").read_text()
    assert "klamm.format.version=1\n" in identity
    with ServeProcess("--data-dir", tmp_path, KEEP) as broker:
        client = {"bootstrap.servers": broker.bootstrap_servers}
        assert read_committed(broker, "orders", 1) == [[b"order %d" % n for n in range(1, orders)]]
        with closing(Consumer(client | {"group.id": "billing"})) as consumer:
            orders_0 = TopicPartition("orders", 0)
            assert consumer.get_watermark_offsets(orders_0, PATIENCE) == (1, orders)
            assert consumer.committed([orders_0], PATIENCE)[0].offset == committed
        with Producer(client | {"transactional.id": "till"}) as producer:
            producer.init_transactions(PATIENCE)
            producer.begin_transaction()
            producer.produce("payments", b"new")
            producer.commit_transaction(PATIENCE)
        deadline = time.monotonic() + PATIENCE  # The marker follows the commit's answer.
        while (payments := read_committed(broker, "payments", 1)) == [[b"paid"]]:
            assert time.monotonic() < deadline
        assert payments == [[b"paid", b"new"]]
        assert "ERROR" not in broker.log() and "WARN" not in broker.log()
    # The first release refuses every version but 1.
    upgraded = identity.replace("klamm.format.version=1", "klamm.format.version=2")
    assert (tmp_path / "meta.properties").read_text() == upgraded
    assert run_klamm("log", "check", tmp_path).returncode == 0
