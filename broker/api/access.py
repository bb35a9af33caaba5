"""The rights that a handler can require of its caller, checked before it runs."""

from typing import Any, Protocol

import msgspec

from ...protocol.acl import Operation, ResourceType
from .caller import Caller


class Needs(Protocol):
    def check(self, caller: Caller, request: Any) -> None:
        """Raise the `KafkaError` that denies the whole request."""


class OnCluster(msgspec.Struct, frozen=True):
    operation: Operation

    def check(self, caller: Caller, request: object) -> None:
        caller.check_on_cluster(self.operation)


class OnGroup(msgspec.Struct, frozen=True):
    """A right on the request's `group_id`."""

    operation: Operation

    def check(self, caller: Caller, request: Any) -> None:
        caller.check(self.operation, ResourceType.GROUP, request.group_id)


class OnTransaction(msgspec.Struct, frozen=True):
    """A right on the request's `transactional_id`."""

    operation: Operation

    def check(self, caller: Caller, request: Any) -> None:
        caller.check(self.operation, ResourceType.TRANSACTIONAL_ID, request.transactional_id)


class Unchecked(msgspec.Struct, frozen=True):
    reason: str

    def check(self, caller: Caller, request: object) -> None:
        pass


ANYONE = Unchecked("the reply is the same for everyone")
PER_ITEM = Unchecked("the handler checks each item, before it reveals whether the item exists")
