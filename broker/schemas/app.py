"""The registry as an ASGI application. Each request becomes one call to a broker's service."""

from contextlib import suppress
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .. import formats
from ..coordinators.schemas.calls import Call, CallingUser
from ..coordinators.schemas.errors import Code, RegistryError
from ..http import server
from ..http.access import AccessMiddleware, Visitor
from ..http.bodies import BodyTooLarge, body_of
from ..http.port import Port
from ..launch import Brokers
from ..sandbox.view import View
from .routes import call_of

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"


async def serve(port: Port, brokers: Brokers) -> None:
    view = View(brokers)
    await server.serve(port, brokers, AccessMiddleware(_application, port, view, _turn_away))


async def _application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        for step in ("startup", "shutdown"):
            await receive()
            await send({"type": f"lifespan.{step}.complete"})
    elif scope["type"] == "http":
        with suppress(ClientDisconnect):
            await (await _respond(Request(scope, receive)))(scope, receive, send)


async def _respond(request: Request) -> Response:
    scope = request.scope
    visitor: Visitor = scope["visitor"]
    try:
        call, only_text = call_of(
            scope["method"],
            scope["raw_path"].decode("latin-1"),
            scope["query_string"].decode("latin-1"),
            await body_of(request),
            CallingUser(visitor.principal, visitor.client_host),
        )
        result = await _answer(visitor, call)
    except BodyTooLarge as error:
        return _refusal(Code.TOO_LARGE, str(error))
    except RegistryError as error:
        return _refusal(error.number, error.text)
    if result is None:
        return Response(status_code=204)
    content = result["schema"] if only_text else msgspec.json.encode(result)
    return Response(content, media_type=_MEDIA_TYPE)


async def _answer(visitor: Visitor, call: Call) -> Any:
    match call.operation:
        case "root":
            return {}
        case "types":
            return sorted(formats.TYPES)
        case "cluster_id":
            kafka = visitor.broker.cluster.image.cluster_id
            clusters = {"kafka-cluster": kafka, "schema-registry-cluster": "schema-registry"}
            return {"scope": {"path": [], "clusters": clusters}, "id": ""}
    return await visitor.broker.schemas().ask(call)


def _refusal(code: Code, text: str) -> Response:
    content = msgspec.json.encode({"error_code": code, "message": text})
    return Response(content, code.status, media_type=_MEDIA_TYPE)


def _turn_away(text: str, status: int) -> Response:
    return _refusal(Code.NOT_LOGGED_IN if status == 401 else Code.FORBIDDEN, text.strip())
