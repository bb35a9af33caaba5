"""Finds what decodes, answers and encodes a request, by its API key and version."""

from collections.abc import Callable
from typing import Any

import msgspec

from ...protocol.errors import KafkaError
from ...protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from ...protocol.types import Payload
from . import families  # noqa: F401
from .access import Unchecked
from .call import Call
from .registry import Answer, Handler, Hangup, handler_of
from .versions import refuse_newer_version

Encoder = Callable[[int, Any], list[bytes | Payload]]


class Route(msgspec.Struct, frozen=True):
    decode: Callable[[memoryview, int], Any]
    answer: Callable[[Call, Any], Answer[Any]]
    refuse: Callable[[Call, Any, KafkaError], Any]
    encode: Encoder


class Router(dict[tuple[int, int], Route]):
    """Routes by `(key, version)`, each made on first use. One not served raises `Hangup`."""

    def __missing__(self, wanted: tuple[int, int]) -> Route:
        key, version = wanted
        handler = handler_of(key)
        if handler is None:
            raise Hangup(f"API key {key} is not served")
        api = handler.api
        if version in api.versions:
            route = self[wanted] = Route(
                api.request_decoder(version),
                _guarded(handler),
                handler.refuse,
                api.response_encoder(version),
            )
            return route
        if api is API_VERSIONS:
            # The client cannot know our versions yet: tell it in the layout that all can read.
            return Route(
                lambda frame, position: ApiVersionsRequest(),
                refuse_newer_version,
                handler.refuse,
                api.response_encoder(0),
            )
        raise Hangup(f"version {version} of {api.name} is not served")


def _guarded(handler: Handler[Any, Any]) -> Callable[[Call, Any], Answer[Any]]:
    if isinstance(handler.needs, Unchecked):
        return handler.answer

    def answer(call: Call, request: Any) -> Answer[Any]:
        handler.needs.check(call, request)
        return handler.answer(call, request)

    return answer
