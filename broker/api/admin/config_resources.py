"""The kinds of thing that have settings, and the right that each needs."""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ...metadata.image import ConfigKind
from ..caller import Caller

# Resource types that are not in the metadata. Klamm never has a CLIENT_METRICS resource.
BROKER_LOGGER, CLIENT_METRICS = 8, 16


def authorized_kind(
    caller: Caller, operation: Operation, resource_type: int, name: str
) -> ConfigKind:
    match resource_type:
        case ConfigKind.TOPIC:
            caller.check(operation, ResourceType.TOPIC, name)
        case ConfigKind.GROUP:
            caller.check(operation, ResourceType.GROUP, name)
        case ConfigKind.BROKER:
            caller.check_on_cluster(operation)
        case _:
            raise KafkaError(
                ErrorCode.INVALID_REQUEST, f"Unsupported resource type {resource_type}"
            )
    return ConfigKind(resource_type)
