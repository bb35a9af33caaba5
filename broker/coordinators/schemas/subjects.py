"""Names of subjects. A context is a space of subjects with ids of its own.

`:.staging:orders-value` is a subject of the context `:.staging:`, and the default context is the
empty string. A scope is what a config or a mode is set on: a subject or a whole context.
"""

import re

from .errors import Code, RegistryError

EVERY_CONTEXT = ":*:"
#: The scope behind all contexts.
GLOBAL = ":.__GLOBAL:"
#: In each context, the hidden subject of the schemas that outlived a reset. Version n has id n.
KEPT = "__kept"

_RESERVED = ("__GLOBAL", "__EMPTY", KEPT)
_LONGEST = 1000
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")


def split(subject: str) -> tuple[str, str]:
    """Its context, and its name in there."""
    if not subject.startswith((":.", EVERY_CONTEXT)):
        return "", subject
    context, _, name = subject[1:].partition(":")
    return ("" if context == "." else f":{context}:"), name


def context_of(subject: str) -> str:
    return split(subject)[0]


def context_name(context: str) -> str:
    """As the API lists it: `.staging`, or `.` for the default."""
    return context.strip(":") or "."


def context_named(name: str) -> str:
    """The dot and the colons may be left out."""
    return context_of(f":.{name.strip(':').removeprefix('.')}:")


def within(context: str, subject: str) -> str:
    """The full name of a subject that is in `context` unless it names another."""
    own, name = split(subject)
    return (own or context) + name


def is_kept(subject: str) -> bool:
    return split(subject)[1] == KEPT


def covers(scope: str, subject: str) -> bool:
    return scope in (subject, context_of(subject), GLOBAL)


def has_prefix(subject: str, prefix: str) -> bool:
    """As in Confluent's registry, a prefix without a context is compared with the full name."""
    context, start = split(prefix)
    if context == EVERY_CONTEXT:
        return split(subject)[1].startswith(start)
    return subject.startswith(context + start)


def topic_of(subject: str) -> str | None:
    """The topic whose keys or values it describes."""
    topic, _, part = split(subject)[1].rpartition("-")
    return topic if topic and part in ("key", "value") else None


def check_scope(scope: str) -> None:
    context, name = split(scope)
    if len(scope) > _LONGEST:
        raise RegistryError(Code.INVALID_SUBJECT, f"A subject has at most {_LONGEST} characters.")
    if name in _RESERVED or context == EVERY_CONTEXT or _CONTROL.search(scope):
        raise _invalid(scope)


def check_subject(subject: str) -> None:
    check_scope(subject)
    context, name = split(subject)
    if not name or context == GLOBAL:
        raise _invalid(subject)


def _invalid(subject: str) -> RegistryError:
    return RegistryError(Code.INVALID_SUBJECT, f"{subject!r} is not a valid subject.")
