"""Whole records as files: in the JSON that `klamm produce --json` takes, or as their bytes."""

import binascii
import logging
from collections.abc import AsyncIterator, Iterator
from functools import partial
from itertools import chain

import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Send

from ....protocol.errors import KafkaError
from ....protocol.records import Buffer
from ...client.client import CommandError
from ..forms import number_in
from .access import check_same_topic, cut_from, record_at, snapshot_for
from .filters import Filter
from .pieces import in_chunks, line_of, pieces_of
from .scan import Cut, Hit
from .showing import is_binary
from .snapshot import Snapshot

_log = logging.getLogger(__name__)

_RECORDS_AT_A_TIME = 5000
_DECODED_AT_A_TIME = 200
# A quota may be raised while a download waits for it.
_QUOTA_LOOK_SECONDS = 0.5


class _Download(StreamingResponse):
    def __init__(self, name: str, chunks: AsyncIterator[bytes]) -> None:
        # A topic's name has only characters that are safe here.
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        super().__init__(chunks, 200, headers, "application/octet-stream")

    async def stream_response(self, send: Send) -> None:
        """After a failure the reply is left without its end, so that the browser reports it."""
        try:
            await super().stream_response(send)
        except (KafkaError, CommandError, HTTPException, OSError) as error:
            _log.warning("A download from the console was cut short: %s", error)


async def matches(request: Request) -> Response:
    """Oldest first, and without the records that are known to be aborted."""
    wanted = Filter(request.query_params)
    snapshot = await snapshot_for(request, number_in(request.query_params, "partition", 0))
    if snapshot.leaderless:
        raise HTTPException(503, "A partition has no leader, so the file would not be whole.")
    after = await cut_from(request, snapshot) or snapshot.starts
    return _Download(f"{snapshot.topic.name}.jsonl", _all_lines(request, snapshot, wanted, after))


async def _all_lines(
    request: Request, snapshot: Snapshot, wanted: Filter, after: Cut
) -> AsyncIterator[bytes]:
    read = partial(snapshot.page, forward=True, most=_RECORDS_AT_A_TIME, with_aborted=False)
    while True:
        page = await read(wanted, after, snapshot.ends)
        check_same_topic(request, snapshot)
        for at in range(0, len(page.hits), _DECODED_AT_A_TIME):
            lines = await _lines(snapshot, page.hits[at : at + _DECODED_AT_A_TIME])
            async for chunk in in_chunks(lines):
                yield chunk
        if not page.left:
            return
        after = page.reached
        while pause := snapshot.client.reading_pause():
            await trio.sleep(min(pause, _QUOTA_LOOK_SECONDS))


async def _lines(snapshot: Snapshot, hits: list[Hit]) -> Iterator[Buffer]:
    decoded = await snapshot.decode(hits)

    def line(hit: Hit) -> Iterator[Buffer]:
        found = decoded.get((hit.partition, hit.record.offset))
        texts = found.texts if found else {}
        return line_of(snapshot.topic.name, hit.partition, hit.record, hit.outcome, texts)

    return chain.from_iterable(map(line, hits))


def _text_or_hex(data: bytes) -> Iterator[Buffer]:
    yield from map(binascii.hexlify, pieces_of(data)) if is_binary(data) else pieces_of(data)


async def one_record(request: Request) -> Response:
    """`kind` is json for all of it, key or value for those bytes, or text for the value to copy."""
    partition, offset, kind = (request.path_params[it] for it in ("partition", "offset", "kind"))
    snapshot, hit = await record_at(request, partition, offset)
    if kind == "json":
        pieces = await _lines(snapshot, [hit])
    elif kind in ("key", "value"):
        pieces = pieces_of(getattr(hit.record, kind) or b"")
    elif kind == "text":
        decoded = (await snapshot.decode([hit])).get((partition, offset))
        pieces = _text_or_hex((decoded.record if decoded else hit.record).value or b"")
    else:
        raise HTTPException(404, "A record comes as json, key, value or text.")
    return _Download(f"{snapshot.topic.name}-{partition}-{offset}.{kind}", in_chunks(pieces))


ROUTES = [
    Route("/topics/{topic}/records.jsonl", matches),
    Route("/topics/{topic}/records/{partition:int}-{offset:int}.{kind}", one_record),
]
