"""Kafka 2.6's stock settings, with the ZooKeeper that they expect."""

import re
import sys
from contextlib import closing
from pathlib import Path

from harness.processes import Process, run
from harness.zookeeper import ZooKeeper

STOCK = Path(__file__).parents[2] / "tests" / "broker" / "config" / "stock" / "kafka-2.6.properties"
KLAMM = (sys.executable, "-m", "klamm")


def test_the_stock_file_joins_zookeeper_as_broker_0(tmp_path):
    with closing(ZooKeeper(tmp_path / "zookeeper")) as zookeeper:
        zookeeper.start()
        file = tmp_path / "server.properties"
        file.write_text(STOCK.read_text().replace("localhost:2181", zookeeper.address))
        serve = (*KLAMM, "serve", file, "--port", 0, "--data-dir", tmp_path / "data")
        with Process(*serve) as broker:
            broker.wait_for_output("Klamm is ready on ")
            address = re.search(r"ready on (\S+)", broker.output())[1]
            run("kcat", "-P", "-b", address, "-t", "orders", input="first\n")
            shown = run("kcat", "-C", "-b", address, "-t", "orders", "-c", 1).stdout
            assert shown == "first\n"
            assert f"broker 0 at {address}" in run("kcat", "-L", "-b", address).stdout
            assert broker.stop() == 0
