"""The routes, and the HTTP server that runs them on the brokers' event loop."""

import logging

import hypercorn.trio
import msgspec
import trio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ...protocol.errors import ErrorCode, KafkaError
from ..client.client import Refusal
from ..host.failures import first_cause
from ..launch import Brokers
from . import actions, metrics, pages
from .access import AccessMiddleware
from .console import Console
from .explanations import explain
from .json_api import JsonApi, as_json
from .port import Port
from .rendering import compile_templates, render

_log = logging.getLogger(__name__)

_RESTART_SECONDS = 1
# A link that continues a search or a tail holds an offset for each partition.
_LONGEST_HEAD = 256 * 1024
_EXPECTED = (HTTPException, KafkaError, Refusal, ValueError, msgspec.DecodeError, OSError)
_MISSING = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.GROUP_ID_NOT_FOUND)


async def serve(port: Port, brokers: Brokers) -> None:
    if not brokers.nodes:  # They were stopped while this was loading.
        return
    async with trio.open_nursery() as nursery:
        console = Console(port, brokers, nursery)
        door = AccessMiddleware(_application(console), console)
        nursery.start_soon(trio.to_thread.run_sync, compile_templates)
        config = hypercorn.Config()
        config.errorlog = _log
        config.include_server_header = False
        config.h11_max_incomplete_size = _LONGEST_HEAD
        while True:
            config.bind = [f"fd://{port.socket.dup().detach()}"]
            try:
                await hypercorn.trio.serve(door, config)  # type: ignore[arg-type]
            except Exception:  # What one connection raises ends the server. The brokers go on.
                _log.exception("The console's server failed, and starts again")
            await trio.sleep(_RESTART_SECONDS)


def _application(console: Console) -> Starlette:
    routes = [
        Route("/", pages.overview),
        Route("/topics", actions.create_topic, methods=["POST"]),
        Route("/topics/{topic}", pages.topic),
        Route("/topics/{topic}/delete", actions.delete_topic, methods=["POST"]),
        Route("/topics/{topic}/records", pages.records),
        Route("/topics/{topic}/records", actions.send_record, methods=["POST"]),
        # A group's id may be any text, such as "..", so it cannot be part of a path.
        Route("/group", pages.group),
        Route("/group/reset", actions.reset_offsets, methods=["POST"]),
        Route("/brokers", pages.brokers),
        Route("/clients", pages.clients),
        Route("/healthz", metrics.healthz),
        Route("/metrics", metrics.metrics),
        *JsonApi(console.sandbox).routes(),
        Mount("/static", StaticFiles(packages=[(__package__, "static")])),
    ]
    handlers = dict.fromkeys((*_EXPECTED, ExceptionGroup), _refuse)
    return Starlette(routes=routes, exception_handlers=handlers)


async def _refuse(request: Request, failure: Exception) -> Response:
    error = first_cause(failure)
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, KafkaError):
        code, text = error.code, error.message or explain(error.code.name)
        denied = code.name.endswith("AUTHORIZATION_FAILED")
        passing = code.retriable or code is ErrorCode.BROKER_NOT_AVAILABLE
        status = 403 if denied else 404 if code in _MISSING else 503 if passing else 400
    elif isinstance(error, _EXPECTED):
        status, text = 503 if isinstance(error, OSError) else 400, str(error)
    else:
        raise error
    if request.url.path.startswith("/api/"):
        return as_json({"error": text}, status)
    return render(request, "refusal", status, text=text, status=status)
