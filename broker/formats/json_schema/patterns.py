"""The regular expressions in a schema. `regex`, unlike `re`, can give up on a slow one."""

import re
from typing import Any

from ..errors import SchemaError
from ..json_text import brief
from ..limits import MAX_SECONDS

# `regex` writes a counted repeat out in full, so a short pattern could fill the memory.
_MAX_EXPANSION = 1_000_000
_LEAST_COUNT = re.compile(r"(\)?)\{(\d{1,12})")


def compiled(pattern: str) -> Any:
    import regex

    longest, nested = 1, 1
    for after_group, count in _LEAST_COUNT.findall(pattern):
        if after_group:
            nested *= max(int(count), 1)
        else:
            longest += int(count)
    if longest * nested > _MAX_EXPANSION:
        raise SchemaError(
            f"The pattern {brief(pattern)} repeats more than {_MAX_EXPANSION:,} times"
        )
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, OverflowError, KeyError) as error:
        raise SchemaError(f"The pattern {brief(pattern)} is not valid: {error}") from None


def matches(pattern: str, text: str) -> bool:
    try:
        return bool(compiled(pattern).search(text, timeout=MAX_SECONDS, concurrent=True))
    except TimeoutError:
        reason = f"takes longer than the limit of {MAX_SECONDS:g} s"
        raise SchemaError(f"Matching the pattern {brief(pattern)} {reason}") from None
