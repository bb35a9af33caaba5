"""The pages of the built-in schema registry. Looking never takes `_schemas` over."""

from contextlib import suppress
from difflib import unified_diff
from typing import Any

import msgspec
import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...coordinators.schemas.calls import Call, CallingUser, Options
from ...coordinators.schemas.errors import RegistryError
from ...coordinators.schemas.subjects import topic_of
from ..console import context_of
from ..rendering import asked_number, paged, render

_PATIENCE_SECONDS = 4
# Comparing takes time that can grow with the square of the lines.
_MOST_LINES_COMPARED = 5000
_NOT_IN_USE = "The built-in schema registry has not been used yet. Serve it with --registry-port."
_WITH_DELETED = Options(deleted=True, reference_format="qualified")


async def _ask(request: Request, call: Call) -> Any:
    """The API's own answer to the visitor, in plain lists and dicts."""
    _, visitor = context_of(request)
    if not visitor.broker.cluster.image.has_registry:
        raise HTTPException(404, _NOT_IN_USE)
    call = msgspec.structs.replace(call, user=CallingUser(visitor.principal, visitor.client_host))
    with trio.move_on_after(_PATIENCE_SECONDS):
        try:
            return msgspec.to_builtins(await visitor.broker.schemas().ask(call))
        except RegistryError as error:
            raise HTTPException(error.number.status, error.text) from None
    raise HTTPException(503, "The schema registry does not answer: _schemas has no leader.")


async def subjects(request: Request) -> Response:
    _, visitor = context_of(request)
    wanted, latest, empty = request.query_params.get("q", "").lower(), [], _NOT_IN_USE
    if visitor.broker.cluster.image.has_registry:
        latest = await _ask(request, Call("schemas", options=Options(latest_only=True)))
        empty = "No subject matches." if wanted else "There is no subject that you may see."
    rows = [each for each in latest if wanted in each["subject"].lower()]
    return render(request, "subjects", subjects=paged(request, rows), empty=empty)


async def subject(request: Request) -> Response:
    """One version, and how it differs from the one before it or from `against`."""
    _, visitor = context_of(request)
    asked = request.query_params
    name = asked.get("name", "")
    signed = Options(deleted=True, deleted_as_negative=True)
    versions: list[int] = await _ask(request, Call("versions", name, options=signed))
    numbers = list(map(abs, versions))
    number = asked_number(request, "version", max(0, *versions) or numbers[-1])
    against = asked_number(request, "against", max((n for n in numbers if n < number), default=0))
    shown = await _ask(request, Call("version", name, number, options=_WITH_DELETED))
    older = None
    if against:
        older = await _ask(request, Call("version", name, against, options=_WITH_DELETED))
    text, difference = await trio.to_thread.run_sync(_laid_out, shown, older)
    inherited = Options(default_to_global=True)
    topic = topic_of(name)
    return render(
        request,
        "subject",
        name=name,
        topic=topic if topic and topic in visitor.broker.cluster.image.topics else None,
        versions=versions,
        shown=shown,
        text=text,
        against=against,
        difference=difference,
        config=await _ask(request, Call("config", name, options=inherited)),
        mode=(await _ask(request, Call("mode", name, options=inherited)))["mode"],
    )


def _laid_out(shown: dict[str, Any], older: dict[str, Any] | None) -> tuple[str, list[str] | None]:
    """Its text, and the difference unless there is no older version or it is too long."""
    lines, old_lines = _lines(shown), _lines(older) if older else []
    if not older or max(len(lines), len(old_lines)) > _MOST_LINES_COMPARED:
        return "\n".join(lines), None
    # The first two lines of a difference name its files.
    return "\n".join(lines), list(unified_diff(old_lines, lines, lineterm=""))[2:]


def _lines(version: dict[str, Any]) -> list[str]:
    """The schema, and below it whatever else its id stands for."""
    text: str = version["schema"]
    if version["schemaType"] != "PROTOBUF":
        with suppress(msgspec.DecodeError, RecursionError):  # Another registry stored it.
            text = msgspec.json.format(text, indent=2)
    for part in ("references", "metadata", "ruleSet"):
        if part in version:
            laid_out = msgspec.json.format(msgspec.json.encode(version[part]), indent=2)
            text = f"{text.rstrip()}\n\n{part}: {laid_out.decode()}"
    return text.splitlines()


ROUTES = [Route("/schemas", subjects), Route("/subject", subject)]
