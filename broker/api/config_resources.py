"""The kinds of thing that have settings, and the right that each needs."""

from ...protocol.acl import Operation, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ..metadata.image import ConfigKind
from .call import Call

# Resource types that are not in the metadata. Of the second we have none.
BROKER_LOGGER, CLIENT_METRICS = 8, 16


def authorized_kind(call: Call, operation: Operation, resource_type: int, name: str) -> ConfigKind:
    match resource_type:
        case ConfigKind.TOPIC:
            call.check(operation, ResourceType.TOPIC, name)
        case ConfigKind.GROUP:
            call.check(operation, ResourceType.GROUP, name)
        case ConfigKind.BROKER:
            call.check_on_cluster(operation)
        case _:
            raise KafkaError(
                ErrorCode.INVALID_REQUEST, f"Unsupported resource type {resource_type}"
            )
    return ConfigKind(resource_type)
