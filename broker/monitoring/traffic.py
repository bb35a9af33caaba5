"""What the brokers of this process are asked and what they answer, counted as it happens."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from time import monotonic, perf_counter
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ...protocol.api import Api
from ..api.caller import Caller
from ..api.registry import Answer, peer_of
from ..api.router import Route
from ..metadata.image import Image
from ..node import Node
from ..pending import then
from .consumers import Consumers
from .errors import SentError, SentErrors, errors_of_hangup, errors_of_reply
from .timing import Durations

if TYPE_CHECKING:  # A broker loads each message when it first needs it.
    from ...protocol.messages.fetch import FetchResponse
    from ...protocol.messages.list_offsets import ListOffsetsResponse
    from ...protocol.messages.metadata import MetadataResponse
    from ...protocol.messages.produce import ProduceResponse
    from ...protocol.messages.share_fetch import ShareFetchResponse

Answering = Callable[[Caller, Any], Answer[Any]]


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
        self.consumers = Consumers()

    def watch(self, node: Node) -> None:
        """Count all that a broker does from now on."""
        node.server.router.observe_routes(self._wrap)
        node.server.router.on_hangup.append(self._note_hangup)
        node.services.replicas.count_appends(self._count_append)
        node.services.cluster.subscribe(self._forget_deleted)
        node.services.cluster.subscribe(self.consumers.forget_topics)

    def _count_append(self, topic: str, records: int, size: int) -> None:
        self.records_in[topic] += records
        self.bytes_in[topic] += size

    def _forget_deleted(self, old: Image, new: Image) -> None:
        for counter in (self.records_in, self.bytes_in, self.bytes_out):
            for name in [name for name in counter if name in old.topics and name not in new.topics]:
                del counter[name]

    def _wrap(self, api: Api[Any, Any], route: Route) -> Route:
        count = self.requests[api.name].add_since
        consumers = self.consumers
        notes: dict[str, Callable[[Caller, Any, Any], None]] = {
            "Metadata": consumers.note_metadata,
            "SyncGroup": consumers.note_member,
            "ConsumerGroupHeartbeat": consumers.note_member,
            "StreamsGroupHeartbeat": consumers.note_member,
            "Heartbeat": consumers.note_member,
            "OffsetFetch": consumers.note_offsets,
            "ListOffsets": consumers.note_ends,
        }
        if api.name in notes:
            route = replace(route, answer=partial(_noting, notes[api.name], route.answer))
        elif api.name == "Fetch":
            route = replace(route, answer=partial(self._note_fetch, route.answer))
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
        reading = self.consumers.connections.get(caller)
        if reading is None:
            if peer_of(caller) is not None:
                return
            reading = self.consumers.of(caller)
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
                reading.served[name] = monotonic()
        if failed:
            self._note_errors(type(response).__name__.removesuffix("Response"), caller, response)

    def _note_fetch(self, answer: Answering, caller: Caller, request: Any) -> Answer[Any]:
        if caller in self.consumers.connections or peer_of(caller) is None:
            self.consumers.note_fetch(caller, request)
        return answer(caller, request)

    def _note_errors(self, api: str, caller: Caller, response: Any) -> None:
        errors = list(errors_of_reply(api, caller, response))
        self._count(errors)
        for each, _ in errors:
            if each.error == "OFFSET_OUT_OF_RANGE" and each.topic and each.partition is not None:
                self.consumers.note_out_of_range(caller, each.topic, each.partition)

    def _note_hangup(self, caller: Caller, cause: Exception) -> None:
        self._count(errors_of_hangup(caller, cause))

    def _count(self, errors: Iterable[tuple[SentError, str]]) -> None:
        for error, message in errors:
            self.errors[error.api, error.error] += 1
            self.sent_errors.note(error, message)


def _noting(
    note: Callable[[Caller, Any, Any], None], answer: Answering, caller: Caller, request: Any
) -> Answer[Any]:
    """Shows `note` a client's request together with its response."""

    def finish(response: Any) -> Any:
        if peer_of(caller) is None:
            note(caller, request, response)
        return response

    return then(answer(caller, request), finish)
