"""What the brokers of this process are asked and what they answer, counted as it happens."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ...protocol.api import Api
from ...protocol.messages.fetch import FetchResponse
from ...protocol.messages.list_offsets import ListOffsetsRequest, ListOffsetsResponse
from ...protocol.messages.metadata import MetadataResponse
from ...protocol.messages.produce import ProduceResponse
from ...protocol.messages.share_fetch import ShareFetchResponse
from ..api.caller import Caller
from ..api.registry import Answer, peer_of
from ..api.router import Route
from ..client.offsets import LATEST
from ..metadata.image import Image
from ..pending import then
from ..replication.replica import Replica
from ..sandbox.interception.contents import errors_in
from ..sandbox.interception.faults import SentError
from ..sandbox.interception.interceptor import Interceptor
from ..sandbox.view import View
from .timing import Durations

_LONGEST_NAME = 250


class Reading(Struct):
    """What one connection has done as a consumer."""

    fetches: bool = False
    #: The topics whose end it asked for, and those that it was sent records of.
    asked_end: set[str] = set()
    served: set[str] = set()


class Traffic:
    def __init__(self, view: View, interceptor: Interceptor) -> None:
        self.requests: dict[str, Durations] = defaultdict(Durations)
        #: By API and error.
        self.errors: Counter[tuple[str, str]] = Counter()
        #: By topic. What came in is as of the last `measure_logs`.
        self.records_in: Counter[str] = Counter()
        self.bytes_in: Counter[str] = Counter()
        self.bytes_out: dict[str, int] = defaultdict(int)  # A Counter is slower to add to.
        self.readers: dict[Caller, Reading] = {}
        self._view = view
        self._interceptor = interceptor
        # Each log's end offset, and its last segment's base offset and size. They are kept by
        # topic id, partition and broker, so that they outlast a failure or a restart.
        self._marks: dict[tuple[bytes, int, int], tuple[int, int, int]] = {}
        self.measure_logs()
        self.records_in.clear()
        self.bytes_in.clear()
        interceptor.observe(self._wrap)

    def measure_logs(self) -> None:
        """What came in is read off the logs' growth, which costs a Produce nothing."""
        brokers = self._view.running()
        for broker in brokers:
            for replica in broker.replicas.all():
                if replica.usable:
                    self._measure(broker.cluster.node_id, replica)
        if brokers:
            self._forget_deleted(max((b.cluster.image for b in brokers), key=lambda e: e.index))

    def _measure(self, node_id: int, replica: Replica) -> None:
        log, key = replica.log, (replica.topic_id, replica.index, node_id)
        now = log.end_offset, log.segments[-1].base_offset, log.segments[-1].size
        # What a log held before it was first seen to lead here did not come in here.
        end, base, size = self._marks.get(key, now if replica.epoch_start else (0, 0, 0))
        self._marks[key] = now
        if replica.is_leader and log.end_offset > end:
            grown = sum(each.size for each in log.segments if each.base_offset >= base)
            self.records_in[replica.topic] += log.end_offset - end
            self.bytes_in[replica.topic] += max(grown - size, 0)

    def _forget_deleted(self, image: Image) -> None:
        self._marks = {k: mark for k, mark in self._marks.items() if k[0] in image.topics_by_id}
        for counter in (self.records_in, self.bytes_in, self.bytes_out):
            for name in counter.keys() - image.topics.keys():
                del counter[name]

    def _wrap(self, api: Api[Any, Any], route: Route) -> Route:
        count = self.requests[api.name].add_since
        if api.request is ListOffsetsRequest:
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
                at_end = topic.partitions[0].timestamp == LATEST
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
                self._interceptor.note(sent)
