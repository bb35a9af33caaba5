"""What the forms do. Each needs the rights that a client would."""

from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ...protocol.acl import Operation, ResourceType
from ...protocol.records import Codec, Record
from ..client import groups, topics
from ..client.offsets import parse_position
from ..client.writer import Writer
from ..http.bodies import body_of
from .console import context_of

_TOPIC = ResourceType.TOPIC


async def _form(request: Request) -> dict[str, str]:
    """Without its empty fields. Browsers send each line break as CR LF."""
    fields = parse_qsl((await body_of(request)).decode(), max_num_fields=20)
    return {name: text.replace("\r\n", "\n") for name, text in fields}


def _pairs(text: str) -> list[tuple[str, str]]:
    lines = [line.partition("=") for line in text.splitlines() if line.strip()]
    for name, equals, _ in lines:
        if not equals:
            raise ValueError(f"{name!r} is not NAME=VALUE.")
    return [(name.strip(), value.strip()) for name, _, value in lines]


def _count(form: dict[str, str], name: str, least: int = 1) -> int | None:
    if name not in form:
        return None
    if not form[name].isdecimal() or not least <= int(form[name]) < 2**15:
        raise ValueError(f"{name.capitalize()} must be a number from {least} to {2**15 - 1}.")
    return int(form[name])


def _done(request: Request, path: str) -> Response:
    context_of(request)[0].survey.outdate()
    return RedirectResponse(path, 303)


async def create_topic(request: Request) -> Response:
    (console, visitor), form = context_of(request), await _form(request)
    name = form.get("name", "").strip()
    if not visitor.may_on_cluster(Operation.CREATE):
        visitor.check(Operation.CREATE, _TOPIC, name)
    if len(name) > 1000:
        raise ValueError("That name is too long.")
    sizes = _count(form, "partitions"), _count(form, "replicas")
    await topics.create_topic(
        console.client.for_visitor(visitor), name, *sizes, dict(_pairs(form.get("configs", "")))
    )
    return _done(request, f"/topics/{name}")


async def delete_topic(request: Request) -> Response:
    (console, visitor), form = context_of(request), await _form(request)
    name = request.path_params["topic"]
    if not visitor.may_on_cluster(Operation.DELETE):
        visitor.check(Operation.DELETE, _TOPIC, name)
    if form.get("confirm") != console.view.topic(name).name:
        raise ValueError("To delete the topic, type its name.")
    await topics.delete_topic(console.client.for_visitor(visitor), name)
    return _done(request, "/")


async def send_record(request: Request) -> Response:
    (console, visitor), form = context_of(request), await _form(request)
    name = request.path_params["topic"]
    visitor.check(Operation.WRITE, _TOPIC, name)
    console.view.topic(name)
    key = form["key"].encode() if "key" in form else None
    value = None if "tombstone" in form else form.get("value", "").encode()
    if "encode_key" in form or "encode_value" in form:
        from .record_schemas import RecordSchemas

        schemas = RecordSchemas(visitor, name)
        if key is not None and "encode_key" in form:
            key = await schemas.encode("key", key)
        if value is not None and "encode_value" in form:
            value = await schemas.encode("value", value, form.get("message"))
    headers = [(header, text.encode()) for header, text in _pairs(form.get("headers", ""))]
    writer = Writer(
        console.client.for_visitor(visitor), name, Codec.NONE, _count(form, "partition", 0)
    )
    await writer.start()
    await writer.write([Record(key, value, headers)])
    may_read = visitor.may(Operation.READ, _TOPIC, name)
    return _done(request, f"/topics/{name}/records" if may_read else f"/topics/{name}")


async def reset_offsets(request: Request) -> Response:
    (console, visitor), form = context_of(request), await _form(request)
    group, topic = request.query_params.get("id", ""), form.get("topic", "")
    visitor.check(Operation.READ, ResourceType.GROUP, group)
    visitor.check(Operation.READ, _TOPIC, topic)
    console.view.topic(topic)
    position = parse_position(form.get("to", "").strip())
    await groups.reset_offsets(console.client.for_visitor(visitor), group, position, [topic])
    return _done(request, f"/group?{urlencode({'id': group})}")
