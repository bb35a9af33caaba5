"""The forms that add partitions to a topic, and that empty it."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .....protocol.acl import Operation, ResourceType
from ....client import topics
from ....client.offsets import LATEST, Position
from ...console import context_of, described_topic, refuse_internal
from ...forms import done, form_of, number_in, offsets_in, offsets_text, preview


async def add_partitions(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    name = described_topic(request)
    visitor.check(Operation.ALTER, ResourceType.TOPIC, name)
    refuse_internal(console, name)
    if (total := number_in(form, "total")) is None:
        raise ValueError("Say how many partitions the topic is to have.")
    await topics.add_partitions(console.client.for_visitor(visitor), name, total)
    return done(request, f"/topics/{name}", f"{name} now has {total} partitions.")


async def empty_topic(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    name, client = described_topic(request), console.client.for_visitor(visitor)
    visitor.check(Operation.DELETE, ResourceType.TOPIC, name)
    refuse_internal(console, name)
    topic_id = console.view.topic(name).id.hex()
    if "confirmed" not in form:
        cuts = await topics.truncate_topic(client, name, Position(LATEST), dry_run=True)
        ends = offsets_text({each.partition: each.new_start_offset for each in cuts})
        count = sum(each.new_start_offset - each.old_start_offset for each in cuts)
        return preview(request, form, "admin/empty_preview", f"{topic_id}:{ends}", count=count)
    # Only what was counted goes, and not what has been written since.
    shown_id, _, ends = form["confirmed"].partition(":")
    if shown_id != topic_id:
        raise ValueError("The topic was created anew since the preview. Nothing was deleted.")
    await topics.delete_before(client, name, offsets_in(ends))
    return done(request, f"/topics/{name}", f"Emptied the topic {name}.")


ROUTES = [
    Route("/topics/{topic}/partitions", add_partitions, methods=["POST"]),
    Route("/topics/{topic}/empty", empty_topic, methods=["POST"]),
]
