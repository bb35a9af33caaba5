"""A streams group as the console, the command line and a test's helpers show it."""

import json

import trio
from klamm.broker.client.client import ClusterClient
from klamm.protocol.messages.streams_group_heartbeat import STREAMS_GROUP_HEARTBEAT
from support.process import run_klamm
from support.streams_requests import Thread, subtopology


def test_it_is_shown_rebalanced_and_reset(console):
    server = console.bootstrap_servers
    host, port = server.split(",")[0].split(":")

    async def send(request):
        with ClusterClient([(host, int(port))], None, 60) as client:
            node = await client.retry(lambda: client.coordinator("app"))
            return await client.request(node, STREAMS_GROUP_HEARTBEAT, request)

    console.submit("/topics", name="wide", partitions=2)
    console.submit("/topics", name="narrow", partitions=1)
    part = subtopology("0", "wide", "narrow", logs=["app-changelog"])
    member = Thread(lambda request: trio.run(send, request), "app", "one", part)
    assert not member.heartbeat().error_code
    console.wait_for("/group?id=app", "app NotReady streams")
    member.heartbeat()
    console.wait_for("/group?id=app", "app Stable streams")
    shown = json.loads(run_klamm("groups", "describe", "app", "--json", "-b", server).stdout)
    assert shown["members"][0]["partitions"] == {"wide": [0, 1], "narrow": [0]}
    listed = run_klamm("script", "kafka-consumer-groups", "--bootstrap-server", server, "--list")
    assert listed.returncode == 0 and "app" not in listed.stdout

    assert console.call("rebalance", group="app").status == 200
    assert member.heartbeat().active_tasks == []
    assert console.call("reset").status == 200
    assert member.heartbeat().error_code
