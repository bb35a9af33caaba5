"""What `LocalCluster` offers, as JSON, for test suites in any language."""

from itertools import count
from typing import Any, Literal

import msgspec
from msgspec.structs import asdict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...protocol.acl import Operation
from ..sandbox.interception.faults import Fault
from ..sandbox.interception.interceptor import Injected
from ..sandbox.sandbox import Sandbox
from ..sandbox.searching import UnexpectedRecords
from .console import context_of
from .json_data import ROUTES, Body, Count, Wait, Work, read


class _Reset(Body):
    keep_groups: list[str] = []


class _Outage(Body):
    action: Literal["stop", "kill", "start"]


class _Cut(Body):
    brokers: list[int]


class _Move(Body):
    topic: str
    partition: int = 0
    to: int | None = None


class _Coordinated(Body):
    group: str | None = None
    transactional_id: str | None = None

    def __post_init__(self) -> None:
        if (self.group is None) == (self.transactional_id is None):
            raise ValueError("Name either a group or a transactional_id.")


class _CoordinatorMove(_Coordinated):
    to: int | None = None


class _HitsWait(Wait, kw_only=True):
    fault: int
    count: Count = 1


class _Chaos(Body):
    seed: int | None


class _Rebalance(Body):
    group: str


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


class JsonApi:
    def __init__(self) -> None:
        self._ids = count(1)
        # Also those that are used up, so that a test can still ask for their hits.
        self._faults: dict[int, Injected] = {}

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
            _route("GET", "/coordinator", self._coordinator),
            _route("POST", "/move-coordinator", self._move_coordinator),
            _route("POST", "/rebalance", self._rebalance),
            _route("POST", "/chaos", self._chaos),
            _route("POST", "/wait-for-hits", self._wait_for_hits),
            *(_route(*each) for each in ROUTES),
        ]

    async def _reset(self, sandbox: Sandbox, request: Request) -> None:
        wanted = await read(request, _Reset)
        self._faults.clear()
        await sandbox.reset(wanted.keep_groups)

    async def _errors(self, sandbox: Sandbox, request: Request) -> object:
        errors = sandbox.interceptor.errors
        return [asdict(error) | {"count": times} for error, times in errors.items()]

    async def _list_faults(self, sandbox: Sandbox, request: Request) -> object:
        return [self._shown(id) for id in self._faults]

    async def _add_fault(self, sandbox: Sandbox, request: Request) -> object:
        fault, id = await read(request, Fault), next(self._ids)
        self._faults[id] = sandbox.add_fault(fault)
        return self._shown(id)

    async def _show_fault(self, sandbox: Sandbox, request: Request) -> object:
        return self._shown(request.path_params["id"])

    async def _remove_fault(self, sandbox: Sandbox, request: Request) -> object:
        shown = self._shown(request.path_params["id"])
        sandbox.interceptor.remove(self._faults.pop(shown["id"]))
        return shown

    async def _wait_for_hits(self, sandbox: Sandbox, request: Request) -> object:
        wait = await read(request, _HitsWait)
        injected = self._injected(wait.fault)
        await sandbox.wait_for_hits(injected, wait.count, wait.timeout)
        return self._shown(wait.fault)

    async def _chaos(self, sandbox: Sandbox, request: Request) -> None:
        sandbox.set_chaos((await read(request, _Chaos)).seed)

    def _injected(self, id: int) -> Injected:
        if id not in self._faults:
            raise HTTPException(404, f"There is no fault {id}.")
        return self._faults[id]

    def _shown(self, id: int) -> dict[str, Any]:
        injected = self._injected(id)
        requests = [asdict(each) for each in injected.requests]
        for each in requests:
            del each["body"]  # It may hold records and passwords.
        return {"id": id, **asdict(injected.fault), "hits": injected.hits, "requests": requests}

    async def _outage(self, sandbox: Sandbox, request: Request) -> None:
        action, node_id = (await read(request, _Outage)).action, request.path_params["id"]
        if action == "start":
            await sandbox.outages.start(node_id)
        else:
            await sandbox.outages.stop(node_id, kill=action == "kill")

    async def _cut(self, sandbox: Sandbox, request: Request) -> None:
        await sandbox.outages.cut((await read(request, _Cut)).brokers)

    async def _move_leader(self, sandbox: Sandbox, request: Request) -> object:
        move = await read(request, _Move)
        leader = await sandbox.outages.move_leader(move.topic, move.partition, move.to)
        return {"leader": leader}

    async def _coordinator(self, sandbox: Sandbox, request: Request) -> object:
        of = await read(request, _Coordinated)
        place = await sandbox.coordinated_at(of.group, of.transactional_id)
        return {"coordinator": sandbox.leader(*place)}

    async def _move_coordinator(self, sandbox: Sandbox, request: Request) -> object:
        move = await read(request, _CoordinatorMove)
        place = await sandbox.coordinated_at(move.group, move.transactional_id)
        return {"coordinator": await sandbox.outages.move_leader(*place, move.to)}

    async def _rebalance(self, sandbox: Sandbox, request: Request) -> None:
        sandbox.rebalance((await read(request, _Rebalance)).group)


def _route(method: str, path: str, work: Work) -> Route:
    async def endpoint(request: Request) -> Response:
        console, visitor = context_of(request)
        if not console.port.sandbox:
            raise HTTPException(403, "This needs a broker run with --ephemeral or --http-control.")
        visitor.check_on_cluster(Operation.ALTER)
        sandbox = console.sandbox
        await sandbox.moves.over()
        try:
            result = await work(sandbox, request)
        except (TimeoutError, UnexpectedRecords) as error:
            # Not 408, which some clients answer by sending the request again.
            return as_json({"error": str(error), "report": await sandbox.report()}, 409)
        console.survey.outdate()
        return as_json({} if result is None else result)

    return Route(f"/api{path}", endpoint, methods=[method])
