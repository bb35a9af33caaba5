"""One broker's console shows a cluster of separate processes whole."""

import contextlib

from harness.zookeeper import ZooKeeper
from support.console import ConsoleProcess
from support.process import ServeProcess


def test_the_whole_cluster_shows(tmp_path):
    with contextlib.ExitStack() as stack:
        zookeeper = ZooKeeper(tmp_path / "zookeeper")
        stack.callback(zookeeper.kill)
        zookeeper.start()
        member = ("--ephemeral", f"--override=zookeeper.connect={zookeeper.address}")
        stack.enter_context(ServeProcess(*member, "--override=node.id=2"))
        console = stack.enter_context(ConsoleProcess(*member, "--override=node.id=1"))
        assert console.submit("/topics", name="orders", partitions=2, replicas=1).status == 303
        for partition in (0, 1):
            console.submit("/topics/orders/records", partition=partition, value=f"tea-{partition}")
        records = console.get("/topics/orders/records").text
        assert "tea-0" in records and "tea-1" in records
        assert "orders 2 1 2" in console.get("/").text
        for group in ("a", "b"):  # One for each coordinator.
            console.submit(f"/group/reset?id={group}", topic="orders", confirmed="0-0_1-0")
            assert f"{group} Empty orders 0 2" in console.get("/").text
        assert "Known to broker 1 only" in console.get("/clients").text
        assert console.call("reset").status == 403
