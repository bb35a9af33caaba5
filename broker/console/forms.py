"""Reading what a form has sent, and answering it.

A form's handler ends in one of three ways. It raises, and the error is shown inside the form.
It returns `preview`, and is sent again once the visitor agrees. Or it returns `done`.
"""

import re
from collections.abc import Mapping
from datetime import UTC
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import trio
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from ..client.offsets import Position, parse_position
from ..http.bodies import body_of
from .console import context_of
from .rendering import render

Form = dict[str, str]


async def form_of(request: Request) -> Form:
    """Without its empty fields. Browsers send each line break as CR LF."""
    try:
        body = (await body_of(request)).decode()
        # In a thread, since a record's value may have a million escapes.
        fields = await trio.to_thread.run_sync(partial(parse_qsl, body, max_num_fields=20))
    except UnicodeDecodeError:
        raise ValueError("A form must be sent in UTF-8.") from None
    return {name: text.replace("\r\n", "\n") for name, text in fields}


def pairs_in(text: str) -> list[tuple[str, str]]:
    lines = [line.partition("=") for line in text.split("\n") if line.strip()]
    for name, equals, _ in lines:
        if not equals:
            raise ValueError(f"{name!r} is not NAME=VALUE.")
    return [(name.strip(), value.strip()) for name, _, value in lines]


def number_in(form: Mapping[str, str], name: str, least: int = 1) -> int | None:
    if not (text := form.get(name, "").strip()):
        return None
    if not re.fullmatch("[0-9]{1,5}", text) or not least <= int(text) < 2**15:
        raise ValueError(f"{name.capitalize()} must be a number from {least} to {2**15 - 1}.")
    return int(text)


def position_in(text: str) -> Position:
    """The pages show times in UTC, so they are read in UTC."""
    return parse_position(text.strip().removesuffix("UTC").rstrip(), UTC)


def offsets_text(offsets: Mapping[int, int]) -> str:
    """Offsets by partition, for a link or a hidden field."""
    return "_".join(f"{index}-{offset}" for index, offset in offsets.items())


def offsets_in(text: str) -> dict[int, int]:
    pairs = [re.fullmatch("([0-9]{1,9})-([0-9]{1,18})", each) for each in text.split("_") if each]
    if not all(pairs):
        raise ValueError("The offsets in this link are damaged.")
    return {int(pair[1]): int(pair[2]) for pair in pairs if pair}


def preview(request: Request, form: Form, template: str, plan: str, **values: Any) -> Response:
    """Shows what the form would do. If the visitor agrees, it comes again with `plan` in its
    field `confirmed`. The template extends preview.html."""
    return render(request, template, form=form, plan=plan, **values)


def done(request: Request, path: str, notice: str) -> Response:
    """Leads to `path`, where the script shows `notice`."""
    context_of(request)[0].survey.outdate()
    if "x-requested-with" in request.headers:
        return JSONResponse({"path": path, "notice": notice})
    return RedirectResponse(path, 303)
