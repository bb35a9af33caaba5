"""The documents that a $ref can reach: the schema, its references and the drafts' own schemas."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from referencing import Registry, Resource, Specification
from referencing.exceptions import NoSuchResource
from referencing.jsonschema import DRAFT4, DRAFT6, DRAFT7, DRAFT201909, DRAFT202012

DRAFTS = {
    "draft-04": DRAFT4,
    "draft-06": DRAFT6,
    "draft-07": DRAFT7,
    "draft/2019-09": DRAFT201909,
    "draft/2020-12": DRAFT202012,
}
_DRAFT_URL = re.compile(rf"https?://json-schema\.org/({'|'.join(DRAFTS)})/schema#?")


def draft_of(document: Any) -> str:
    match = isinstance(document, dict) and _DRAFT_URL.fullmatch(str(document.get("$schema")))
    return match[1] if match else "draft-07"


def registry_of(root: Any, references: Mapping[str, Any], draft: str) -> tuple[Registry[Any], str]:
    """With the root's URI in it. It knows only what it is given, and never fetches."""
    specification: Specification[Any] = DRAFTS[draft]

    def resource(document: Any) -> Resource[Any]:
        return specification.create_resource(_with_defs(document))

    main = resource(root)
    base = (main.id() or "").rstrip("#")
    known = {name: resource(document) for name, document in references.items()}

    def retrieve(uri: str) -> Any:
        """A reference's name is the text of a $ref, which may be relative to any document."""
        names = [name for name in known if uri == name or uri.endswith("/" + _plain(name))]
        names += [name for name in known if uri == _plain(name)]
        if names:
            return known[max(names, key=len)]
        if uri.partition("://")[2].startswith("json-schema.org/"):
            from jsonschema_specifications import REGISTRY

            return REGISTRY[uri]
        raise NoSuchResource(uri)

    registry: Registry[Any] = Registry(retrieve=retrieve)  # type: ignore[call-arg]
    registry = registry.with_resources((urljoin(base, name), each) for name, each in known.items())
    registry = registry.with_resource(base, main)
    # Finds each $id and anchor once. A fault that stops it matters only if a $ref leads there.
    with suppress(AttributeError, TypeError, ValueError):
        registry = registry.crawl()
    return registry, base


def _plain(name: str) -> str:
    return re.sub(r"^(\.*/)+", "", name)


def _with_defs(document: Any) -> Any:
    """Confluent finds `#/$defs/X` under `definitions` too."""
    if isinstance(document, dict):
        old, new = document.get("definitions"), document.get("$defs", {})
        if isinstance(old, dict) and isinstance(new, dict):
            return document | {"$defs": old | new}
    return document
