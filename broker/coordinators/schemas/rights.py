"""ACLs for subjects: `orders-key` and `orders-value` have the topic's, all others the cluster's."""

from collections.abc import Callable

from msgspec import Struct

from ....protocol.acl import CLUSTER_NAME, Operation, ResourceType
from .calls import CallingUser
from .errors import Code, RegistryError
from .records import Version
from .subjects import topic_of

#: Of a principal, a host, an operation and a resource.
Allows = Callable[[str, str, Operation, ResourceType, str], bool]


class Rights(Struct, frozen=True):
    user: CallingUser | None
    allows: Allows | None

    def has(self, operation: Operation, scope: str) -> bool:
        if self.user is None or self.allows is None:
            return True
        return self.allows(self.user.principal, self.user.host, *_needed(operation, scope))

    def check(self, operation: Operation, scope: str) -> None:
        if not self.has(operation, scope):
            needed, kind, name = _needed(operation, scope)
            where = f"the topic {name!r}" if kind is ResourceType.TOPIC else "the cluster"
            raise RegistryError(Code.FORBIDDEN, f"This needs the right {needed.name} on {where}.")

    def sees(self, subject: str) -> bool:
        return self.has(Operation.DESCRIBE, subject)

    def sees_version(self, version: Version) -> bool:
        return any(map(self.sees, version.kept_from or (version.subject,)))


def _needed(operation: Operation, scope: str) -> tuple[Operation, ResourceType, str]:
    if topic := topic_of(scope):
        return operation, ResourceType.TOPIC, topic
    on_cluster = operation if operation is Operation.DESCRIBE else Operation.ALTER
    return on_cluster, ResourceType.CLUSTER, CLUSTER_NAME
