"""What members of groups send: the classic protocol, and the heartbeat of KIP-848."""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.consumer_group_heartbeat import (
    CONSUMER_GROUP_HEARTBEAT,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from ....protocol.messages.heartbeat import HEARTBEAT, HeartbeatRequest, HeartbeatResponse
from ....protocol.messages.join_group import JOIN_GROUP, JoinGroupRequest, JoinGroupResponse
from ....protocol.messages.leave_group import (
    LEAVE_GROUP,
    LeaveGroupRequest,
    LeaveGroupResponse,
    MemberIdentity,
    MemberResponse,
)
from ....protocol.messages.sync_group import SYNC_GROUP, SyncGroupRequest, SyncGroupResponse
from ...coordinators.groups.classic.joining import join_refusal
from ...coordinators.groups.consumer.heartbeat import check_heartbeat
from ...coordinators.groups.group import named
from ...coordinators.groups.state import Groups
from ...pending import then
from ..access import OnGroup
from ..caller import Caller
from ..registry import Answer, handles


@handles(
    JOIN_GROUP,
    needs=OnGroup(Operation.READ),
    refuse=lambda caller, request, error: join_refusal(error.code, request.member_id),
)
async def join_group(caller: Caller, request: JoinGroupRequest) -> JoinGroupResponse:
    group_id, settings = named(request.group_id), caller.broker.settings
    least, most = settings.group_min_session_timeout_ms, settings.group_max_session_timeout_ms
    if not least <= request.session_timeout_ms <= most:
        raise KafkaError(ErrorCode.INVALID_SESSION_TIMEOUT)
    caller.group_id = group_id
    return await caller.broker.groups.ask(group_id, Groups.join, request, caller)


@handles(SYNC_GROUP, needs=OnGroup(Operation.READ))
async def sync_group(caller: Caller, request: SyncGroupRequest) -> SyncGroupResponse:
    if caller.version >= 5 and None in (request.protocol_type, request.protocol_name):  # KIP-559
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    return await caller.broker.groups.ask(named(request.group_id), Groups.sync, request)


def _refuse_heartbeat(
    caller: Caller, request: HeartbeatRequest, error: KafkaError
) -> HeartbeatResponse:
    # Clients treat COORDINATOR_LOAD_IN_PROGRESS as fatal in a heartbeat. Answering with no error is
    # safe, since sessions start afresh after the load.
    loading = error.code is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    return HeartbeatResponse(error_code=ErrorCode.NONE if loading else error.code)


@handles(HEARTBEAT, needs=OnGroup(Operation.READ), refuse=_refuse_heartbeat)
def heartbeat(caller: Caller, request: HeartbeatRequest) -> Answer[HeartbeatResponse]:
    caller.group_id = request.group_id
    result = caller.broker.groups.submit(named(request.group_id), Groups.classic_heartbeat, request)
    return then(result, lambda code: HeartbeatResponse(error_code=code))


@handles(LEAVE_GROUP, needs=OnGroup(Operation.READ))
async def leave_group(caller: Caller, request: LeaveGroupRequest) -> LeaveGroupResponse:
    group_id = named(request.group_id)
    batched = caller.version >= 3
    leavers = request.members if batched else [MemberIdentity(member_id=request.member_id)]
    codes = await caller.broker.groups.ask(group_id, Groups.leave, group_id, leavers)
    if not batched:
        return LeaveGroupResponse(error_code=codes[0])
    return LeaveGroupResponse(
        members=[
            MemberResponse(
                member_id=each.member_id, group_instance_id=each.group_instance_id, error_code=code
            )
            for each, code in zip(leavers, codes, strict=True)
        ]
    )


@handles(CONSUMER_GROUP_HEARTBEAT, needs=OnGroup(Operation.READ))
async def consumer_group_heartbeat(
    caller: Caller, request: ConsumerGroupHeartbeatRequest
) -> ConsumerGroupHeartbeatResponse:
    def may_describe(topic: str) -> bool:
        return caller.may(Operation.DESCRIBE, ResourceType.TOPIC, topic)

    for topic in request.subscribed_topic_names or ():
        caller.check(Operation.DESCRIBE, ResourceType.TOPIC, topic)
    check_heartbeat(request, caller.version, caller.broker.settings)
    caller.group_id = request.group_id
    return await caller.broker.groups.ask(
        request.group_id, Groups.consumer_heartbeat, request, caller, may_describe
    )
