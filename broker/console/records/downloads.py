"""Whole records as files: in the JSON that `klamm produce --json` takes, or as their bytes."""

import logging
from collections.abc import AsyncIterator
from functools import partial

import msgspec
import trio
from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Send

from ....protocol.errors import KafkaError
from ...client.client import CommandError
from ...client.json_lines import encode_record
from ..forms import number_in, position_in
from .access import record_at, snapshot_for
from .filters import Filter
from .scan import Cut, Hit
from .showing import is_binary
from .snapshot import Snapshot

_log = logging.getLogger(__name__)

_RECORDS_AT_A_TIME = 5000
_LINES_BETWEEN_PAUSES = 200
_BYTES = "application/octet-stream"


class _Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """After a failure the reply is left without its end, so that the browser reports it."""
        try:
            await super().stream_response(send)
        except (KafkaError, CommandError, TimeoutError) as error:
            _log.warning("A download from the console was cut short: %s", error)


def _saved_as(name: str) -> dict[str, str]:
    """A topic's name has only characters that are safe here."""
    return {"Content-Disposition": f'attachment; filename="{name}"'}


async def matches(request: Request) -> Response:
    """Oldest first. Aborted records are left out, since the file could not mark them."""
    asked = request.query_params
    wanted = Filter(asked)
    snapshot = await snapshot_for(request, number_in(asked, "partition", 0))
    if snapshot.leaderless:
        raise HTTPException(503, "A partition has no leader, so the file would not be whole.")
    since = asked.get("from", "").strip()
    after = await snapshot.cut_at(position_in(since)) if since else snapshot.starts
    headers = _saved_as(f"{snapshot.topic.name}.jsonl")
    return _Download(_all_lines(snapshot, wanted, after), 200, headers, _BYTES)


async def _all_lines(snapshot: Snapshot, wanted: Filter, after: Cut) -> AsyncIterator[bytes]:
    read = partial(snapshot.page, forward=True, most=_RECORDS_AT_A_TIME, with_aborted=False)
    while True:
        page = await read(wanted, after, snapshot.ends)
        for at in range(0, len(page.hits), _LINES_BETWEEN_PAUSES):
            yield await _lines(snapshot, page.hits[at : at + _LINES_BETWEEN_PAUSES])
        if not page.left:
            return
        after = page.reached
        await trio.sleep(snapshot.client.reading_pause())


async def _lines(snapshot: Snapshot, hits: list[Hit]) -> bytes:
    decoded, lines = await snapshot.decode(hits), []
    for hit in hits:
        record, more = hit.record, {}
        if found := decoded.get((hit.partition, record.offset)):
            for part in found.parts:
                more[f"decoded_{part}"] = msgspec.json.decode(getattr(found.record, part))
        # What is large was read as a view.
        key, value = (it and bytes(it) for it in (record.key, record.value))
        headers = [(name, it and bytes(it)) for name, it in record.headers]
        record = replace(record, key=key, value=value, headers=headers)
        lines.append(encode_record(snapshot.topic.name, hit.partition, record, **more) + b"\n")
    return b"".join(lines)


async def one_record(request: Request) -> Response:
    """`kind` is json for all of it, key or value for those bytes, or text for the value to copy."""
    partition, offset, kind = (request.path_params[it] for it in ("partition", "offset", "kind"))
    snapshot, hit = await record_at(request, partition, offset)
    if kind == "json":
        data = await _lines(snapshot, [hit])
    elif kind in ("key", "value"):
        data = bytes(getattr(hit.record, kind) or b"")
    elif kind == "text":
        decoded = (await snapshot.decode([hit])).get((partition, offset))
        data = bytes((decoded.record if decoded else hit.record).value or b"")
        data = data.hex().encode() if is_binary(data) else data
    else:
        raise HTTPException(404, "A record comes as json, key, value or text.")
    name = f"{snapshot.topic.name}-{partition}-{offset}.{kind}"
    return Response(data, 200, _saved_as(name), _BYTES)


ROUTES = [
    Route("/topics/{topic}/records.jsonl", matches),
    Route("/topics/{topic}/records/{partition:int}-{offset:int}.{kind}", one_record),
]
