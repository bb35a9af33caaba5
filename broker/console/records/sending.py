"""The forms that send a record: a new one, or a stored one again."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....protocol.acl import Operation, ResourceType
from ....protocol.client_rules import partition_of_key
from ....protocol.records import Codec, Record
from ...client.reader import size_of
from ...client.writer import IdempotentWriter
from ..console import context_of
from ..forms import done, form_of, number_in, offsets_in, pairs_in
from .access import record_at


async def send_record(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    name = request.path_params["topic"]
    visitor.check(Operation.WRITE, ResourceType.TOPIC, name)
    console.view.topic(name)
    key = form["key"].encode() if "key" in form else None
    value = None if "tombstone" in form else form.get("value", "").encode()
    if "encode_key" in form or "encode_value" in form:
        from .schemas import RecordSchemas

        schemas = RecordSchemas(visitor, name, console.side_process)
        if key is not None and "encode_key" in form:
            key = await schemas.encode("key", key)
        if value is not None and "encode_value" in form:
            value = await schemas.encode("value", value, form.get("message"))
    headers = [(header, text.encode()) for header, text in pairs_in(form.get("headers", ""))]
    return await _send(request, name, number_in(form, "partition", 0), Record(key, value, headers))


async def send_again(request: Request) -> Response:
    """The same bytes, with a new timestamp. In its own topic it keeps its partition.

    It is compressed as it was, or it might not fit a batch any more.
    """
    (console, visitor), form = context_of(request), await form_of(request)
    places = offsets_in(form.get("record", ""))
    if len(places) != 1:
        raise ValueError("Choose one record to send again.")
    snapshot, hit = await record_at(request, *places.popitem())
    name, old = form.get("topic", "").strip() or snapshot.topic.name, hit.record
    visitor.check(Operation.WRITE, ResourceType.TOPIC, name)
    console.view.topic(name)
    partition = hit.partition if name == snapshot.topic.name else None
    return await _send(request, name, partition, Record(old.key, old.value, old.headers), hit.codec)


async def _send(
    request: Request, name: str, partition: int | None, record: Record, codec: Codec = Codec.NONE
) -> Response:
    console, visitor = context_of(request)
    run_if_large = console.side_process.run_if_large
    if partition is None and record.key:  # The writer would hash a long key on the event loop.
        place = partial(partition_of_key, record.key, len(console.view.topic(name).partitions))
        partition = await run_if_large(len(record.key), place)
    client = console.client.for_visitor(visitor)
    writer = IdempotentWriter(
        client, name, codec, partition, partial(run_if_large, size_of(record))
    )
    await writer.start()
    await writer.write([record])
    may_read = visitor.may(Operation.READ, ResourceType.TOPIC, name)
    path = f"/topics/{name}/records" if may_read else f"/topics/{name}"
    return done(request, path, f"Sent the record to {name}.")


ROUTES = [
    Route("/topics/{topic}/records", send_record, methods=["POST"]),
    Route("/topics/{topic}/records/again", send_again, methods=["POST"]),
]
