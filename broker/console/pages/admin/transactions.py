"""The open transactions, and the forms that abort one."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .....protocol.acl import Operation, ResourceType
from .....protocol.errors import KafkaError
from ....client import transactions
from ....client.client import CommandError
from ...console import context_of
from ...forms import done, form_of, offsets_in
from ...rendering import paged, render


async def open_transactions(request: Request) -> Response:
    console, visitor = context_of(request)
    sample = await console.survey.current()
    rows = [
        (each, [it for it in each.topics if visitor.sees_topic(it.topic)])
        for each in sorted(sample.transactions, key=lambda each: each.transaction_start_time_ms)
        if visitor.may(Operation.DESCRIBE, ResourceType.TRANSACTIONAL_ID, each.transactional_id)
    ]
    hanging, doubt = [], ""
    try:
        held_back = await console.survey.held_back(sample)
        keys = [key for key in held_back if visitor.may(Operation.READ, ResourceType.TOPIC, key[0])]
        hanging = await transactions.find_hanging(console.client.for_visitor(visitor), keys)
    except KafkaError as error:
        doubt = error.message or "A broker did not answer."
    except (CommandError, OSError) as error:
        doubt = str(error)
    if not doubt and (sample.incomplete or sample.troubled()[1]):
        doubt = "Part of the cluster does not answer."
    return render(
        request, "admin/transactions", rows=paged(request, rows), hanging=hanging, doubt=doubt
    )


async def abort(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    name, client = request.query_params.get("id", ""), console.client.for_visitor(visitor)
    for operation in (Operation.DESCRIBE, Operation.WRITE):
        visitor.check(operation, ResourceType.TRANSACTIONAL_ID, name)
    started = (await transactions.describe_transaction(client, name)).started
    if started is None or f"{started.timestamp():.0f}" != form.get("started"):
        raise ValueError("That transaction has ended meanwhile. Nothing was aborted.")
    await transactions.abort_transaction(client, name)
    return done(request, "/transactions", f"Aborted the transaction of {name}.")


async def abort_hanging(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    topic = form.get("topic", "")
    visitor.check(Operation.READ, ResourceType.TOPIC, topic)
    if not visitor.may_on_cluster(Operation.CLUSTER_ACTION):
        visitor.check_on_cluster(Operation.ALTER)
    console.view.topic(topic)
    if len(places := offsets_in(form.get("at", ""))) != 1:
        raise ValueError("The form must name one partition and offset.")
    index, offset = places.popitem()
    await transactions.abort_hanging(console.client.for_visitor(visitor), topic, index, offset)
    return done(request, "/transactions", f"Aborted the transaction in {topic}-{index}.")


ROUTES = [
    Route("/transactions", open_transactions),
    Route("/transactions/abort", abort, methods=["POST"]),
    Route("/transactions/abort-hanging", abort_hanging, methods=["POST"]),
]
