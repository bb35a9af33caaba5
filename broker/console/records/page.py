"""A topic's records."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....protocol.acl import Operation, ResourceType
from ....protocol.records import Codec, Record
from ...client.offsets import EARLIEST, LATEST, Position, list_offsets, parse_position, resolve
from ...client.writer import IdempotentWriter
from ...metadata.image import NO_LEADER
from ..console import context_of, described_topic
from ..findings import findings
from ..forms import done, form_of, number_in, pairs_in
from ..rendering import render
from . import browse


async def records(request: Request) -> Response:
    """With `tail`, only the rows that are new since `cursor`."""
    console, visitor = context_of(request)
    name, asked, client = described_topic(request), request.query_params, console.client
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
        from .schemas import RecordSchemas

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
        skipped="tail" in asked and found.skipped,
        partitions=len(partitions),
        leaderless=len(partitions) - len(led),
        onward=link(found.cursor),
        tail=link(ends, tail=1),
    )


async def send_record(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    name = request.path_params["topic"]
    visitor.check(Operation.WRITE, ResourceType.TOPIC, name)
    console.view.topic(name)
    key = form["key"].encode() if "key" in form else None
    value = None if "tombstone" in form else form.get("value", "").encode()
    if "encode_key" in form or "encode_value" in form:
        from .schemas import RecordSchemas

        schemas = RecordSchemas(visitor, name)
        if key is not None and "encode_key" in form:
            key = await schemas.encode("key", key)
        if value is not None and "encode_value" in form:
            value = await schemas.encode("value", value, form.get("message"))
    headers = [(header, text.encode()) for header, text in pairs_in(form.get("headers", ""))]
    writer = IdempotentWriter(
        console.client.for_visitor(visitor), name, Codec.NONE, number_in(form, "partition", 0)
    )
    await writer.start()
    await writer.write([Record(key, value, headers)])
    may_read = visitor.may(Operation.READ, ResourceType.TOPIC, name)
    return done(
        request, f"/topics/{name}/records" if may_read else f"/topics/{name}", "Sent the record."
    )


ROUTES = [
    Route("/topics/{topic}/records", records),
    Route("/topics/{topic}/records", send_record, methods=["POST"]),
]
