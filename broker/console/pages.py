"""The pages. Each shows only what its visitor has the right to describe."""

from collections import Counter
from contextlib import suppress
from typing import Any

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from ...protocol.acl import Operation, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ..api.registry import peer_of
from ..client.groups import GroupDetail
from ..client.offsets import EARLIEST, LATEST, Position, list_offsets, parse_position, resolve
from ..http.access import Visitor
from ..metadata.image import NO_LEADER
from ..sandbox import groups as local_groups
from . import browse
from .console import Console, context_of
from .findings import findings
from .rendering import paged, render, summed
from .survey import Sample, lag_of


def _visible(group: GroupDetail, visitor: Visitor) -> GroupDetail:
    sees = visitor.sees_topic
    members = [
        replace(
            each, partitions={name: held for name, held in each.partitions.items() if sees(name)}
        )
        for each in group.members
    ]
    return replace(group, members=members, offsets=[e for e in group.offsets if sees(e.topic)])


def _group_rows(console: Console, visitor: Visitor, sample: Sample) -> list[dict[str, Any]]:
    rows = []
    for name, whole in sample.groups.items():
        if visitor.sees_group(name):
            group = _visible(whole, visitor)
            # The history is of all its topics together.
            history = console.survey.lags.get(name, ()) if group == whole else ()
            read = sorted({each.topic for each in group.offsets})
            rows.append({"group": group, "lag": lag_of(group), "history": history, "topics": read})
    return rows


def _span(console: Console) -> dict[str, Any]:
    """How many points a chart has, and how far back its left edge lies."""
    times = console.survey.times
    seconds = times[-1] - times[0] if times else 0
    ago = f"{seconds / 60:.0f} min ago" if seconds > 90 else f"{seconds:.0f} s ago"
    return {"points": len(times), "label": ago if seconds else ""}


async def overview(request: Request) -> Response:
    console, visitor = context_of(request)
    sample, rates = await console.survey.current(), console.survey.rates
    wanted = request.query_params.get("q", "").lower()
    mine = [t for n, t in sorted(sample.image.topics.items()) if visitor.sees_topic(n)]
    mine = [topic for topic in mine if not topic.internal]
    groups = _group_rows(console, visitor, sample)
    return render(
        request,
        "overview",
        sample=sample,
        findings=findings(console, visitor, sample),
        topics=paged(request, [topic for topic in mine if wanted in topic.name.lower()]),
        groups=paged(request, [g for g in groups if wanted in g["group"].name.lower()], "groups"),
        rates=rates,
        throughput=summed(rates[topic.name] for topic in mine if topic.name in rates),
        lag=summed(row["history"] for row in groups),
        total_lag=sum(row["lag"] for row in groups),
        span=_span(console),
    )


def _described_topic(request: Request) -> str:
    console, visitor = context_of(request)
    name: str = request.path_params["topic"]
    visitor.check(Operation.DESCRIBE, ResourceType.TOPIC, name)
    return console.view.topic(name).name


async def topic(request: Request) -> Response:
    console, visitor = context_of(request)
    name, sample = _described_topic(request), await console.survey.current()
    configs = None
    if visitor.may(Operation.DESCRIBE_CONFIGS, ResourceType.TOPIC, name):
        configs = sample.image.topic_configs(name)
    return render(
        request,
        "topic",
        name=name,
        sample=sample,
        findings=findings(console, visitor, sample, topic=name),
        partitions=paged(request, list(enumerate(sample.image.topic(name).partitions))),
        groups=[row for row in _group_rows(console, visitor, sample) if name in row["topics"]],
        configs=configs,
        throughput=console.survey.rates.get(name, ()),
        span=_span(console),
    )


