"""ACLs, SCRAM credentials and quotas, as the image holds them."""

from ...protocol.acl import Operation, PatternType, Permission, ResourceType
from .stored import Stored

#: Whom a quota is for: pairs of an entity type and a name, sorted. None names the default.
QuotaEntity = tuple[tuple[str, str | None], ...]


class Acl(Stored, frozen=True, array_like=True, gc=False):
    resource_type: ResourceType
    name: str
    pattern_type: PatternType
    principal: str
    host: str
    operation: Operation
    permission: Permission


class ScramCredential(Stored, frozen=True, array_like=True):
    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes

    def __repr__(self) -> str:
        return "ScramCredential(hidden)"
