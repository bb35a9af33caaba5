"""Reading a ConsumerGroupHeartbeat request."""

from msgspec.structs import replace

from .....protocol.errors import ErrorCode, KafkaError
from .....protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from ....config import Settings
from ..assigned.group import JOIN_EPOCH, LEAVE_EPOCH, check_subscription
from ..group import Requester, host_of
from .patterns import topic_pattern
from .records import Profile

# A static member that leaves with this epoch means to return, and keeps its partitions.
PAUSE_EPOCH = -2


def check_heartbeat(
    request: ConsumerGroupHeartbeatRequest, version: int, settings: Settings
) -> None:
    """Refuse a request that is wrong whatever the state of its group."""
    epoch, joining = request.member_epoch, request.member_epoch == JOIN_EPOCH
    needs_id = version >= 1 or epoch > 0 or epoch == LEAVE_EPOCH
    faults = {
        "MemberId can't be empty.": needs_id and not request.member_id.strip(),
        "GroupId can't be empty.": not request.group_id.strip(),
        "InstanceId can't be empty.": is_blank(request.instance_id),
        "RackId can't be empty.": is_blank(request.rack_id),
        "RebalanceTimeoutMs must be provided in first request.": (
            joining and request.rebalance_timeout_ms == -1
        ),
        "TopicPartitions must be empty when (re-)joining.": (
            joining and request.topic_partitions != []
        ),
        "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining.": (
            joining and not has_subscription(request)
        ),
        "InstanceId can't be null.": epoch == PAUSE_EPOCH and request.instance_id is None,
        "MemberEpoch is invalid.": epoch < PAUSE_EPOCH,
    }
    for message, found in faults.items():
        if found:
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
    check_subscription(request.subscribed_topic_names)
    offered = settings.group_consumer_assignors
    if request.server_assignor is not None and request.server_assignor not in offered:
        raise KafkaError(
            ErrorCode.UNSUPPORTED_ASSIGNOR,
            f"ServerAssignor {request.server_assignor[:200]} is not supported."
            f" Supported assignors: {', '.join(offered)}.",
        )
    if joining:  # Before its group is made. Any other member is looked up first.
        check_pattern(request)


def check_pattern(request: ConsumerGroupHeartbeatRequest) -> None:
    if request.subscribed_topic_regex:
        topic_pattern(request.subscribed_topic_regex)


def is_blank(text: str | None) -> bool:
    return text is not None and not text.strip()


def has_subscription(request: ConsumerGroupHeartbeatRequest) -> bool:
    return request.subscribed_topic_names is not None or request.subscribed_topic_regex is not None


def updated_profile(
    profile: Profile, request: ConsumerGroupHeartbeatRequest, caller: Requester
) -> Profile:
    """A heartbeat leaves out what has not changed."""
    names, timeout = request.subscribed_topic_names, request.rebalance_timeout_ms
    stated = {
        "instance_id": request.instance_id,
        "rack_id": request.rack_id,
        "subscribed_topic_names": None if names is None else sorted(set(names)),
        "subscribed_topic_regex": request.subscribed_topic_regex,
        "rebalance_timeout_ms": None if timeout == -1 else timeout,
        "server_assignor": request.server_assignor,
    }
    changes = {name: value for name, value in stated.items() if value is not None}
    return replace(
        profile, client_id=caller.client_id, client_host=host_of(caller), classic=None, **changes
    )
