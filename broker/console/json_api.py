"""Reset and faults as JSON, for test suites in any language."""

from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...protocol.acl import Operation
from ..http.bodies import body_of
from ..sandbox.interception.faults import Fault
from ..sandbox.interception.interceptor import Injected
from ..sandbox.sandbox import Sandbox
from .console import Console, context_of

T = TypeVar("T")


class _Reset(Struct, forbid_unknown_fields=True):
    keep_groups: list[str] = []


class _Outage(Struct, forbid_unknown_fields=True):
    action: Literal["stop", "kill", "start"]


class _Cut(Struct, forbid_unknown_fields=True):
    brokers: list[int]


class _Move(Struct, forbid_unknown_fields=True):
    topic: str
    partition: int = 0
    to: int | None = None


class _Rebalance(Struct, forbid_unknown_fields=True):
    group: str


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


async def _read(request: Request, kind: type[T]) -> T:
    return msgspec.json.decode(await body_of(request), type=kind)


class JsonApi:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._ids = count(1)
        # Also those that are used up, so that a test can still ask for their hits.
        self._faults: dict[int, Injected] = {}

    @property
    def _sandbox(self) -> Sandbox:
        return self._console.sandbox

    def routes(self) -> list[Route]:
        return [
            _route("POST", "/reset", self._reset),
            _route("GET", "/errors", self._errors),
            _route("GET", "/faults", self._list_faults),
            _route("POST", "/faults", self._add_fault),
            _route("GET", "/faults/{id:int}", self._show_fault),
            _route("DELETE", "/faults/{id:int}", self._remove_fault),
            _route("POST", "/brokers/{id:int}", self._outage),
            _route("POST", "/cut-off", self._cut),
            _route("POST", "/move-leader", self._move_leader),
            _route("POST", "/rebalance", self._rebalance),
        ]

    async def _reset(self, request: Request) -> None:
        wanted = msgspec.json.decode(await body_of(request) or b"{}", type=_Reset)
        self._faults.clear()
        await self._sandbox.reset(wanted.keep_groups)

    async def _errors(self, request: Request) -> object:
        errors = self._sandbox.interceptor.errors
        return [asdict(error) | {"count": times} for error, times in errors.items()]

    async def _list_faults(self, request: Request) -> object:
        return [self._shown(id) for id in self._faults]

    async def _add_fault(self, request: Request) -> object:
        fault, id = await _read(request, Fault), next(self._ids)
        self._faults[id] = self._sandbox.interceptor.add(fault)
        return self._shown(id)

    async def _show_fault(self, request: Request) -> object:
        return self._shown(request.path_params["id"])

    async def _remove_fault(self, request: Request) -> object:
        shown = self._shown(request.path_params["id"])
        self._sandbox.interceptor.remove(self._faults.pop(shown["id"]))
        return shown

    def _shown(self, id: int) -> dict[str, Any]:
        if id not in self._faults:
            raise HTTPException(404, f"There is no fault {id}.")
        injected = self._faults[id]
        requests = [asdict(each) for each in injected.requests]
        for each in requests:
            del each["body"]  # It may hold records and passwords.
        return {"id": id, **asdict(injected.fault), "hits": injected.hits, "requests": requests}

    async def _outage(self, request: Request) -> None:
        action, node_id = (await _read(request, _Outage)).action, request.path_params["id"]
        if action == "start":
            await self._sandbox.outages.start(node_id)
        else:
            await self._sandbox.outages.stop(node_id, kill=action == "kill")

    async def _cut(self, request: Request) -> None:
        await self._sandbox.outages.cut((await _read(request, _Cut)).brokers)

    async def _move_leader(self, request: Request) -> object:
        move = await _read(request, _Move)
        leader = await self._sandbox.outages.move_leader(move.topic, move.partition, move.to)
        return {"leader": leader}

    async def _rebalance(self, request: Request) -> None:
        self._sandbox.rebalance((await _read(request, _Rebalance)).group)


def _route(method: str, path: str, work: Callable[[Request], Awaitable[object]]) -> Route:
    async def endpoint(request: Request) -> Response:
        console, visitor = context_of(request)
        if not console.port.sandbox:
            raise HTTPException(403, "This needs a broker run with --ephemeral or --http-control.")
        visitor.check_on_cluster(Operation.ALTER)
        result = await work(request)
        console.survey.outdate()
        return as_json({} if result is None else result)

    return Route(f"/api{path}", endpoint, methods=[method])
