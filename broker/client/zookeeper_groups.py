"""Groups that coordinate through ZooKeeper. Only a Klamm tells of them."""

from ...protocol.messages.list_groups import LIST_GROUPS, ListGroupsRequest
from ..cluster.zookeeper_groups import (
    ZOOKEEPER,
    ZOOKEEPER_GROUP,
    ZooKeeperGroupRequest,
    ZooKeeperGroupResponse,
)
from .client import ClusterClient, CommandError, check


async def states(client: ClusterClient) -> dict[str, str]:
    """By the group's name."""
    listed = await client.request(None, LIST_GROUPS, ListGroupsRequest(states_filter=[ZOOKEEPER]))
    check(listed)
    return {g.group_id: g.group_state for g in listed.groups if g.protocol_type == ZOOKEEPER}


async def describe(client: ClusterClient, name: str) -> ZooKeeperGroupResponse:
    response = await client.request(None, ZOOKEEPER_GROUP, ZooKeeperGroupRequest(group_id=name))
    check(response)
    return response


async def refuse_change(client: ClusterClient, name: str) -> None:
    """A change through a coordinator would not reach such a group."""
    if name in await client.retry(lambda: states(client)):
        raise CommandError(f"The group {name!r} keeps its offsets in ZooKeeper. Change them there.")
