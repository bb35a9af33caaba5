"""Finds what decodes, answers and encodes a request, by its API key and version."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from ...protocol.api import Api
from ...protocol.errors import KafkaError
from ...protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from ...protocol.types import Payload
from ..config.releases import KLAMM, Release
from ..metadata.features import GROUP_VERSION, SHARE_VERSION, STREAMS_VERSION
from ..pending import follow, may_refuse_later
from .access import Unchecked
from .caller import Caller
from .registry import Answer, Handler, Hangup, handler_of, peer_of, served_versions
from .versions import refuse_newer_version

# The APIs that are refused as a whole while a feature is off. Others refuse each of their items.
_FEATURE_OF = {68: GROUP_VERSION, 88: STREAMS_VERSION} | dict.fromkeys(
    (76, 78, 79, 91, 92), SHARE_VERSION
)

Encoder = Callable[[int, Any], list[bytes | Payload]]


class Route(msgspec.Struct, frozen=True):
    decode: Callable[[memoryview, int], Any]
    #: A refusal has already become a response here.
    answer: Callable[[Caller, Any], Answer[Any]]
    refuse: Callable[[Caller, Any, KafkaError], Any]
    encode: Encoder


Wrapper = Callable[[Api[Any, Any], Route], Route]


class Router(dict[tuple[int, int], Route]):
    """Routes by `(key, version)`, each made on first use. One not served raises `Hangup`."""

    def __init__(self, release: Release = KLAMM) -> None:
        self._release = release
        self._wrap: Wrapper | None = None
        self._observe: Wrapper | None = None
        #: Told why a connection is closed in place of a reply.
        self.on_hangup: list[Callable[[Caller, Exception], None]] = []

    def wrap_routes(self, wrap: Wrapper | None) -> None:
        """From the next request on, use what `wrap` makes of each route."""
        self._wrap = wrap
        self.clear()

    def observe_routes(self, observe: Wrapper) -> None:
        """Like `wrap_routes`, but outside that wrapper, so that it sees what clients see."""
        self._observe = observe
        self.clear()

    def __missing__(self, wanted: tuple[int, int]) -> Route:
        key, version = wanted
        handler = handler_of(key)
        if handler is None:
            raise Hangup(f"API key {key} is not served")
        api = handler.api
        released = version in self._release.narrow(key, api.versions)
        if released or (version in api.versions and api is not API_VERSIONS):
            route = Route(
                api.request_decoder(version),
                self._answerer(handler),
                handler.refuse,
                self._encoder(api, version),
            )
            for wrap in filter(None, (self._wrap, self._observe)):
                route = wrap(api, route)
            self[wanted] = route if released else _for_peers(api, route)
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

    def _answerer(self, handler: Handler[Any, Any]) -> Callable[[Caller, Any], Answer[Any]]:
        answer = _answering(handler)
        if not self._release.behaviour.answers_as_on_zookeeper:
            return answer
        from .older_requests import as_on_zookeeper

        return as_on_zookeeper(handler.api.name, answer)

    def _encoder(self, api: Api[Any, Any], version: int) -> Encoder:
        encode = api.response_encoder(version)
        if not self._release.behaviour.mends_replies:
            return encode
        from .older_releases import mend_for

        mend = mend_for(self._release, api.name)
        if mend is None:
            return encode

        def mend_and_encode(correlation_id: int, response: Any) -> list[bytes | Payload]:
            mend(response, version)
            return encode(correlation_id, response)

        return mend_and_encode


def served_apis() -> list[str]:
    return [handler.api.name for key in served_versions() if (handler := handler_of(key))]


def _for_peers(api: Api[Any, Any], route: Route) -> Route:
    """Brokers speak their newest versions to each other, whichever release they are like."""

    def answer(caller: Caller, request: Any) -> Answer[Any]:
        if peer_of(caller) is None:
            like = caller.broker.settings.like_kafka
            raise Hangup(f"Kafka {like} does not have version {caller.version} of {api.name}")
        return route.answer(caller, request)

    return msgspec.structs.replace(route, answer=answer)


def _answering(handler: Handler[Any, Any]) -> Callable[[Caller, Any], Answer[Any]]:
    """The one place where a request's refusal becomes its response."""
    guarded, refuse, response = _guarded(handler), handler.refuse, handler.api.response

    def answer(caller: Caller, request: Any) -> Answer[Any]:
        try:
            reply = guarded(caller, request)
        except KafkaError as error:
            return refuse(caller, request, error)
        if type(reply) is response or not may_refuse_later(reply):
            return reply
        return follow(reply, None, partial(refuse, caller, request))

    return answer


def _guarded(handler: Handler[Any, Any]) -> Callable[[Caller, Any], Answer[Any]]:
    feature = _FEATURE_OF.get(handler.api.key)
    if isinstance(handler.needs, Unchecked) and not feature:
        return handler.answer

    def answer(caller: Caller, request: Any) -> Answer[Any]:
        if feature:
            caller.check_feature(feature)
        handler.needs.check(caller, request)
        return handler.answer(caller, request)

    return answer
