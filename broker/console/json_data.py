"""The JSON API's topics, records, groups, waits and time. `json_api.py` has the faults."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct
from starlette.requests import Request

from ...protocol import records as wire
from ..client import arranging
from ..client.json_lines import decode_placed, encode_record
from ..controller.topics import DEFAULT, NewTopic
from ..http.bodies import body_of
from ..sandbox import groups
from ..sandbox.ageing import Timeouts, milliseconds_past
from ..sandbox.records import Record
from ..sandbox.sandbox import Sandbox
from ..sandbox.searching import Search
from ..sandbox.view import PATIENCE_SECONDS

T = TypeVar("T")

Seconds = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Work = Callable[[Sandbox, Request], Awaitable[object]]


class Body(Struct, forbid_unknown_fields=True):
    pass


class Wait(Body):
    timeout: Seconds = PATIENCE_SECONDS


class _Change(Body):
    partitions: Count | None = None
    configs: dict[str, str | int | float | bool | None] = {}

    def settings(self) -> dict[str, str | None]:
        return {
            name: it if it is None or isinstance(it, str) else msgspec.json.encode(it).decode()
            for name, it in self.configs.items()
        }


class _NewTopic(_Change, kw_only=True):
    name: str
    replicas: Count | None = None


class _Records(Body):
    records: list[Raw]
    subject: str | None = None
    schema_version: int | None = None
    message: str | None = None
    key_subject: str | None = None


class _Reading(Body):
    partition: int | None = None
    uncommitted: bool = False


class _Group(Body):
    id: str


class _Offsets(Body):
    group: str
    topic: str
    to: int | str | dict[int, int]


class _Time(Body):
    seconds: Annotated[float, Meta(ge=0, le=1e12)]
    timeouts: list[Timeouts] = []


class _RecordsWait(Wait, kw_only=True):
    topic: str
    count: Count = 1


class _RecordWait(Wait, kw_only=True):
    topic: str
    key: str | None = None


class _Silence(Body):
    topic: str
    key: str | None = None
    beyond: Count = 0
    seconds: Seconds = 1


class _GroupWait(Wait, kw_only=True):
    group: str
    members: Count | None = None


class _LagWait(Wait, kw_only=True):
    group: str
    topics: list[str] = []


async def read(request: Request, kind: type[T]) -> T:
    if request.method == "GET":
        return msgspec.convert(dict(request.query_params), kind, strict=False)
    return msgspec.json.decode(await body_of(request) or b"{}", type=kind)


async def _topics(sandbox: Sandbox, request: Request) -> object:
    return sandbox.topics()


async def _topic(sandbox: Sandbox, request: Request) -> object:
    name = request.path_params["topic"]
    count = len(sandbox.view.topic(name).partitions)
    return {"name": name, "leaders": [sandbox.leader(name, index) for index in range(count)]}


async def _create_topic(sandbox: Sandbox, request: Request) -> None:
    new = await read(request, _NewTopic)
    partitions, replicas = (DEFAULT if n is None else n for n in (new.partitions, new.replicas))
    configs = {name: text for name, text in new.settings().items() if text is not None}
    await sandbox.create_topic(NewTopic(new.name, partitions, replicas, configs=configs))


async def _alter_topic(sandbox: Sandbox, request: Request) -> None:
    change, name = await read(request, _Change), request.path_params["topic"]
    await arranging.alter_topic(sandbox.view, name, change.partitions, change.settings())


async def _delete_topic(sandbox: Sandbox, request: Request) -> None:
    await sandbox.delete_topic(request.path_params["topic"])


async def _produce(sandbox: Sandbox, request: Request) -> object:
    given = await read(request, _Records)
    placed = [decode_placed(bytes(each)) for each in given.records]
    partitions, contents = [index for index, _ in placed], [record for _, record in placed]
    await _encode(sandbox, contents, "key", given.key_subject)
    await _encode(sandbox, contents, "value", given.subject, given.schema_version, given.message)
    written = await sandbox.produce(request.path_params["topic"], contents, partitions)
    return list(map(_shown, written))


async def _encode(
    sandbox: Sandbox,
    contents: list[wire.Record],
    part: Literal["key", "value"],
    subject: str | None,
    version: int | None = None,
    message: str | None = None,
) -> None:
    if subject is None:
        if version is not None or message is not None:
            raise ValueError("schema_version and message need a subject.")
        return
    if (encoder := await sandbox.encoder(subject, version, message)) is None:
        raise ValueError(f"The schema registry has no subject {subject}, or not that version.")
    for record in contents:
        if (text := getattr(record, part)) is not None:
            setattr(record, part, encoder.of_text(text))


async def _records(sandbox: Sandbox, request: Request) -> object:
    wanted, topic = await read(request, _Reading), request.path_params["topic"]
    found = await sandbox.records(topic, wanted.partition, uncommitted=wanted.uncommitted)
    return list(map(_shown, found))


def _shown(record: Record) -> Raw:
    """As `klamm consume --json` prints it."""
    content = wire.Record(record.key, record.value, list(record.headers), record.timestamp)
    content.offset = record.offset
    decoded = {f"decoded_{part}": Raw(text) for part, text in record.decoded().items()}
    return Raw(encode_record(record.topic, record.partition, content, **decoded))


async def _groups(sandbox: Sandbox, request: Request) -> object:
    return groups.group_ids(sandbox.view)


async def _group(sandbox: Sandbox, request: Request) -> object:
    described = groups.describe(sandbox.view, (await read(request, _Group)).id)
    return _shown_group(described)


def _shown_group(group: groups.GroupInfo) -> dict[str, Any]:
    def by_topic(numbers: dict[groups.TopicPartition, int]) -> dict[str, dict[int, int]]:
        nested: dict[str, dict[int, int]] = {}
        for (topic, index), number in numbers.items():
            nested.setdefault(topic, {})[index] = number
        return nested

    numbers = {"offsets": by_topic(group.offsets), "lag": by_topic(group.lag)}
    return msgspec.structs.asdict(group) | numbers


async def _set_offsets(sandbox: Sandbox, request: Request) -> object:
    wanted = await read(request, _Offsets)
    return await arranging.set_offsets(sandbox.view, wanted.group, wanted.topic, wanted.to)


async def _advance_time(sandbox: Sandbox, request: Request) -> None:
    time = await read(request, _Time)
    await sandbox.ageing.advance(milliseconds_past(time.seconds), time.timeouts)


async def _report(sandbox: Sandbox, request: Request) -> object:
    return {"report": await sandbox.report()}


async def _wait_for_records(sandbox: Sandbox, request: Request) -> object:
    wait = await read(request, _RecordsWait)
    return list(map(_shown, await sandbox.wait_for_records(wait.topic, wait.count, wait.timeout)))


def _search(sandbox: Sandbox, topic: str, key: str | None) -> Search:
    return Search(sandbox, topic, None if key is None else key.encode(), None)


async def _wait_for_record(sandbox: Sandbox, request: Request) -> object:
    wait = await read(request, _RecordWait)
    return _shown(await _search(sandbox, wait.topic, wait.key).first(wait.timeout))


async def _assert_no_records(sandbox: Sandbox, request: Request) -> None:
    silence = await read(request, _Silence)
    await _search(sandbox, silence.topic, silence.key).assert_none(silence.beyond, silence.seconds)


async def _wait_for_group(sandbox: Sandbox, request: Request) -> object:
    wait = await read(request, _GroupWait)
    return _shown_group(await sandbox.wait_for_group(wait.group, wait.members, wait.timeout))


async def _wait_for_no_lag(sandbox: Sandbox, request: Request) -> object:
    wait = await read(request, _LagWait)
    return _shown_group(await sandbox.wait_for_no_lag(wait.group, wait.topics, wait.timeout))


ROUTES: list[tuple[str, str, Work]] = [
    ("GET", "/topics", _topics),
    ("POST", "/topics", _create_topic),
    ("GET", "/topics/{topic}", _topic),
    ("PATCH", "/topics/{topic}", _alter_topic),
    ("DELETE", "/topics/{topic}", _delete_topic),
    ("GET", "/topics/{topic}/records", _records),
    ("POST", "/topics/{topic}/records", _produce),
    ("GET", "/groups", _groups),
    # A group's id may be any text, such as "..", so it cannot be part of a path.
    ("GET", "/group", _group),
    ("POST", "/set-offsets", _set_offsets),
    ("POST", "/advance-time", _advance_time),
    ("GET", "/report", _report),
    ("POST", "/wait-for-records", _wait_for_records),
    ("POST", "/wait-for-record", _wait_for_record),
    ("POST", "/assert-no-records", _assert_no_records),
    ("POST", "/wait-for-group", _wait_for_group),
    ("POST", "/wait-for-no-lag", _wait_for_no_lag),
]
