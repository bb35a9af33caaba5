"""From the method and the URL of a request to a call of the registry."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec

from ..coordinators.schemas.calls import Call, CallingUser, Options
from ..coordinators.schemas.errors import Code, RegistryError
from ..coordinators.schemas.records import MAX_INT
from ..coordinators.schemas.state import LATEST
from ..coordinators.schemas.subjects import context_named, within

_CONFIG = {"GET": "config", "PUT": "set_config", "DELETE": "delete_config"}
_MODE = {"GET": "mode", "PUT": "set_mode", "DELETE": "delete_mode"}
#: The operation of each method. A path that ends in /schema gives only the text of the schema.
_PATHS = {
    "schemas/ids/{id}": {"GET": "by_id"},
    "subjects/{subject}/versions": {"GET": "versions", "POST": "register"},
    "subjects/{subject}/versions/{version}": {"GET": "version", "DELETE": "delete_version"},
    "subjects/{subject}": {"POST": "look_up", "DELETE": "delete_subject"},
    "subjects": {"GET": "subjects"},
    "subjects/{subject}/metadata": {"GET": "latest_with_metadata"},
    "subjects/{subject}/versions/{version}/schema": {"GET": "version"},
    "subjects/{subject}/versions/{version}/referencedby": {"GET": "referenced_by"},
    "schemas": {"GET": "schemas"},
    "schemas/types": {"GET": "types"},
    "schemas/ids/{id}/schema": {"GET": "by_id"},
    "schemas/ids/{id}/subjects": {"GET": "subjects_of_id"},
    "schemas/ids/{id}/versions": {"GET": "versions_of_id"},
    "schemas/guids/{guid}": {"GET": "by_guid"},
    "schemas/guids/{guid}/ids": {"GET": "ids_of_guid"},
    "compatibility/subjects/{subject}/versions": {"POST": "test"},
    "compatibility/subjects/{subject}/versions/{version}": {"POST": "test"},
    "config": _CONFIG,
    "config/{subject}": _CONFIG,
    "mode": _MODE,
    "mode/{subject}": _MODE,
    "contexts": {"GET": "contexts"},
    "contexts/{context}": {"DELETE": "delete_context"},
    "v1/metadata/id": {"GET": "cluster_id"},
    "": {"GET": "root", "POST": "root"},
}
_ROUTES = [
    (re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", path)), methods, path.endswith("/schema"))
    for path, methods in _PATHS.items()
]
# Any path may follow this, and then means the subjects and ids of that context.
_IN_CONTEXT = re.compile(r"contexts/([^/]+)/(.+)")
_OPTIONS = {each.encode_name: each.default for each in msgspec.structs.fields(Options)}


def call_of(
    method: str, path: str, query: str, body: bytes, user: CallingUser | None
) -> tuple[Call, bool]:
    """Also whether only the schema's text is wanted. The path is still escaped."""
    path, context = path.strip("/"), ""
    if prefixed := _IN_CONTEXT.fullmatch(path):
        path, context = prefixed[2], context_named(_unescaped(prefixed[1]))
    for pattern, methods, only_text in _ROUTES:
        if match := pattern.fullmatch(path):
            operation = methods.get("GET" if method == "HEAD" else method)
            if operation is None:
                raise RegistryError(Code.METHOD_NOT_ALLOWED, "HTTP 405 Method Not Allowed")
            parts = {name: _unescaped(text) for name, text in match.groupdict().items()}
            return _call(operation, parts, parse_qsl(query), context, body, user), only_text
    raise _not_found()


def _call(
    operation: str,
    parts: dict[str, str],
    query: list[tuple[str, str]],
    context: str,
    body: bytes,
    user: CallingUser | None,
) -> Call:
    subject, id = parts.get("subject", ""), 0
    if "context" in parts:
        context = context_named(parts["context"])
    if "id" in parts:
        if (number := _number(parts["id"])) is None:
            raise _not_found()
        subject, id = dict(query).get("subject", ""), number
    version = _version(parts["version"]) if "version" in parts else 0
    guid, options = parts.get("guid", "").lower(), _options(query, context)
    return Call(operation, within(context, subject), version, id, guid, options, body, user)


def _options(query: list[tuple[str, str]], context: str) -> Options:
    given: dict[str, Any] = {}
    for name, text in query:
        match _OPTIONS.get(name):
            case bool():
                given[name] = text.lower() == "true"
            case tuple():
                given.setdefault(name, []).append(text)
            case str() | int():
                given[name] = text
    if context:
        given["subjectPrefix"] = within(context, given.get("subjectPrefix", ""))
    try:
        return msgspec.convert(given, Options, strict=False)
    except msgspec.ValidationError as error:
        raise RegistryError(Code.BAD_REQUEST, f"A query parameter is wrong: {error}") from None


def _unescaped(part: str) -> str:
    try:
        return unquote(part, errors="strict")
    except UnicodeDecodeError:
        raise RegistryError(Code.BAD_REQUEST, "The path is not UTF-8.") from None


def _number(text: str) -> int | None:
    is_int = re.fullmatch(r"-?[0-9]{1,10}", text) and abs(int(text)) <= MAX_INT
    return int(text) if is_int else None


def _version(text: str) -> int:
    number = LATEST if text.strip().lower() == "latest" else _number(text.strip())
    if number is None or not (number == LATEST or number > 0):
        text = f"The specified version {text!r:.80} is not a valid version id."
        raise RegistryError(Code.INVALID_VERSION, f"{text} Give a number from 1, or latest.")
    return number


def _not_found() -> RegistryError:
    return RegistryError(Code.NOT_FOUND, "HTTP 404 Not Found")
