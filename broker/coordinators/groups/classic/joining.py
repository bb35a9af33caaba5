"""Reading a JoinGroup request, for a classic group or a consumer group that it comes to."""

import uuid

from .....protocol.errors import ErrorCode
from .....protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ..group import Context, Requester, host_of
from .roster import ClassicMember

# With its suffix, a member id must still fit a string of the protocol.
_ID_PREFIX_LENGTH = 4096


def offered_protocols(request: JoinGroupRequest) -> dict[str, bytes]:
    return {protocol.name: protocol.metadata for protocol in request.protocols}


def rebalance_timeout(request: JoinGroupRequest) -> int:
    """Version 0 has one timeout for both purposes."""
    timeout = request.rebalance_timeout_ms
    return request.session_timeout_ms if timeout < 0 else timeout


def needs_member_id(request: JoinGroupRequest, caller: Requester) -> bool:
    """KIP-394: a newcomer first learns its id, so that its retries do not add members."""
    return not request.member_id and request.group_instance_id is None and caller.version >= 4


def new_member_id(context: Context, request: JoinGroupRequest, caller: Requester) -> str:
    prefix = caller.client_id if request.group_instance_id is None else request.group_instance_id
    suffix = uuid.UUID(bytes=context.random.randbytes(16), version=4)
    return f"{prefix[:_ID_PREFIX_LENGTH]}-{suffix}"


def with_reason(cause: str, reason: str | None) -> str:
    """Add what a client said of its reason (KIP-800)."""
    return f"{cause}: {reason}" if reason else cause


def new_member(member_id: str, request: JoinGroupRequest, caller: Requester) -> ClassicMember:
    return ClassicMember(
        id=member_id,
        instance_id=request.group_instance_id,
        client_id=caller.client_id,
        client_host=host_of(caller),
        rebalance_timeout_ms=rebalance_timeout(request),
        session_timeout_ms=request.session_timeout_ms,
        protocols=offered_protocols(request),
    )


def join_refusal(code: ErrorCode, member_id: str) -> JoinGroupResponse:
    return JoinGroupResponse(error_code=code, member_id=member_id, protocol_name=None)
