"""The page of a topic's records, and the parts of it that its script asks for.

An address names where to read: `after` or `before` a cut, `at` a record, `from` a position, or
else from the end that `order` puts first.
"""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from ..console import context_of
from ..findings import findings
from ..forms import number_in, offsets_in, offsets_text
from ..rendering import asked_number, render, text_of
from . import showing
from .access import check_same_topic, cut_from, readable_topic, snapshot_for
from .filters import FIELDS, Filter
from .log import Deleted
from .pieces import in_chunks
from .scan import Cut, Hit
from .snapshot import Snapshot

_PAGE = 50
_MOST_TAILED = 300
_KEPT_IN_LINKS = (*FIELDS, "partition", "committed", "from")


class _Links:
    """Each keeps the filters and the order."""

    def __init__(self, request: Request, snapshot: Snapshot) -> None:
        asked = request.query_params
        starts_within = "at" in asked or bool(asked.get("from", "").strip())
        self.oldest_first = starts_within or asked.get("order") == "oldest"
        self._kept = {name: asked[name] for name in _KEPT_IN_LINKS if asked.get(name)}
        self._kept["order"] = "oldest" if self.oldest_first else "newest"
        self._kept["id"] = snapshot.topic.id.hex()

    def to(self, **changes: Any) -> str:
        given = self._kept | changes
        return "?" + urlencode({name: text for name, text in given.items() if text is not None})

    def beyond(self, cut: Cut, forward: bool, **changes: Any) -> str:
        return self.to(**{"after" if forward else "before": offsets_text(cut)}, **changes)


async def records(request: Request) -> Response:
    part = request.query_params.get("part")
    if part == "state":
        return render(request, "records/state", **await _state(request))
    try:
        return await _read(request, _tail if part == "tail" else _page)
    except ValueError as error:
        topic = readable_topic(request)
        about = {"name": topic.name, "partitions": len(topic.partitions)}
        return render(request, "records/refused", 400, text=str(error), **about)


async def _read(
    request: Request, show: Callable[[Request, Snapshot, Filter], Awaitable[Response]]
) -> Response:
    wanted = Filter(request.query_params)
    partition = number_in(request.query_params, "partition", 0)
    try:
        return await show(request, await snapshot_for(request, partition), wanted)
    except Deleted:
        return await show(request, await snapshot_for(request, partition), wanted)


async def _state(request: Request) -> dict[str, Any]:
    (console, visitor), topic = context_of(request), readable_topic(request)
    found = findings(console, visitor, await console.survey.current(), topic=topic.name)
    return {"findings": found, "topic_id": topic.id.hex()}


async def _beginning(request: Request, snapshot: Snapshot, oldest_first: bool) -> tuple[Cut, bool]:
    """Where the page begins, and whether it reads forwards from there."""
    asked = request.query_params
    for name in ("after", "before"):
        if name in asked:
            return offsets_in(asked[name]), name == "after"
    if place := offsets_in(asked.get("at", "")):
        return await snapshot.cut_before(*place.popitem()), True
    if (cut := await cut_from(request, snapshot)) is not None:
        return cut, True
    return (snapshot.starts, True) if oldest_first else (snapshot.ends, False)


async def _page(request: Request, snapshot: Snapshot, wanted: Filter) -> Response:
    """With `part=more`, only the rows that a search adds, and what it says below them."""
    links = _Links(request, snapshot)
    given, forward = await _beginning(request, snapshot, links.oldest_first)
    near, far = (snapshot.starts, snapshot.ends) if forward else (snapshot.ends, snapshot.starts)
    began = snapshot.within(given, near)
    most = min(max(asked_number(request, "most", _PAGE), 1), _PAGE)
    between = (began, far) if forward else (far, began)
    page = await snapshot.page(wanted, *between, forward=forward, most=most)
    check_same_topic(request, snapshot)
    # A partition without a leader keeps its place for when it has one again.
    reached, is_reversed = given | page.reached, forward != links.oldest_first
    # The steps of a search hand on what its last one must say.
    asked = request.query_params
    is_step = asked.get("part") == "more"
    caveats = {
        "is_partial": "is_partial" in asked if is_step else began != near,
        "undecoded": "undecoded" in asked or page.met_undecoded,
    }
    handed_on = {name: 1 for name, holds in caveats.items() if holds}
    more = links.beyond(reached, forward, part="more", most=most - len(page.hits), **handed_on)
    values = await _rows(snapshot, links, page.hits[::-1] if is_reversed else page.hits) | {
        "left": page.left,
        "forward": forward,
        "is_reversed": is_reversed,
        "is_filtered": wanted.is_set,
        "is_empty": snapshot.starts == snapshot.ends,
        **caveats,
        "deleted": snapshot.deleted_after(given) if forward else 0,
        "onward": page.left and links.beyond(reached, forward),
        "back": began != near and links.beyond(given | began, not forward),
        "more": page.is_unfinished and more,
    }
    if is_step:
        return _streamed(request, "records/more", **values)
    is_latest = not forward and not is_reversed and began == near
    # Their records count as older, but only by the producers' clocks.
    shown = {hit.partition for hit in page.hits}
    unshown = [i for i, end in page.reached.items() if i not in shown and end > snapshot.starts[i]]
    return _streamed(
        request,
        "records/page",
        **values | await _state(request),
        tail=is_latest and links.beyond(began, True, part="tail"),
        unshown=is_latest and not wanted.is_set and unshown,
        partitions=len(snapshot.topic.partitions),
        encoders=await snapshot.schemas.encoders() if snapshot.schemas else {},
    )


async def _tail(request: Request, snapshot: Snapshot, wanted: Filter) -> Response:
    """The records since a cut. If they are too many, the latest, and how many were left out."""
    links, since = _Links(request, snapshot), offsets_in(request.query_params.get("after", ""))
    page = await snapshot.page(wanted, since, snapshot.ends, forward=False, most=_MOST_TAILED)
    check_same_topic(request, snapshot)
    return _streamed(
        request,
        "records/tail",
        **await _rows(snapshot, links, page.hits),
        skipped=page.left,
        deleted=snapshot.deleted_after(since),
        older=links.beyond(since | page.reached, False),
        tail=links.beyond(since | snapshot.ends, True, part="tail"),
    )


async def _rows(snapshot: Snapshot, links: _Links, hits: list[Hit]) -> dict[str, Any]:
    topic, decoded = snapshot.topic, await snapshot.decode(hits)
    about = {"name": topic.name, "topic_id": topic.id.hex(), "leaderless": snapshot.leaderless}
    return about | {"hits": hits, "decoded": decoded, "links": links, "show": showing}


def _streamed(request: Request, template: str, **values: Any) -> Response:
    """Many records, or a large one, take longer to render than a client may wait."""
    pieces = map(str.encode, text_of(request, template, **values))
    return StreamingResponse(in_chunks(pieces), media_type="text/html")


ROUTES = [Route("/topics/{topic}/records", records)]
