"""Narrows a fault to some partitions of a request, and reorders the partitions of a reply."""

from collections.abc import Callable
from typing import Any

from ....protocol.api import Api
from ....protocol.errors import ErrorCode
from ...metadata.image import Image
from ...monitoring.contents import partitions_in, with_partitions
from .refusal import RefusedItems, refuse


def refuse_partitions(
    api: Api[Any, Any],
    version: int,
    request: Any,
    code: ErrorCode,
    image: Image,
    chosen: Callable[[str, int], bool],
) -> RefusedItems | None:
    """Like `refuse`, for the partitions that are `chosen` by topic and index."""
    refusal = refuse(api, version, with_partitions(request, image, chosen), code)
    if refusal is not None and refusal.results_field:
        rest = with_partitions(request, image, lambda *partition: not chosen(*partition))
        refusal.rest = rest if any(partitions_in(rest, image)) else None
    return refusal


def reverse_partitions(reply: Any) -> None:
    """Of a Fetch or a ShareFetch. Clients hand out records in the order of the reply."""
    reply.responses.reverse()
    for topic in reply.responses:
        topic.partitions.reverse()
