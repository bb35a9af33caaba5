"""Groups that coordinate through ZooKeeper, as `klamm groups` and the console find them."""

from types import SimpleNamespace

import pytest
from klamm.broker.client import groups
from klamm.broker.client.client import CommandError
from klamm.broker.client.in_process import InProcessClient
from klamm.broker.cluster.zookeeper.consumers import Consumers
from klamm.broker.cluster.zookeeper.session import Create
from support.simulated import simulated


@simulated(zookeeper=True)
async def test_members_and_lag_come_from_the_znodes_whatever_else_is_there(cluster):
    await cluster.create_topic("t", partitions=2)
    await cluster.produce("t", b"a", b"b", b"c")
    services = cluster.brokers[1].services
    session = services.cluster.store.session
    await Consumers(session).commit("old", "t", 0, 1)
    await Consumers(session).commit("old", "deleted", 0, 1)
    for path, data in {
        "ids": b"",
        "ids/old_host-1": b'{"version":1,"subscription":{"t":1},"pattern":"static"}',
        "ids/odd": b"\xff",
        "owners": b"",
        "owners/t": b"",
        "owners/t/0": b"old_host-1-0",
        "owners/t/note": b"",
    }.items():
        assert await session.commit(Create(f"/consumers/old/{path}", data))
    view = SimpleNamespace(any_broker=lambda: services, running=lambda: [services])
    client = InProcessClient(view)

    assert await groups.list_groups(client) == []
    found = await groups.describe_group(client, "old")
    assert (found.type, found.state) == ("zookeeper", "Active")
    assert [(each.member_id, each.partitions, each.subscribed) for each in found.members] == [
        ("odd", {}, []),
        ("old_host-1", {"t": [0]}, ["t"]),
    ]
    assert {each.topic for each in found.offsets} == {"t"}
    assert (found.offsets[0].committed_offset, found.offsets[0].lag) == (1, 2)
    with pytest.raises(CommandError, match="in ZooKeeper"):
        await groups.delete_group(client, "old")
