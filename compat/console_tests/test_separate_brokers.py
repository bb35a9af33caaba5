"""One broker's console shows a cluster of separate processes whole."""

import contextlib

from harness.zookeeper import ZooKeeper
from support.console import ConsoleProcess


def test_the_whole_cluster_shows(tmp_path):
    with contextlib.ExitStack() as stack:
        zookeeper = ZooKeeper(tmp_path / "zookeeper")
        stack.callback(zookeeper.kill)
        zookeeper.start()
        member = ("--ephemeral", f"--override=zookeeper.connect={zookeeper.address}")
        other = stack.enter_context(ConsoleProcess(*member, "--override=node.id=2"))
        assert other.call("reset").status == 403  # --ephemeral alone does not turn the API on.
        console = stack.enter_context(
            ConsoleProcess(*member, "--override=node.id=1", "--http-control")
        )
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

        # The JSON API does what one process can, and refuses the rest with the cause.
        for reply, cause in [
            (console.call("reset"), "needs all brokers in one process"),
            (console.call("cut-off", brokers=[1]), "cannot be cut off from ZooKeeper"),
            (console.get("/api/topics/orders/records"), "broker 2, which runs in another process"),
        ]:
            assert (reply.status, cause in reply.text) == (400, True), reply.text
        assert console.call("brokers/1", action="stop").status == 200
        assert console.call("brokers/1", action="start").status == 200
        assert console.call("move-leader", topic="orders", to=2).json() == {"leader": 2}
        assert "tea-0" in console.get("/topics/orders/records").text
