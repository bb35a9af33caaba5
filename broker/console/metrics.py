"""/metrics, in Prometheus's text format, and /healthz."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate

import trio
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from ...protocol.acl import Operation
from ..api.services import Services
from ..http.access import Visitor
from ..monitoring.lag import Lag
from ..monitoring.timing import BOUNDS, Durations
from .console import Console, context_of
from .survey import Sample

Rows = Iterable[tuple[list[str], float]]


async def healthz(request: Request) -> Response:
    console, _ = context_of(request)
    if console.view.connected():
        return PlainTextResponse("ok\n")
    return PlainTextResponse("No broker of this process is in contact with its cluster.\n", 503)


async def metrics(request: Request) -> Response:
    console, visitor = context_of(request)
    visitor.check_on_cluster(Operation.DESCRIBE)
    families = list(_of_this_process(console, visitor))
    families += await trio.to_thread.run_sync(_of_disks, console.view.running())
    if console.view.connected():
        families += _of_the_cluster(await console.survey.current(), visitor)
    registry = CollectorRegistry()
    registry.register(_Collected(families))
    ProcessCollector(registry=registry)  # Memory, processor time and open files, on Linux
    text = await trio.to_thread.run_sync(generate_latest, registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


class _Collected(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _of_this_process(console: Console, visitor: Visitor) -> Iterator[Metric]:
    traffic = console.traffic
    for name, text, counts in (
        ("records_in", "Records appended as leader.", traffic.records_in),
        ("bytes_in", "Bytes appended as leader.", traffic.bytes_in),
        ("bytes_out", "Bytes of records sent to consumers.", traffic.bytes_out),
    ):
        rows = [([topic], n) for topic, n in counts.items() if visitor.sees_topic(topic)]
        yield _filled(CounterMetricFamily(f"klamm_{name}", text, labels=["topic"]), rows)
    errors = CounterMetricFamily("klamm_errors", "Errors sent to clients.", labels=["api", "error"])
    yield _filled(errors, [(list(key), count) for key, count in traffic.errors.items()])
    requests = {(api,): durations for api, durations in traffic.requests.items()}
    yield _histogram("klamm_request_seconds", "From request to reply.", ["api"], requests)
    yield _histogram("klamm_sync_seconds", "Syncs to disk.", [], {(): console.port.syncs})
    yield GaugeMetricFamily("klamm_connections", "Open connections.", len(console.connections()))
    sizes: Counter[tuple[str, str]] = Counter()
    for broker in console.view.running():
        for replica in broker.replicas.all():
            sizes[str(broker.cluster.node_id), replica.topic] += replica.log.size
    yield _filled(
        GaugeMetricFamily("klamm_log_bytes", "A topic's records.", labels=["broker", "topic"]),
        ((list(key), size) for key, size in sizes.items() if visitor.sees_topic(key[1])),
    )


def _of_disks(brokers: list[Services]) -> list[Metric]:
    """It asks the disks, so it runs in a thread. One that fails is left out."""
    total, free = (
        GaugeMetricFamily(f"klamm_disk_{name}", text, labels=["broker"])
        for name, text in (
            ("size_bytes", "The size of the data directory's volume."),
            ("free_bytes", "What the broker can still use of it."),
        )
    )
    for broker in brokers:
        with suppress(OSError):
            space = broker.directory.disk.space(broker.directory.path)
            for family, size in zip((total, free), space, strict=True):
                family.add_metric([str(broker.cluster.node_id)], size)
    return [total, free]


def _of_the_cluster(sample: Sample, visitor: Visitor) -> Iterator[Metric]:
    image = sample.image
    under_replicated, offline = sample.troubled()
    for name, text, value in (
        ("brokers", "Live brokers.", len(image.live_brokers())),
        ("partitions", "Partitions.", image.partition_count),
        ("under_replicated_partitions", "Partitions with a replica behind.", under_replicated),
        ("offline_partitions", "Partitions with no leader.", offline),
    ):
        yield GaugeMetricFamily(f"klamm_{name}", text, value)
    yield GaugeMetricFamily(
        "klamm_groups_unknown", "1 while some groups have no coordinator.", sample.lacks_groups
    )
    progress = {
        name: [each for each in group.offsets if visitor.sees_topic(each.topic)]
        for name, group in sample.groups.items()
        if visitor.sees_group(name)
    }
    labels = ["group", "topic", "partition"]
    lag = GaugeMetricFamily("klamm_group_lag", "Offsets left to read, or NaN.", labels=labels)
    deleted = GaugeMetricFamily(
        "klamm_group_deleted_offsets", "Offsets deleted past the committed one.", labels=labels
    )
    unknown = GaugeMetricFamily(
        "klamm_group_unknown_partitions", "Partitions whose lag is unknown.", labels=["group"]
    )
    for name, partitions in progress.items():
        unknown.add_metric([name], Lag.of(partitions).unknown)
        for each in partitions:
            place = [name, each.topic, str(each.partition)]
            # Were it left out, a sum over the partitions would drop as if the group had caught up.
            lag.add_metric(place, math.nan if each.lag is None else each.lag)
            if each.deleted:
                deleted.add_metric(place, each.deleted)
    yield from (lag, deleted, unknown)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, rows: Rows) -> Metric:
    for labels, value in rows:
        family.add_metric(labels, value)
    return family


def _histogram(
    name: str,
    text: str,
    labels: list[str],
    rows: Mapping[tuple[str], Durations] | Mapping[tuple[()], Durations],
) -> Metric:
    family = HistogramMetricFamily(name, text, labels=labels)
    bounds = [*map(str, BOUNDS), "+Inf"]
    for values, durations in rows.items():
        buckets = list(zip(bounds, accumulate(durations.counts), strict=True))
        family.add_metric(values, buckets, durations.seconds)
    return family
