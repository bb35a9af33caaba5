"""What the brokers of this process are asked and what they answer, counted as it happens."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from ...protocol.api import Api
from ..api.caller import Caller
from ..api.registry import Answer, peer_of
from ..api.router import Route
from ..metadata.image import Image
from ..node import Node
from ..pending import then
from .contents import errors_in
from .errors import SentError, SentErrors
from .timing import Durations

if TYPE_CHECKING:  # A broker loads each message when it first needs it.
    from ...protocol.messages.fetch import FetchResponse
    from ...protocol.messages.list_offsets import ListOffsetsRequest, ListOffsetsResponse
    from ...protocol.messages.metadata import MetadataResponse
    from ...protocol.messages.produce import ProduceResponse
    from ...protocol.messages.share_fetch import ShareFetchResponse

_LATEST = -1
_LONGEST_NAME = 250


class Reading(Struct):
    """What one connection has done as a consumer."""

    fetches: bool = False
    #: The topics whose end it asked for, and those that it was sent records of.
    asked_end: set[str] = set()
    served: set[str] = set()


class Traffic:
    def __init__(self) -> None:
        self.requests: dict[str, Durations] = defaultdict(Durations)
        #: By API and error.
        self.errors: Counter[tuple[str, str]] = Counter()
        self.sent_errors = SentErrors()
        #: By topic. A Counter would be slower to add to.
        self.records_in: dict[str, int] = defaultdict(int)
        self.bytes_in: dict[str, int] = defaultdict(int)
        self.bytes_out: dict[str, int] = defaultdict(int)
        self.readers: dict[Caller, Reading] = {}

    def watch(self, node: Node) -> None:
        """Count all that a broker does from now on."""
        node.server.router.observe_routes(self._wrap)
        node.services.replicas.count_appends(self._count_append)
        node.services.cluster.subscribe(self._forget_deleted)

    def _count_append(self, topic: str, records: int, size: int) -> None:
        self.records_in[topic] += records
        self.bytes_in[topic] += size

    def _forget_deleted(self, old: Image, new: Image) -> None:
        for counter in (self.records_in, self.bytes_in, self.bytes_out):
            for name in [name for name in counter if name in old.topics and name not in new.topics]:
                del counter[name]

    def _wrap(self, api: Api[Any, Any], route: Route) -> Route:
        count = self.requests[api.name].add_since
        if api.name == "ListOffsets":
            route = replace(route, answer=partial(self._note_seek, route.answer))
        special: dict[str, Callable[[Caller, Any], None]] = {
            "Produce": self._inspect_produce,
            "ListOffsets": partial(self._inspect_partitions, api.name),
            "Metadata": partial(self._inspect_partitions, api.name),
            "Fetch": self._inspect_fetch,
            "ShareFetch": self._inspect_fetch,
        }
        inspect = special.get(api.name, partial(self._note_errors, api.name))

        def finish(caller: Caller, started: float, response: Any) -> Any:
            count(started)
            if response is not None:  # A Produce with acks=0 has none.
                inspect(caller, response)
            return response

        def answer(caller: Caller, request: Any) -> Answer[Any]:
            step = partial(finish, caller, perf_counter())
            return then(route.answer(caller, request), step)

        return replace(route, answer=answer)

    def _inspect_produce(self, caller: Caller, response: ProduceResponse) -> None:
        for topic in response.responses:
            for partition in topic.partition_responses:
                if partition.error_code:
                    self._note_errors("Produce", caller, response)
                    return

    def _inspect_partitions(
        self, api: str, caller: Caller, response: MetadataResponse | ListOffsetsResponse
    ) -> None:
        """The general walk would take longer than the answer did."""
        failed = getattr(response, "error_code", 0)
        for topic in response.topics:
            failed = failed or getattr(topic, "error_code", 0)
            for partition in topic.partitions:
                failed = failed or partition.error_code
        if failed:
            self._note_errors(api, caller, response)

    def _inspect_fetch(self, caller: Caller, response: FetchResponse | ShareFetchResponse) -> None:
        reading = self.readers.get(caller)
        if reading is None or not reading.fetches:
            if peer_of(caller) is not None:
                return
            reading = self._reading(caller)
            reading.fetches = True
        failed = response.error_code
        for topic in response.responses:
            size = 0
            for partition in topic.partitions:
                size += len(partition.records or b"")
                failed = failed or partition.error_code
            if size:
                known = caller.broker.cluster.image.topics_by_id.get(topic.topic_id)
                name = known.name if known else getattr(topic, "topic", "")
                self.bytes_out[name] += size
                reading.served.add(name)
        if failed:
            self._note_errors(type(response).__name__.removesuffix("Response"), caller, response)

    def _note_seek(
        self,
        answer: Callable[[Caller, Any], Answer[Any]],
        caller: Caller,
        request: ListOffsetsRequest,
    ) -> Answer[Any]:
        for topic in request.topics:
            if topic.name in caller.broker.cluster.image.topics and topic.partitions:
                asked = self._reading(caller).asked_end
                at_end = topic.partitions[0].timestamp == _LATEST
                (asked.add if at_end else asked.discard)(topic.name)
        return answer(caller, request)

    def _reading(self, caller: Caller) -> Reading:
        if caller not in self.readers:
            self.readers[caller] = Reading()
            caller.on_close[partial(self.readers.__delitem__, caller)] = None
        return self.readers[caller]

    def _note_errors(self, api: str, caller: Caller, response: Any) -> None:
        cluster = caller.broker.cluster
        for code, topic, partition in errors_in(response, cluster.image):
            if peer_of(caller) is None:
                self.errors[api, code.name] += 1
                client, topic = caller.client_id[:_LONGEST_NAME], topic and topic[:_LONGEST_NAME]
                sent = SentError(api, code.name, client, cluster.node_id, topic, partition)
                self.sent_errors.note(sent)
