"""A group's page and its forms."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ...client import groups
from ...client.groups import GroupDetail
from ...http.access import Visitor
from ...monitoring.lag import NO_COORDINATOR, Lag
from ...sandbox import groups as local_groups
from ..console import Console, context_of
from ..findings import findings
from ..forms import done, form_of, offsets_in, offsets_text, position_in, preview
from ..rendering import paged, render, span_of
from ..survey import Sample


def _visible(group: GroupDetail, visitor: Visitor) -> GroupDetail:
    sees = visitor.sees_topic
    members = [
        replace(
            each,
            partitions={name: held for name, held in each.partitions.items() if sees(name)},
            subscribed=list(filter(sees, each.subscribed)),
        )
        for each in group.members
    ]
    return replace(group, members=members, offsets=[e for e in group.offsets if sees(e.topic)])


def group_rows(console: Console, visitor: Visitor, sample: Sample) -> list[dict[str, Any]]:
    rows = []
    for name, whole in sample.groups.items():
        if visitor.sees_group(name):
            group = _visible(whole, visitor)
            history: Sequence[float] = console.survey.lags.get(name, ())
            if group.offsets != whole.offsets:  # The history is of all its topics together.
                history = [math.nan] * len(history)
            read = sorted({each.topic for each in group.offsets})
            lag = Lag.of(group.offsets)
            rows.append({"group": group, "lag": lag, "history": history, "topics": read})
    return rows


async def group(request: Request) -> Response:
    console, visitor = context_of(request)
    name = request.query_params.get("id", "")
    visitor.check(Operation.DESCRIBE, ResourceType.GROUP, name)
    sample = await console.survey.current()
    is_unseen = name not in sample.groups and not sample.lacks_groups
    if is_unseen and await groups.find_group(console.client, name):  # It is newer than the sample.
        console.survey.outdate()
        sample = await console.survey.current()
    row = next((r for r in group_rows(console, visitor, sample) if r["group"].name == name), None)
    if row is None and sample.lacks_groups:
        raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, NO_COORDINATOR)
    if row is None:
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {name!r}.")
    others = [n for n, t in sample.image.topics.items() if not t.internal and visitor.sees_topic(n)]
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
        # Its own come first. Without members or offsets it has none, and a reset gives it some.
        choices=list(dict.fromkeys([*row["topics"], *sorted(others)])),
        span=span_of(console.survey.times),
    )


async def reset_offsets(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    group, topic = request.query_params.get("id", ""), form.get("topic", "")
    visitor.check(Operation.READ, ResourceType.GROUP, group)
    visitor.check(Operation.READ, ResourceType.TOPIC, topic)
    console.view.topic(topic)
    client = console.client.for_visitor(visitor)
    if "confirmed" not in form:
        position = position_in(form.get("to", ""))
        moves = await groups.reset_offsets(client, group, position, [topic], dry_run=True)
        planned = offsets_text({each.partition: each.new_offset for each in moves})
        return preview(request, form, "reset_preview", planned, moves=moves)
    # The offsets that were shown, although "end" or "5m" may mean others by now.
    await groups.move_offsets(client, group, topic, offsets_in(form["confirmed"]))
    return done(request, f"/group?{urlencode({'id': group})}", f"Reset the offsets in {topic}.")


async def delete_group(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    group = request.query_params.get("id", "")
    visitor.check(Operation.DELETE, ResourceType.GROUP, group)
    if "confirmed" not in form:
        raise ValueError("Deleting a group must be confirmed.")
    await groups.delete_group(console.client.for_visitor(visitor), group)
    return done(request, "/", f"Deleted the group {group}.")


ROUTES = [
    # A group's id may be any text, such as "..", so it cannot be part of a path.
    Route("/group", group),
    Route("/group/reset", reset_offsets, methods=["POST"]),
    Route("/group/delete", delete_group, methods=["POST"]),
]
