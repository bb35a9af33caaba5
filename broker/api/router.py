"""Finds what decodes, answers and encodes a request, by its API key and version."""

from collections.abc import Callable
from typing import Any

import msgspec

from ...protocol.api import Api
from ...protocol.errors import KafkaError
from ...protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from ...protocol.types import Payload
from .access import Unchecked
from .call import Call
from .registry import Answer, Handler, Hangup, handler_of, served_versions
from .versions import refuse_newer_version

Encoder = Callable[[int, Any], list[bytes | Payload]]


class Route(msgspec.Struct, frozen=True):
    decode: Callable[[memoryview, int], Any]
    answer: Callable[[Call, Any], Answer[Any]]
    refuse: Callable[[Call, Any, KafkaError], Any]
    encode: Encoder


Wrapper = Callable[[Api[Any, Any], Route], Route]


class Router(dict[tuple[int, int], Route]):
    """Routes by `(key, version)`, each made on first use. One not served raises `Hangup`."""

    _wrap: Wrapper | None = None

    def wrap_routes(self, wrap: Wrapper | None) -> None:
        """From the next request on, use what `wrap` makes of each route."""
        self._wrap = wrap
        self.clear()

    def __missing__(self, wanted: tuple[int, int]) -> Route:
        key, version = wanted
        handler = handler_of(key)
        if handler is None:
            raise Hangup(f"API key {key} is not served")
        api = handler.api
        if version in api.versions:
            route = Route(
                api.request_decoder(version),
                _guarded(handler),
                handler.refuse,
                api.response_encoder(version),
            )
            self[wanted] = self._wrap(api, route) if self._wrap else route
            return self[wanted]
        if api is API_VERSIONS:
            # The client cannot know our versions yet: tell it in the layout that all can read.
            return Route(
                lambda frame, position: ApiVersionsRequest(),
                refuse_newer_version,
                handler.refuse,
                api.response_encoder(0),
            )
        raise Hangup(f"version {version} of {api.name} is not served")


def served_apis() -> list[str]:
    return [handler.api.name for key in served_versions() if (handler := handler_of(key))]


def _guarded(handler: Handler[Any, Any]) -> Callable[[Call, Any], Answer[Any]]:
    if isinstance(handler.needs, Unchecked):
        return handler.answer

    def answer(call: Call, request: Any) -> Answer[Any]:
        handler.needs.check(call, request)
        return handler.answer(call, request)

    return answer
