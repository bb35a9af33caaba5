"""The console's routes."""

import msgspec
import trio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ...protocol.errors import ErrorCode, KafkaError
from ..client.client import CommandError
from ..host.failures import first_cause
from ..http import server
from ..http.access import AccessMiddleware
from ..launch import Brokers
from ..sandbox.sandbox import Sandbox
from . import metrics
from .console import Console
from .explanations import explain
from .json_api import JsonApi, as_json
from .pages import admin, clients, groups, overview, subjects, topics
from .pages import brokers as brokers_page
from .port import ConsolePort
from .records import downloads, sending
from .records import page as records
from .rendering import compile_templates, render

_PARTS = (
    overview,
    topics,
    records,
    downloads,
    sending,
    groups,
    subjects,
    brokers_page,
    clients,
    admin,
)
_EXPECTED = (HTTPException, KafkaError, CommandError, ValueError, msgspec.DecodeError, OSError)
_STATUS_OF = {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: 404,
    ErrorCode.GROUP_ID_NOT_FOUND: 404,
    ErrorCode.THROTTLING_QUOTA_EXCEEDED: 429,
}


async def serve(port: ConsolePort, brokers: Brokers, sandbox: Sandbox | None) -> None:
    async with trio.open_nursery() as nursery:
        console = Console(port, brokers, nursery)
        if sandbox is not None:
            console.sandbox = sandbox
        nursery.start_soon(trio.to_thread.run_sync, compile_templates)
        await server.serve(
            port, brokers, AccessMiddleware(_application(console), port, console.view)
        )


def _application(console: Console) -> Starlette:
    routes = [
        *(route for part in _PARTS for route in part.ROUTES),
        Route("/healthz", metrics.healthz),
        Route("/metrics", metrics.metrics),
        *JsonApi().routes(),
        Mount("/static", StaticFiles(packages=[(__package__, "static")])),
    ]
    handlers = dict.fromkeys((*_EXPECTED, ExceptionGroup), _refuse)
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.state.console = console
    return app


async def _refuse(request: Request, failure: Exception) -> Response:
    error = first_cause(failure)
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, KafkaError):
        code, text = error.code, error.message or explain(error.code.name)
        denied = code.name.endswith("AUTHORIZATION_FAILED")
        passing = code.retriable or code is ErrorCode.BROKER_NOT_AVAILABLE
        status = 403 if denied else _STATUS_OF.get(code, 503 if passing else 400)
    elif isinstance(error, _EXPECTED):
        status, text = 503 if isinstance(error, OSError) else 400, str(error)
    else:
        raise error
    if request.url.path.startswith("/api/"):
        return as_json({"error": text}, status)
    return render(request, "refusal", status, text=text, status=status)
