"""A connection to both brokers at once. It stands in for `harness.wire.Wire`."""

import contextlib
import select
import struct
from collections.abc import Callable

from harness.brokers import Node
from harness.names import unique
from harness.requests import now
from harness.wire import Wire
from klamm.protocol.api import Api
from klamm.protocol.errors import ErrorCode
from support.security import PASSWORDS

from .comparison import CLOSED, SILENT, STUCK, Comparison, Difference
from .differences import excuse_for, row_on
from .identities import Identities
from .messages import apis, declared, plain, shape_of
from .old_messages import list_messages
from .pair import CURRENT, SASL, Pair
from .settling import CHANGE_METADATA, Aside

PATIENCE_S = 30


class Differs(Exception):
    """The brokers answered differently, and no row of the table says so."""

    def __init__(self, differences: list[Difference]):
        super().__init__("\n".join(map(str, differences[:8])))
        self.differences = differences


class Over(Exception):
    """The case cannot go on: the brokers differ in state for a known reason, or lack an API."""


class Scene:
    """What the connections of one case share. All that the case makes is named after `scope`."""

    def __init__(self, pair: Pair):
        self.pair = pair
        self.scope = unique("d")
        self.began_ms = now()
        self.identities = Identities(pair.addresses())
        self.history: list[tuple[Api, int, dict, object]] = []
        self.level: int | None = None  # the version to prefer; by default the newest
        self.exits = contextlib.ExitStack()
        self.asides = [Aside(cluster.node(), pair) for cluster in (pair.kafka, pair.klamm)]
        for aside in self.asides:
            self.exits.enter_context(aside.wire)

    def __enter__(self) -> "Twin":
        return Twin(self)

    def __exit__(self, *exception):
        with self.exits:
            for aside in self.asides:
                topics = aside.ask(apis.Metadata, topics=None).topics
                if names := [topic.name for topic in topics if self.scope in topic.name]:
                    aside.ask(apis.DeleteTopics, 4, topic_names=names, timeout_ms=60_000)
            if self.pair.release != CURRENT:  # The deletion also drops the next case's new groups.
                self.asides[0].await_metadata()

    def judge(self, api: Api, version: int, request: dict, kafka, klamm) -> None:
        pair, tally = self.pair, self.pair.tally
        self.history.append((api, version, request, kafka))
        comparison = Comparison(api, version, request, self.identities, self.scope, self.began_ms)
        found = comparison.differences(kafka, klamm)
        for each in found:
            each.history = self.history
        excuses = [excuse_for(each, pair.like_kafka) for each in found]
        parts_ways = any(each and each.parts_ways for each in excuses)
        if not pair.judges(api, version):
            if parts_ways or any(each.field in (api.name, "error_code") for each in found):
                raise Over
            return
        tally.count(tally.requests, (api.key, version))
        if not all(excuses):
            raise Differs([each for each, why in zip(found, excuses, strict=True) if not why])
        for subject in {each.subject for each in excuses}:
            tally.count(tally.excused, subject)
        if parts_ways:
            raise Over

    def settle(self, api: Api, request: dict, reply: dict) -> None:
        kafka = self.asides[0]
        if api in CHANGE_METADATA:
            if request.get("validate_only"):
                return
            if self.pair.zookeeper:
                kafka.await_zookeeper(api, reply)
                for aside in self.asides:
                    aside.await_held_up()
            else:
                kafka.await_metadata()
        elif api is apis.Metadata and request.get("allow_auto_topic_creation", True):
            self._await_created(reply)
        elif api in (apis.EndTxn, apis.InitProducerId) and request["transactional_id"]:
            for aside in self.asides:
                aside.await_markers(request["transactional_id"])

    def _await_created(self, reply: dict) -> None:
        if self.pair.kafka.settings.get("auto.create.topics.enable") in (False, "false"):
            return
        coming = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.LEADER_NOT_AVAILABLE)
        for topic in reply["topics"]:
            if topic["error_code"] in coming:
                for aside in self.asides:
                    aside.await_topic(topic["name"])
                self.asides[0].await_metadata()