async def records(request: Request) -> Response:
    """With `tail`, only the rows that are new since `cursor`."""
    console, visitor = context_of(request)
    name, asked, client = _described_topic(request), request.query_params, console.client
    visitor.check(Operation.READ, ResourceType.TOPIC, name)
    partitions = console.view.topic(name).partitions
    chosen = asked.get("partition", "")
    led = [index for index, each in enumerate(partitions) if each.leader != NO_LEADER]
    indexes = [index for index in led if chosen in ("", str(index))]
    text, since, committed = asked.get("q", ""), asked.get("from", "").strip(), "committed" in asked
    position = parse_position(since) if since else Position(EARLIEST)
    starts = await resolve(client, name, indexes, position, committed=committed)
    ends = await list_offsets(client, name, indexes, LATEST, committed=committed)
    if cursor := asked.get("cursor"):
        reached = {int(i): int(at) for i, at in (part.split(":") for part in cursor.split(","))}
        starts = {i: min(max(at, reached.get(i, at)), ends[i]) for i, at in starts.items()}
    forward = bool(text or since) and "tail" not in asked
    look = browse.oldest if forward else browse.newest
    schemas = None
    if visitor.broker.cluster.image.has_registry:
        from .record_schemas import RecordSchemas

        schemas = RecordSchemas(visitor, name)
    found = await look(client, name, starts, ends, committed, text, schemas)

    def link(offsets: dict[int, int], **more: int) -> str:
        cursor = ",".join(f"{index}:{offset}" for index, offset in offsets.items())
        return f"?{request.url.include_query_params(cursor=cursor, **more).query}"

    return render(
        request,
        "record_rows" if "tail" in asked else "records",
        name=name,
        found=found,
        findings=[]
        if "tail" in asked
        else findings(console, visitor, await console.survey.current(), topic=name),
        encoders=await schemas.encoders() if schemas and "tail" not in asked else {},
        forward=forward,
        partitions=len(partitions),
        leaderless=len(partitions) - len(led),
        onward=link(found.cursor),
        tail=link(ends, tail=1),
    )


async def group(request: Request) -> Response:
    console, visitor = context_of(request)
    name = request.query_params.get("id", "")
    visitor.check(Operation.DESCRIBE, ResourceType.GROUP, name)
    sample = await console.survey.current()
    row = next((r for r in _group_rows(console, visitor, sample) if r["group"].name == name), None)
    if row is None:
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {name!r}.")
    rebalances = None
    with suppress(KafkaError):  # Its coordinator is in another process.
        rebalances = local_groups.find(console.view, name)[1].history[::-1]
    return render(
        request,
        "group",
        **row,
        offsets=paged(request, row["group"].offsets),
        findings=findings(console, visitor, sample, group=name),
        rebalances=rebalances,
        span=_span(console),
    )


async def brokers(request: Request) -> Response:
    console, visitor = context_of(request)
    image = console.view.image
    partitions = [each for each in image.partitions() if visitor.sees_topic(each[0].name)]
    # Those in trouble come first, and the internal ones last.
    partitions.sort(
        key=lambda e: (
            e[2].leader != NO_LEADER,
            len(e[2].isr) == len(e[2].replicas),
            e[0].internal,
            e[0].name,
        )
    )
    return render(
        request,
        "brokers",
        image=image,
        local=[each.cluster.node_id for each in console.view.running()],
        leads=Counter(each.leader for _, _, each in partitions),
        holds=Counter(node for _, _, each in partitions for node in each.replicas),
        partitions=paged(request, partitions),
    )


async def clients(request: Request) -> Response:
    console, visitor = context_of(request)
    visitor.check_on_cluster(Operation.DESCRIBE)
    connected = Counter(
        (call.client_id, call.client_host, call.principal, call.broker.cluster.node_id)
        for call in console.connections()
        if peer_of(call) is None
    )
    errors = reversed(console.traffic.sent_errors.items())
    seen = [each for each in errors if not each[0].topic or visitor.sees_topic(each[0].topic)]
    return render(
        request,
        "clients",
        scope=console.scope(),
        clients=paged(request, sorted(connected.items())),
        errors=paged(request, seen, "errors"),
    )
