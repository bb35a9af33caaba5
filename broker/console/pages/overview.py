"""The first page: every topic and group."""

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...monitoring.lag import Lag
from ..console import context_of
from ..findings import findings
from ..rendering import paged, render, span_of, summed
from .groups import group_rows


async def overview(request: Request) -> Response:
    console, visitor = context_of(request)
    sample, rates = await console.survey.current(), console.survey.rates
    wanted = request.query_params.get("q", "").lower()
    mine = [t for n, t in sorted(sample.image.topics.items()) if visitor.sees_topic(n)]
    mine = [topic for topic in mine if not topic.internal]
    groups = group_rows(console, visitor, sample)
    total = Lag.of([each for row in groups for each in row["group"].offsets])
    if sample.lacks_groups:
        total = replace(total, unknown=total.unknown + 1)
    return render(
        request,
        "overview",
        sample=sample,
        findings=findings(console, visitor, sample),
        topics=paged(request, [topic for topic in mine if wanted in topic.name.lower()]),
        groups=paged(request, [g for g in groups if wanted in g["group"].name.lower()], "groups"),
        rates=rates,
        throughput=summed(rates[topic.name] for topic in mine if topic.name in rates),
        lag=summed([*(row["history"] for row in groups), console.survey.gaps]),
        total_lag=total,
        span=span_of(console.survey.times),
    )


ROUTES = [Route("/", overview)]
