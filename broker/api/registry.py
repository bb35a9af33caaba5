"""The table of handlers. ApiVersions advertises exactly those of Kafka's APIs that are in it."""

import re
from collections.abc import Callable, Coroutine
from importlib import import_module
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec

from ...protocol.api import FIRST_OWN_KEY, Api
from ...protocol.errors import KafkaError
from ..config.releases import KLAMM, Release
from ..pending import Pending
from .access import Needs
from .caller import Caller
from .families import FAMILIES

Req = TypeVar("Req", bound=msgspec.Struct)
Resp = TypeVar("Resp", bound=msgspec.Struct)


class Hangup(Exception):
    """Closes the caller's connection in place of a reply. The message says why."""

    def __init__(self, reason: str, refused_produce: object = None) -> None:
        super().__init__(reason)
        #: The response to a Produce with acks=0, which has errors and cannot be sent.
        self.refused_produce = refused_produce


#: What a handler returns: `Eventually` its response, or None for no reply. One that is not at hand
#: holds back the connection's later requests, except that a Produce may follow a pending Produce.
Answer: TypeAlias = Resp | Pending[Resp] | Coroutine[Any, Any, Resp | Pending[Resp] | None] | None


class Handler(msgspec.Struct, Generic[Req, Resp], frozen=True):
    api: Api[Req, Resp]
    needs: Needs
    answer: Callable[[Caller, Req], Answer[Resp]]
    refuse: Callable[[Caller, Req, KafkaError], Resp]


HANDLERS: dict[int, Handler[Any, Any]] = {}

_PEER = re.compile(r"broker-(\d+)")


def peer_of(caller: Caller) -> int | None:
    """The broker that the caller says it is, or None for a client. No right may rest on it."""
    match = _PEER.fullmatch(caller.client_id or "")
    return int(match[1]) if match else None


def handler_of(key: int) -> Handler[Any, Any] | None:
    if key not in HANDLERS and key in FAMILIES:
        import_module(f".{FAMILIES[key][0]}", __package__)
    return HANDLERS.get(key)


def served_versions(release: Release = KLAMM) -> dict[int, range]:
    """The versions of each of Kafka's APIs that has a handler, in order of key."""
    return {
        key: versions
        for key, (_, first, last) in sorted(FAMILIES.items())
        if key < FIRST_OWN_KEY and (versions := release.narrow(key, range(first, last + 1)))
    }


def handles(
    api: Api[Req, Resp],
    *,
    needs: Needs,
    refuse: Callable[[Caller, Req, KafkaError], Resp] | None = None,
) -> Callable[[Callable[[Caller, Req], Answer[Resp]]], Callable[[Caller, Req], Answer[Resp]]]:
    """Serve `api` with the decorated function.

    `refuse` makes the response for a `KafkaError` that it or `needs` raises, at once or later.
    The default fills in the response's own `error_code` and `error_message`.
    """

    def refuse_whole(caller: Caller, request: Req, error: KafkaError) -> Resp:
        fields = {"error_code": error.code, "error_message": error.message}
        known = {name: fields[name] for name in api.response.__struct_fields__ if name in fields}
        if not known:
            raise Hangup(f"{api.name} failed with {error.code.name}") from error
        return api.response(**known)

    def register(
        answer: Callable[[Caller, Req], Answer[Resp]],
    ) -> Callable[[Caller, Req], Answer[Resp]]:
        assert api.key not in HANDLERS, f"{api.name} has two handlers"
        row = answer.__module__.removeprefix(f"{__package__}."), api.versions[0], api.versions[-1]
        assert FAMILIES.get(api.key) == row, f"families.py needs the row {api.key}: {row}"
        HANDLERS[api.key] = Handler(api, needs, answer, refuse or refuse_whole)
        return answer

    return register
