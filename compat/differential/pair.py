"""One Klamm and one Apache Kafka with the same settings, which many cases use at once."""

import collections
import contextlib
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from harness.brokers import KAFKA, KLAMM, Cluster
from harness.wire import Wire
from kazoo.client import KazooClient
from klamm.protocol.api import Api
from support.security import ACLS_ON, sasl_settings

from .differences import row_on
from .messages import BY_KEY, apis
from .settling import warm_up

CURRENT, OLD = "4.4", "3.9"
SASL = "SASL_PLAINTEXT"

# Requests on the plain listener may do anything. Those who log in on the other need ACLs.
_SETTINGS = sasl_settings(SASL) | ACLS_ON | {"super.users": "User:ANONYMOUS;User:admin"}
_SETTINGS |= {
    # Nothing may expire while a case runs, since the brokers would not do it at the same moment.
    "log.retention.check.interval.ms": 3_600_000,
    "log.cleaner.backoff.ms": 3_600_000,
    "max.incremental.fetch.session.cache.slots": 1_000_000,
    "connection.failed.authentication.delay.ms": 0,
}
_KAFKA_SETTINGS = {
    "controller.quorum.append.linger.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "share.coordinator.append.linger.ms": 0,
    "file.delete.delay.ms": 100,
}
_ZOOKEEPER_AUTHORIZER = {"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer"}


#: The current Kafka advertises these, and hangs up on them.
ONLY_ADVERTISED = {(apis.Produce.key, version) for version in range(3)}


def for_oldest_clients(release: str | None) -> set[tuple[int, int]]:
    """What a lone Klamm that is like that release does not serve as it does."""
    row_on("Offsets in ZooKeeper")
    return {(apis.OffsetCommit.key, 0), (apis.OffsetFetch.key, 0)} if release == "2.8" else set()


class Tally:
    """What a run has compared."""

    def __init__(self):
        self._lock = threading.Lock()
        self.requests = collections.Counter()  # by API key and version
        self.excused = collections.Counter()  # by row
        self.cut_short = collections.Counter()  # cases and sequences that could not go on

    def count(self, counter: collections.Counter, key) -> None:
        with self._lock:
            counter[key] += 1


class Pair:
    """Klamm beside Kafka `release`; with `like_kafka`, Klamm imitates that release.

    Otherwise Klamm means to be the current Kafka, so an older one judges only the versions in
    `judged`: those that the current one has lost.
    """

    def __init__(
        self,
        tally: Tally,
        release: str = CURRENT,
        *,
        like_kafka: bool = False,
        settings: Mapping[str, object] = {},
        judged: set[tuple[int, int]] | None = None,
    ):
        self.tally = tally
        self.release = release
        self.like_kafka = like_kafka
        self.judged = judged
        self.left_out = for_oldest_clients(release) if like_kafka else set()
        own = _KAFKA_SETTINGS | (_ZOOKEEPER_AUTHORIZER if release == "2.8" else {})
        listeners = {SASL: SASL}
        self.kafka = Cluster(
            KAFKA, 1, _SETTINGS | own | settings, listeners=listeners, release=release
        )
        self.zookeeper: KazooClient | None = None  # a client of Kafka's, if it has one
        if self.kafka.zookeeper:
            self.kafka.zookeeper.more_config = "forceSync=no\n"
        imitated = release if like_kafka else None
        self.klamm = Cluster(KLAMM, 1, _SETTINGS | settings, listeners=listeners, release=imitated)
        # Kafka verifies writes of several transactions at once, and then picks the error codes of
        # them all by the request version of the first.
        self.one_verification = threading.Lock()
        self._running = contextlib.ExitStack()

    def __enter__(self):
        clusters = (self.kafka, self.klamm)
        with contextlib.ExitStack() as stack:
            for cluster in clusters:
                stack.callback(cluster.close)
            with ThreadPoolExecutor() as pool:
                list(pool.map(Cluster.start, clusters))
            if self.kafka.zookeeper:
                self.zookeeper = KazooClient(self.kafka.zookeeper.address, timeout=60)
                self.zookeeper.start(timeout=60)
                stack.callback(self.zookeeper.close)
                stack.callback(self.zookeeper.stop)
            self.meet()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._running.close()

    def meet(self) -> None:
        """Learns what the running brokers serve, and has them make their internal topics."""
        self.kafka_serves = _advertised(self.kafka)
        if self.release == CURRENT and not self.like_kafka:
            self.kafka_serves -= ONLY_ADVERTISED
        self.klamm_serves = _advertised(self.klamm)
        self._versions = collections.defaultdict(list)
        for key, version in sorted(self.kafka_serves & self.klamm_serves - self.left_out):
            self._versions[key].append(version)
        for cluster in (self.kafka, self.klamm):
            warm_up(cluster.node(), self)

    def versions(self, api: Api) -> list[int]:
        """Those that both brokers advertise."""
        return self._versions.get(api.key, [])

    def judges(self, api: Api, version: int) -> bool:
        return self.judged is None or (api.key, version) in self.judged

    def addresses(self) -> list[tuple[str, object, object]]:
        theirs, ours = self.kafka.node(), self.klamm.node()
        ports = [("port", port, ours.ports[name]) for name, port in theirs.ports.items()]
        return [*ports, ("directory", str(theirs.data_dir), str(ours.data_dir))]


def _advertised(cluster: Cluster) -> set[tuple[int, int]]:
    with Wire(cluster.node()) as wire:
        ranges = wire.call(apis.ApiVersions, apis.ApiVersions.request(), 0).api_keys
    return {
        (each.api_key, version)
        for each in ranges
        for version in range(each.min_version, each.max_version + 1)
        if each.api_key in BY_KEY
    }
