"""The brokers, and where each partition lies."""

from collections import Counter

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...config.listeners import protocols_by_name
from ...metadata.image import NO_LEADER
from ..console import context_of
from ..rendering import paged, render


async def brokers(request: Request) -> Response:
    console, visitor = context_of(request)
    image = console.view.image
    partitions = [each for each in image.partitions() if visitor.sees_topic(each[0].name)]
    # Those in trouble come first, and the internal ones last.
    partitions.sort(
        key=lambda e: (
            e[2].leader != NO_LEADER,
            len(e[2].isr) == len(e[2].replicas),
            e[0].internal,
            e[0].name,
        )
    )
    return render(
        request,
        "brokers",
        image=image,
        protocols=protocols_by_name(visitor.broker.settings.listener_security_protocol_map),
        local=[each.cluster.node_id for each in console.view.running()],
        leads=Counter(each.leader for _, _, each in partitions),
        holds=Counter(node for _, _, each in partitions for node in each.replicas),
        partitions=paged(request, partitions),
    )


ROUTES = [Route("/brokers", brokers)]