class Twin:
    """Each reply is compared before it is returned. What a case sees, ids included, is Kafka's.

    A request is a struct or a dictionary, and may have fields that its version lacks. If both
    brokers hang up, the reply is None, and the next request goes out on new connections.
    """

    def __init__(self, scene: Scene, client_id: str | None = "compat", listener="PLAINTEXT"):
        self.scene = scene
        self.pair = scene.pair
        self._address = client_id, listener
        self._user: str | None = None
        self._wires: list[Wire] = []
        self._sent: dict[int, dict] = {}
        scene.exits.callback(self.close)

    def name(self, label: str) -> str:
        """A name that no other case uses. Listings show a case only what is named so."""
        return f"{self.scene.scope}-{label}"

    def version(self, api: Api) -> int:
        versions = self.pair.versions(api)
        if not versions:
            raise Over
        level = self.scene.level
        return versions[-1] if level is None else min(versions, key=lambda v: abs(v - level))

    def another(self, client_id: str | None = "compat", listener: str = "PLAINTEXT") -> "Twin":
        """A further connection of the same case."""
        return Twin(self.scene, client_id, listener)

    def logged_in(self, user: str) -> "Twin":
        """A further connection, as one of `support.security.PASSWORDS`."""
        twin = self.another(listener=SASL)
        twin._user = user
        return twin

    def ask(self, api: Api, version: int | None = None, /, **fields):
        return self.call(api, fields, version)

    def call(self, api: Api, request, version: int | None = None):
        version = self.version(api) if version is None else version
        request = plain(shape_of(api.request, version), request)
        verified = api in (apis.TxnOffsetCommit, apis.Produce) and request.get("transactional_id")
        with self.pair.one_verification if verified else contextlib.nullcontext():
            return self.receive(api, version, self.send(api, request, version))

    def send(self, api: Api, request, version: int) -> int:
        """For a request that is to be parked. Returns the ticket for `receive`."""
        shape = shape_of(api.request, version)
        request = plain(shape, request)
        forms = declared(shape, request), declared(shape, request, self.scene.identities.for_klamm)
        tickets = []
        for wire, form in zip(self._connected(), forms, strict=True):
            with contextlib.suppress(ConnectionError):
                tickets.append(wire.send(api, form, version))
        ticket = max(tickets, default=0)
        self._sent[ticket] = request
        return ticket

    def receive(self, api: Api, version: int, ticket: int):
        request = self._sent.pop(ticket)
        if api is apis.Produce and request["acks"] == 0:
            self._conclude(api, version, request, _after_silence)
            return self.scene.asides[1].await_syncs(self.scene.scope)
        return self._conclude(api, version, request, lambda w: w.receive(api, version, ticket))

    def send_bytes(self, data: bytes, api: Api = apis.ApiVersions, version: int = 0):
        """Sends bytes as they are, length and all. A reply is read as that version of `api`."""
        for wire in self._connected():
            with contextlib.suppress(ConnectionError):
                wire.socket.sendall(data)

        def read(wire):
            return api.decode_response(version, wire.receive_frame())[1]

        return self._conclude(api, version, {"bytes": data}, read, settle=False)

    def send_frame(self, frame: bytes, api: Api = apis.ApiVersions, version: int = 0):
        return self.send_bytes(struct.pack(">i", len(frame)) + frame, api, version)

    def on_each(self, observe: Callable[[Node], object]):
        """Compares what `observe` returns for each broker, for what one request cannot show."""
        kafka, klamm = (observe(cluster.node()) for cluster in (self.pair.kafka, self.pair.klamm))
        if kafka != klamm and self.pair.judged is None:
            raise Differs([Difference(apis.ApiVersions, 0, {}, observe.__name__, kafka, klamm)])
        return kafka

    def answered(self) -> list[bool]:
        """Whether Kafka, and Klamm, have something to read."""
        poll = select.poll()
        for wire in self._wires:
            poll.register(wire.socket, select.POLLIN)
        ready = dict(poll.poll(0))
        return [wire.socket.fileno() in ready for wire in self._wires]

    def close(self) -> None:
        for wire in self._wires:
            wire.socket.close()
        self._wires = []

    def _connected(self) -> list[Wire]:
        if not self._wires:
            clusters = self.pair.kafka, self.pair.klamm
            self._wires = [Wire(cluster.node(), *self._address) for cluster in clusters]
            for wire in self._wires:
                wire.socket.settimeout(PATIENCE_S)
            if self._user:
                self.ask(apis.SaslHandshake, 1, mechanism="PLAIN")
                secret = f"\0{self._user}\0{PASSWORDS[self._user]}"
                self.ask(apis.SaslAuthenticate, auth_bytes=secret.encode())
        return self._wires

    def _patiently(self, version: int, request: dict, kafkas):
        """Klamm waits for the transaction that InitProducerId aborts. Kafka must be asked again."""
        if getattr(kafkas, "error_code", None) != ErrorCode.CONCURRENT_TRANSACTIONS:
            return kafkas
        tally, aside = self.pair.tally, self.scene.asides[0]
        tally.count(tally.excused, row_on("A coordinator that is not ready"))
        aside.await_markers(request["transactional_id"])
        return aside.ask(apis.InitProducerId, version, **request)

    def _conclude(self, api, version, request, read, settle=True):
        outcomes = [_outcome(read, wire) for wire in self._wires]
        if api is apis.InitProducerId and settle and not self.pair.like_kafka:
            outcomes[0] = self._patiently(version, request, outcomes[0])
        shape = shape_of(api.response, version)
        kafka, klamm = (each if isinstance(each, str) else plain(shape, each) for each in outcomes)
        if api is apis.Fetch and version < 4:
            list_messages(kafka)
            list_messages(klamm)
        if CLOSED in outcomes or STUCK in outcomes:
            self.close()
        self.scene.judge(api, version, request, kafka, klamm)
        if kafka == STUCK:
            raise TimeoutError(f"neither broker answers {api.name} v{version}: {request}")
        if isinstance(kafka, str):
            return None
        if settle:
            self.scene.settle(api, request, kafka)
        return outcomes[0]


def _outcome(read, wire: Wire):
    try:
        return read(wire)
    except ConnectionError:
        return CLOSED
    except TimeoutError:
        return STUCK


def _after_silence(wire: Wire) -> str:
    """A Produce with acks=0 has no reply. The next request shows whether the connection stays."""
    wire.call(apis.Metadata, apis.Metadata.request(topics=[]), 1)
    return SILENT
