"""Templates, and how they show numbers, times, bytes and charts. What they insert is escaped."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby, zip_longest
from typing import Any, TypeVar

import jinja2
import msgspec
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from .explanations import explain, is_routine

T = TypeVar("T")

_ROWS = 100
# Controls, and the marks that reorder text.
_INVISIBLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse("".join(text_of(request, template, **values)), status)


def text_of(request: Request, template: str, /, **values: Any) -> Iterator[str]:
    """A page in pieces, each made when it is asked for."""
    page = _templates.get_template(f"{template}.html")
    return page.generate(values, request=request, asked=request.query_params)


class Page(msgspec.Struct):
    rows: Sequence[Any]
    total: int
    #: Links, where there are such pages.
    earlier: str
    later: str


def asked_number(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, "").strip()
    if text and not re.fullmatch("[0-9]{1,18}", text):
        raise ValueError(f"In the address, “{name}” must be a whole number.")
    return int(text) if text else default


def paged(request: Request, rows: Sequence[T], name: str = "page") -> Page:
    last = max(math.ceil(len(rows) / _ROWS), 1)
    number = min(max(asked_number(request, name, 1), 1), last)

    def link(to: int) -> str:
        return f"?{request.url.include_query_params(**{name: to}).query}" if 0 < to <= last else ""

    shown = rows[(number - 1) * _ROWS : number * _ROWS]
    return Page(shown, len(rows), link(number - 1), link(number + 1))


def span_of(times: Sequence[float]) -> dict[str, Any]:
    """How many points a chart has, and how far back its left edge lies."""
    seconds = times[-1] - times[0] if times else 0
    ago = f"{seconds / 60:.0f} min ago" if seconds > 90 else f"{seconds:.0f} s ago"
    return {"points": len(times), "label": ago if seconds else ""}


def summed(series: Iterable[Sequence[float]]) -> list[float]:
    """Of series that end at the same point."""
    return [sum(each) for each in zip_longest(*map(reversed, series), fillvalue=0.0)][::-1]


def plot(values: Sequence[float], count: int, kind: str) -> dict[str, Any]:
    """A line in a 100 by 100 box, whose top is a round number.

    It breaks off where a value is NaN, which stands for unknown. Before a series begins, a
    "rate" was 0, and a "lag" was not known.
    """
    earlier = 0.0 if count and kind == "rate" else math.nan
    padded = [earlier] * (max(count, 2) - len(values)) + list(values)
    highest = max(1, *padded)  # NaN is never greater.
    unit = 10 ** math.floor(math.log10(highest))
    top = next(unit * step for step in (1, 2, 4, 6, 8, 10) if unit * step >= highest)
    across = 100 / (len(padded) - 1)
    points = [(round(at * across, 1), round(100 - 100 * v / top, 1)) for at, v in enumerate(padded)]
    latest = padded[-1] if count else None
    runs = groupby(points, lambda point: math.isnan(point[1]))
    return {"runs": [list(run) for gap, run in runs if not gap], "top": top, "latest": latest}


def _number(value: float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    return f"{value:.1f}" if 0 < value < 10 and value != int(value) else f"{value:,.0f}"


def _moment(milliseconds: int) -> str:
    try:
        moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
    except (ValueError, OverflowError, OSError):  # A producer may send any number.
        return str(milliseconds)
    return f"{moment:%Y-%m-%d %H:%M:%S}.{milliseconds % 1000:03}"


def _labelled(cells: Markup, headings: Sequence[str]) -> Markup:
    """Gives each cell of a row its heading. Inserted text is escaped, so it holds no `<td`."""
    first, *rest = cells.split(Markup("<td"))
    return first + Markup().join(
        Markup('<td data-label="{}"{}').format(heading.lstrip(">"), cell)
        for heading, cell in zip(headings, rest, strict=True)
    )


def visible(value: object) -> object:
    if type(value) is not str:
        return value
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), value)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=visible,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"number": _number, "moment": _moment, "plot": plot, "labelled": _labelled}
_templates.globals |= {"explain": explain, "is_routine": is_routine}


def compile_templates() -> None:
    for name in _templates.list_templates():
        _templates.get_template(name)
