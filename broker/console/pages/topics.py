"""A topic's details, and the forms that create and delete one."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....protocol.acl import Operation, ResourceType
from ...client import topics
from ..console import context_of, described_topic, refuse_internal
from ..findings import findings
from ..forms import done, form_of, number_in, pairs_in
from ..rendering import paged, render, span_of
from .groups import group_rows


async def topic(request: Request) -> Response:
    console, visitor = context_of(request)
    name, sample = described_topic(request), await console.survey.current()
    configs = None
    if visitor.may(Operation.DESCRIBE_CONFIGS, ResourceType.TOPIC, name):
        configs = sample.image.topic_configs(name)
    return render(
        request,
        "topic",
        name=name,
        sample=sample,
        findings=findings(console, visitor, sample, topic=name),
        partitions=paged(request, list(enumerate(sample.image.topic(name).partitions))),
        groups=[row for row in group_rows(console, visitor, sample) if name in row["topics"]],
        configs=configs,
        throughput=console.survey.rates.get(name, ()),
        span=span_of(console.survey.times),
    )


async def create_topic(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    name = form.get("name", "").strip()
    if not visitor.may_on_cluster(Operation.CREATE):
        visitor.check(Operation.CREATE, ResourceType.TOPIC, name)
    if len(name) > 1000:
        raise ValueError("That name is too long.")
    sizes = number_in(form, "partitions"), number_in(form, "replicas")
    await topics.create_topic(
        console.client.for_visitor(visitor), name, *sizes, dict(pairs_in(form.get("configs", "")))
    )
    return done(request, f"/topics/{name}", f"Created the topic {name}.")


async def delete_topic(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    name = request.path_params["topic"]
    if not visitor.may_on_cluster(Operation.DELETE):
        visitor.check(Operation.DELETE, ResourceType.TOPIC, name)
    refuse_internal(console, name)
    if form.get("confirm") != console.view.topic(name).name:
        raise ValueError("To delete the topic, type its name.")
    await topics.delete_topic(console.client.for_visitor(visitor), name)
    return done(request, "/", f"Deleted the topic {name}.")


ROUTES = [
    Route("/topics", create_topic, methods=["POST"]),
    Route("/topics/{topic}", topic),
    Route("/topics/{topic}/delete", delete_topic, methods=["POST"]),
]
