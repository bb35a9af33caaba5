"""The membership of share groups."""

import trio

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import KafkaError
from ....protocol.messages.share_group_describe import (
    SHARE_GROUP_DESCRIBE,
    DescribedGroup,
    ShareGroupDescribeRequest,
    ShareGroupDescribeResponse,
)
from ....protocol.messages.share_group_heartbeat import (
    SHARE_GROUP_HEARTBEAT,
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
)
from ...coordinators.groups.describe import describe_share
from ...coordinators.groups.group import named
from ...coordinators.groups.share import commands
from ...metadata.features import SHARE_VERSION
from ..access import PER_ITEM, OnGroup
from ..caller import Caller
from ..groups.admin import check_assigned_topics
from ..registry import handles
from ..repeats import Repeats

# A member's other partitions should not wait long for one whose share coordinator is away.
_PREPARATION_WAIT_S = 1.0


@handles(SHARE_GROUP_HEARTBEAT, needs=OnGroup(Operation.READ))
async def share_group_heartbeat(
    caller: Caller, request: ShareGroupHeartbeatRequest
) -> ShareGroupHeartbeatResponse:
    for topic in request.subscribed_topic_names or ():
        caller.check(Operation.DESCRIBE, ResourceType.TOPIC, topic)
    commands.check_heartbeat(request)
    group_id = caller.group_id = request.group_id
    response, unready = await caller.broker.groups.ask(
        group_id, commands.heartbeat, request, caller
    )
    if unready:
        with trio.move_on_after(_PREPARATION_WAIT_S):
            await caller.broker.shares().prepare(group_id, unready)
    return response


@handles(SHARE_GROUP_DESCRIBE, needs=PER_ITEM)
async def share_group_describe(
    caller: Caller, request: ShareGroupDescribeRequest
) -> ShareGroupDescribeResponse:
    groups = []
    for group_id in filter(Repeats().is_answered, request.group_ids):
        try:
            caller.check_feature(SHARE_VERSION)
            caller.check(Operation.DESCRIBE, ResourceType.GROUP, group_id)
            group = await caller.broker.groups.ask(named(group_id), describe_share, group_id)
            check_assigned_topics(caller, (member.assignment for member in group.members))
        except KafkaError as error:
            group = DescribedGroup(
                group_id=group_id, error_code=error.code, error_message=error.message
            )
        if request.include_authorized_operations and not group.error_code:
            group.authorized_operations = caller.authorized_operations(ResourceType.GROUP, group_id)
        groups.append(group)
    return ShareGroupDescribeResponse(groups=groups)
