"""Checks a value against a schema with `jsonschema`, within the limit on time."""

import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import cache
from itertools import islice
from textwrap import shorten
from typing import Any

import jsonschema
from referencing.exceptions import Unresolvable

from ..errors import DataError
from ..json_text import brief
from ..limits import CpuBudget
from .documents import registry_of
from .patterns import matches

_VALIDATORS = {
    "draft-04": jsonschema.Draft4Validator,
    "draft-06": jsonschema.Draft6Validator,
    "draft-07": jsonschema.Draft7Validator,
    "draft/2019-09": jsonschema.Draft201909Validator,
    "draft/2020-12": jsonschema.Draft202012Validator,
}
_BUDGET = ContextVar[CpuBudget]("budget")


def validate(value: Any, root: Any, references: Mapping[str, Any], draft: str) -> None:
    _BUDGET.set(CpuBudget(DataError, "Validating the value"))
    names = set(_property_names(value))
    prepared = {name: _prepared(document, names) for name, document in references.items()}
    registry, uri = registry_of(_prepared(root, names), prepared, draft)
    validator = _validator_class(draft)(registry.contents(uri), registry=registry)
    try:
        error = jsonschema.exceptions.best_match(islice(validator.iter_errors(value), 100))
    except (Unresolvable, TypeError, AttributeError, ArithmeticError) as fault:
        raise DataError(f"The schema cannot check this value: {fault}") from None
    if error:
        place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in error.absolute_path)
        raise DataError(f"value{place}: {shorten(error.message, 300)}")


@cache
def _validator_class(draft: str) -> Any:
    def metered(check: Any) -> Any:
        def run(*arguments: Any) -> Any:
            _BUDGET.get().spend()
            return check(*arguments)

        return run

    checks = _VALIDATORS[draft].VALIDATORS | {"pattern": _check_pattern}
    return jsonschema.validators.extend(
        _VALIDATORS[draft], {keyword: metered(check) for keyword, check in checks.items()}
    )


def _check_pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[Exception]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield jsonschema.ValidationError(f"{brief(value)} does not match {pattern}")


def _matches(pattern: str, text: str) -> bool:
    _BUDGET.get().check()
    return matches(pattern, text)


def _prepared(node: Any, names: set[str]) -> Any:
    """A copy of a document on which `jsonschema` keeps to our checks.

    It goes back to its own wherever it sees `$schema`. It matches `patternProperties` with `re`,
    which cannot be stopped, so each pattern becomes the list of the `names` that it matches.
    """
    if isinstance(node, list):
        return [_prepared(item, names) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _prepared(item, names) for key, item in node.items()}
    if isinstance(copy.get("$schema"), str):
        del copy["$schema"]
    if isinstance(copy.get("patternProperties"), dict):
        copy["patternProperties"] = {
            _literal(index, [name for name in names if _matches(pattern, name)]): schema
            for index, (pattern, schema) in enumerate(copy["patternProperties"].items())
        }
    return copy


def _literal(index: int, names: list[str]) -> str:
    """The index keeps apart two patterns that match the same names."""
    return rf"(?#{index})^(?:{'|'.join(map(re.escape, names)) if names else '(?!)'})\Z"


def _property_names(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _property_names(item)
