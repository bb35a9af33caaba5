"""Runs a case's trials on each broker in turn, and keeps warmed brokers between cases."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic
from harness.admin import admin_client, create_topic, delete_topic
from harness.brokers import KAFKA, KLAMM, Cluster
from harness.waiting import wait_until

from .measures import Figures, cpu_seconds
from .replay import Load, fetching, producing
from .report import ANY, NO_SYNC, SYNC, Result

_KAFKA_FLUSH = "log.flush.interval.messages"
_NEVER = 2**63 - 1
_FIRST_WARM_UP_SECONDS = 25
_WARM_UP_SECONDS = 1.5

# Deleted topics leave the disk at once, which bounds what a whole run needs.
_TIDY = {
    KLAMM: {"log.segment.delete.delay.ms": 100},
    KAFKA: {"log.segment.delete.delay.ms": 100, "log.initial.task.delay.ms": 0},
}
# Klamm's default. With Kafka's, a new group would only measure its 3 s wait.
_NO_DELAY = {"group.initial.rebalance.delay.ms": 0}


def new_cluster(
    kind: str, durability: str, nodes: int = 1, settings: Mapping | None = None, **options
) -> Cluster:
    """A cluster, not yet started, with the broker's own defaults and Kafka's stock JVM flags."""
    sync = durability == SYNC
    if kind == KLAMM:
        syncing = {} if durability == ANY else {"log.flush.before.ack": sync}
    else:
        syncing = {_KAFKA_FLUSH: 1} if sync else {}
    all_settings = _TIDY[kind] | _NO_DELAY | syncing | dict(settings or {})
    return Cluster(kind, nodes, all_settings, quick=False, **options)


def clusters_by_mode(
    bench: "Bench", nodes: int, settings: Mapping | None = None
) -> Iterator[tuple[str, dict[str, Cluster]]]:
    """For each mode of durability, a running cluster of each kind. Close it to stop them.

    One Kafka serves all modes, so that it keeps its compiled code. Give topics `syncing_configs`.
    """
    with contextlib.ExitStack() as stack:
        clusters = {}
        if KAFKA in bench.kinds:
            clusters[KAFKA] = stack.enter_context(new_cluster(KAFKA, NO_SYNC, nodes, settings))
        for durability in bench.durabilities:
            with contextlib.ExitStack() as own:
                if KLAMM in bench.kinds:
                    cluster = new_cluster(KLAMM, durability, nodes, settings)
                    clusters[KLAMM] = own.enter_context(cluster)
                yield durability, clusters


def syncing_configs(kind: str, durability: str) -> dict[str, int]:
    """What a topic on `clusters_by_mode` needs."""
    return {"flush.messages": 1} if (kind, durability) == (KAFKA, SYNC) else {}


@contextlib.contextmanager
def scratch_topic(cluster: Cluster, partitions: int = 1, configs=None, **options) -> Iterator[str]:
    """A topic whose files are gone when the block has ended."""
    topic = create_topic(cluster, partitions, configs, **options)
    yield topic
    delete_topic(cluster, topic)
    for node in cluster.nodes:
        wait_until(lambda node=node: not any(node.data_dir.glob(f"{topic}-*")), "files to go")


@contextlib.contextmanager
def scratch_topics(
    cluster: Cluster, names: list[str], at_once: int | None = None
) -> Iterator[None]:
    """Topics of one partition, made `at_once` in a request. The last may have no leader yet."""
    with admin_client(cluster) as admin:
        for start in range(0, len(names), at_once or len(names)):
            topics = [NewTopic(name, 1, 1) for name in names[start:][:at_once]]
            for created in admin.create_topics(topics, request_timeout=120).values():
                created.result()
        yield
        for deleted in admin.delete_topics(names, request_timeout=120).values():
            deleted.result()
    data, gone = cluster.node().data_dir, set(names)
    # Kafka renames a deleted partition's folder to TOPIC-0.ID-delete.
    wait_until(
        lambda: gone.isdisjoint(path.stem.removesuffix("-0") for path in data.iterdir()),
        "files to go",
        timeout=120,
    )


def warm_up(cluster: Cluster) -> None:
    """Has a new JVM compile its Produce and Fetch paths."""
    loads = (Load(), Load(records=145), Load(partitions=4, width=2, connections=4))
    until = time.monotonic() + _FIRST_WARM_UP_SECONDS
    while time.monotonic() < until:
        for load in loads:
            batch = load.batch()
            with scratch_topic(cluster, load.partitions) as topic:
                writer = producing(cluster, topic, load, batch)
                with writer.connected() as sockets:
                    batches = writer.run(sockets, 0.5, 20_000) // load.partitions
                    fetching(cluster, topic, load, batch, min(batches, 100)).run(sockets, 0.5)


class Bench:
    def __init__(self, kinds, durabilities, runs: int, quick: bool, options: Mapping[str, str]):
        self.kinds = kinds
        self.durabilities = durabilities
        self.runs = runs
        self.quick = quick
        self.case = ""  # the one that is running
        self.results: list[Result] = []
        self.unused_options = set(options)
        self._options = options
        self._shared: dict[tuple[str, str], Cluster] = {}
        self._kafka_durability = NO_SYNC
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close_shared()

    def close_shared(self) -> None:
        """The next case that needs them gets new ones."""
        self._shared.clear()
        self._kafka_durability = NO_SYNC
        self._stack.close()

    def option(self, name: str, *defaults):
        """The values given with `--set NAME=A,B`, of the defaults' type."""
        self.unused_options.discard(name)
        if name not in self._options:
            return defaults
        return tuple(map(type(defaults[0]), self._options[name].split(",")))

    def is_set(self, *names: str) -> bool:
        return not self._options.keys().isdisjoint(names)

    def scaled(self, amount):
        """A count or a duration, cut to a tenth under --quick."""
        return type(amount)(amount / 10) if self.quick else amount

    def compare(
        self,
        label: str,
        trial: Callable[[Cluster], Figures],
        writes: bool = True,
        warm: bool = True,
    ):
        """Measures `trial` on the shared brokers: if it writes, with and without syncing."""
        for durability in self.durabilities if writes else [ANY]:
            clusters = {kind: self.shared(kind, durability) for kind in self.kinds}
            self.alternate(label, lambda kind, on=clusters: trial(on[kind]), durability, warm)

    def alternate(
        self,
        label: str,
        trial: Callable[[str], Figures],
        durability: str = ANY,
        warm: bool = True,
    ) -> None:
        """Measures `trial(kind)`, for cases that bring their own brokers."""
        print(f"  {label} ({durability})", file=sys.stderr)
        if warm and not self.quick and KAFKA in self.kinds:
            # Code that this work reaches for the first time is still to be compiled.
            until = time.monotonic() + _WARM_UP_SECONDS
            while time.monotonic() < until:
                trial(KAFKA)
        self._sample(label, trial, durability, self.kinds, self.runs)

    def alone(self, label: str, trial: Callable[[], Figures], runs: int | None = None) -> None:
        """Measures something that only Klamm does."""
        print(f"  {label}", file=sys.stderr)
        self._sample(label, lambda _: trial(), ANY, [KLAMM], runs or self.runs)

    def beside(self, label: str, trial: Callable[[str], Figures], durability: str, others) -> None:
        """Measures `trial(KLAMM)` and `trial(name)` for the names of servers other than Kafka."""
        print(f"  {label} ({durability}), beside {', '.join(others)}", file=sys.stderr)
        self._sample(label, trial, durability, [KLAMM, *others], self.runs)

    def _sample(self, label, trial, durability, kinds, runs) -> None:
        results: dict[object, Result] = {}
        for number in range(runs):
            for kind in reversed(kinds) if number % 2 else kinds:
                self._let_brokers_settle()
                for metric, value in trial(kind).items():
                    new = Result(self.case, label, durability, *metric)
                    result = results.setdefault(metric, new)
                    result.samples.setdefault(kind, []).append(value)
        self.results += results.values()

    def shared(self, kind: str, durability: str) -> Cluster:
        """A running single node. Leave no topic on it."""
        durability = NO_SYNC if durability == ANY else durability
        # One Kafka serves both modes, so that it keeps all its compiled code.
        key = (kind, NO_SYNC if kind == KAFKA else durability)
        if key not in self._shared:
            self._shared[key] = self._stack.enter_context(new_cluster(*key))
            if kind == KAFKA and not self.quick:
                warm_up(self._shared[key])
        cluster = self._shared[key]
        if kind == KAFKA and durability != self._kafka_durability:
            _set_broker_config(cluster, _KAFKA_FLUSH, str(1 if durability == SYNC else _NEVER))
            self._kafka_durability = durability
        return cluster

    def _let_brokers_settle(self) -> None:
        """One broker's compiling or collecting must not run in the other's time."""

        def is_idle() -> bool:
            before = sum(map(cpu_seconds, self._shared.values()))
            time.sleep(0.03)
            return sum(map(cpu_seconds, self._shared.values())) - before < 0.003

        with contextlib.suppress(TimeoutError):
            wait_until(is_idle, timeout=2, interval=0)


def _set_broker_config(cluster: Cluster, key: str, value: str) -> None:
    entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
    change = ConfigResource("broker", "1", incremental_configs=[entry])
    with admin_client(cluster) as admin:
        admin.incremental_alter_configs([change])[change].result()
        wait_until(lambda: admin.describe_configs([change])[change].result()[key].value == value)
