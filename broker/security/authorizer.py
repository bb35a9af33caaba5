"""Decides by the ACLs in the image, as Kafka's StandardAuthorizer does."""

import logging
from collections.abc import Iterable, Iterator
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import TypeVar

from ...protocol.acl import WILDCARD, Operation, PatternType, Permission, ResourceType
from ..config import Settings
from ..metadata.image import Image
from ..metadata.security import Acl
from ..metadata.table import TableSet

_log = logging.getLogger(__name__)

Key = TypeVar("Key")

_EVERYONE = "User:*"
# An ALLOW of any of these allows the operation too. A DENY implies nothing.
_IMPLIED_BY = {
    Operation.DESCRIBE: (Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER),
    Operation.DESCRIBE_CONFIGS: (Operation.ALTER_CONFIGS,),
}
# Clients choose the names that are asked about, so the cache must not grow with them.
_MOST_CACHED = 100_000
_LONGEST_CACHED_NAME = 255


class AclAuthorizer:
    def __init__(self, settings: Settings, image: Image) -> None:
        self._super_users = {name.strip() for name in settings.super_users.split(";")}
        self._open_by_default = settings.allow_everyone_if_no_acl_found
        self._verdicts: dict[tuple[str, str, Operation, ResourceType, str | None], bool] = {}
        self._acls: TableSet[Acl] = TableSet()
        self._by_pattern: dict[tuple[ResourceType, PatternType, str], dict[Acl, None]] = {}
        self._by_principal: dict[tuple[ResourceType, str], dict[Acl, None]] = {}
        self._by_prefix_length: dict[int, dict[Acl, None]] = {}
        self._prefix_lengths: list[int] = []
        self.follow(image, image)

    def follow(self, old: Image, new: Image) -> None:
        if new.acls is self._acls:
            return
        for acl in new.acls.changed_since(self._acls):
            _toggle(self._by_pattern, (acl.resource_type, acl.pattern_type, acl.name), acl)
            _toggle(self._by_principal, (acl.resource_type, acl.principal), acl)
            if acl.pattern_type is PatternType.PREFIXED:
                _toggle(self._by_prefix_length, len(acl.name), acl)
        self._acls = new.acls
        self._prefix_lengths = sorted(self._by_prefix_length)
        self._verdicts.clear()

    def allows(
        self, principal: str, host: str, operation: Operation, kind: ResourceType, name: str | None
    ) -> bool:
        """With no name: whether there is any resource of that kind on which it is allowed."""
        verdict = self._verdicts.get((principal, host, operation, kind, name))
        if verdict is None:
            if principal in self._super_users:
                verdict = True
            elif name is None:
                verdict = self._allows_any(principal, host, operation, kind)
            else:
                verdict = self._decide(principal, host, operation, self._naming(kind, name))
            if not verdict:
                what = operation.name, kind.name, name
                _log.debug("%r at %s may not %s on %s %.300r", principal, host, *what)
            if len(self._verdicts) >= _MOST_CACHED:
                self._verdicts.clear()
            if len(name or "") <= _LONGEST_CACHED_NAME:
                self._verdicts[principal, host, operation, kind, name] = verdict
        return verdict

    def _naming(self, kind: ResourceType, name: str, *, as_prefix: bool = False) -> Iterator[Acl]:
        """The ACLs for a resource, or those for every resource that begins with `name`."""
        yield from self._by_pattern.get((kind, PatternType.LITERAL, WILDCARD), ())
        if not as_prefix:
            yield from self._by_pattern.get((kind, PatternType.LITERAL, name), ())
        for length in self._prefix_lengths:
            if length > len(name):
                break
            yield from self._by_pattern.get((kind, PatternType.PREFIXED, name[:length]), ())

    def _decide(self, principal: str, host: str, operation: Operation, acls: Iterable[Acl]) -> bool:
        named = allowed = False
        for acl in acls:
            named = True
            if _is_for(acl, principal, host):
                direct = acl.operation in (operation, Operation.ALL)
                if acl.permission is Permission.ALLOW:
                    allowed = allowed or direct or acl.operation in _IMPLIED_BY.get(operation, ())
                elif direct:
                    return False
        return allowed if named else self._open_by_default

    def _allows_any(
        self, principal: str, host: str, operation: Operation, kind: ResourceType
    ) -> bool:
        # Only a wildcard names the empty name, so it stands for those that no other ACL names.
        return self._decide(principal, host, operation, self._naming(kind, "")) or any(
            self._decide(
                principal,
                host,
                operation,
                self._naming(kind, acl.name, as_prefix=acl.pattern_type is PatternType.PREFIXED),
            )
            for named in (principal, _EVERYONE)
            for acl in self._by_principal.get((kind, named), ())
            if _is_for(acl, principal, host)
        )


def _toggle(index: dict[Key, dict[Acl, None]], key: Key, acl: Acl) -> None:
    """Add the ACL under `key`, or remove it if it is there."""
    acls = index.setdefault(key, {})
    if acl in acls:
        del acls[acl]
    else:
        acls[acl] = None
    if not acls:
        del index[key]


def _is_for(acl: Acl, principal: str, host: str) -> bool:
    return acl.principal in (principal, _EVERYONE) and (
        acl.host in (WILDCARD, host) or _is_within(host, acl.host)
    )


@lru_cache(4096)
def _is_within(host: str, network: str) -> bool:
    """An IPv6 address has many spellings, and an ACL may name a range."""
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False
