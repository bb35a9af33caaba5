"""From a request to the records that it may read."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ....protocol.acl import Operation, ResourceType
from ...metadata.image import Topic
from ..console import context_of, described_topic
from ..forms import position_in
from .scan import Cut, Hit
from .snapshot import Snapshot


def readable_topic(request: Request) -> Topic:
    """Links carry the topic's id, since their offsets mean nothing in another of the same name."""
    (console, visitor), name = context_of(request), described_topic(request)
    visitor.check(Operation.READ, ResourceType.TOPIC, name)
    topic = console.view.topic(name)
    _check_id(topic, request.query_params.get("id", topic.id.hex()))
    return topic


def check_same_topic(request: Request, snapshot: Snapshot) -> None:
    """For after a read. Records are fetched by the topic's name, which another may have taken."""
    _check_id(readable_topic(request), snapshot.topic.id.hex())


def _check_id(topic: Topic, expected: str) -> None:
    if topic.id.hex() != expected:
        raise HTTPException(404, f"The topic {topic.name} was deleted, and a new one has its name.")


async def snapshot_for(request: Request, partition: int | None) -> Snapshot:
    (console, visitor), topic = context_of(request), readable_topic(request)
    client, schemas = console.client.for_visitor(visitor), None
    client.check_reading_quota()
    if visitor.broker.cluster.image.has_registry:
        from .schemas import RecordSchemas

        schemas = RecordSchemas(visitor, topic.name, console.side_process)
    committed = "committed" in request.query_params
    return await Snapshot(client, topic, console.side_process, schemas, partition, committed).look()


async def cut_from(request: Request, snapshot: Snapshot) -> Cut | None:
    """Where the field From points, if it is filled in."""
    since = request.query_params.get("from", "").strip()
    if since == "last":
        return await snapshot.cut_before_the_last()
    return await snapshot.cut_at(position_in(since)) if since else None


async def record_at(request: Request, partition: int, offset: int) -> tuple[Snapshot, Hit]:
    snapshot = await snapshot_for(request, partition)
    if (hit := await snapshot.record(partition, offset)) is None:
        raise HTTPException(404, f"Partition {partition} has no record at offset {offset} now.")
    check_same_topic(request, snapshot)
    return snapshot, hit
