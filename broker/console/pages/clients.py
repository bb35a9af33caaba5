"""Who is connected, and the errors that they were sent."""

from collections import Counter

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....protocol.acl import Operation
from ...api.registry import peer_of
from ..console import context_of
from ..rendering import paged, render


async def clients(request: Request) -> Response:
    console, visitor = context_of(request)
    visitor.check_on_cluster(Operation.DESCRIBE)
    connected = Counter(
        (call.client_id, call.client_host, call.principal, call.broker.cluster.node_id)
        for call in console.connections()
        if peer_of(call) is None
    )
    errors = console.traffic.sent_errors
    seen = [
        (error, count, errors.latest[error])
        for error, count in reversed(errors.items())
        if not error.topic or visitor.sees_topic(error.topic)
    ]
    return render(
        request,
        "clients",
        scope=console.scope(),
        clients=paged(request, sorted(connected.items())),
        errors=paged(request, seen, "errors"),
    )


ROUTES = [Route("/clients", clients)]
