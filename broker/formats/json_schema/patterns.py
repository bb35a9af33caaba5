"""The regular expressions in a schema. `regex`, unlike `re`, can give up on a slow one."""

import re
from functools import lru_cache
from typing import Any

from ..errors import SchemaError
from ..json_text import brief
from ..limits import MAX_PATTERN_SIZE, MAX_SECONDS

_PART = re.compile(r"\{(\d{1,12})(?:,\d*)?\}|\\.|\[(?:[^\]\\]|\\.)*+\]|.", re.DOTALL)
_VERBOSE = re.compile(r"\(\?(?:#|[a-zA-Z0-9]*x[a-zA-Z0-9-]*[:)])")  # either could hide a repeat


@lru_cache(64)
def compiled(pattern: str) -> Any:
    import regex

    if len(pattern) > MAX_PATTERN_SIZE or _written_out_size(pattern) > MAX_PATTERN_SIZE:
        raise SchemaError(
            f"The pattern {brief(pattern)}, with its repeats written out, "
            f"has more than {MAX_PATTERN_SIZE:,} characters"
        )
    try:
        if _VERBOSE.search(pattern):
            raise ValueError("comments and the flag x are not part of JSON Schema")
        return regex.compile(pattern, cache_pattern=False)  # its own cache could keep 500 MB
    except (regex.error, ValueError, OverflowError, KeyError) as error:
        raise SchemaError(f"The pattern {brief(pattern)} is not valid: {error}") from None


def matches(pattern: str, text: str) -> bool:
    try:
        return bool(compiled(pattern).search(text, timeout=MAX_SECONDS, concurrent=True))
    except TimeoutError:
        reason = f"takes longer than the limit of {MAX_SECONDS:g} s"
        raise SchemaError(f"Matching the pattern {brief(pattern)} {reason}") from None


def _written_out_size(pattern: str) -> int:
    """`regex` stores `a{1000}` as a thousand letters, so a short pattern could fill the memory."""
    groups, last = [0], 0
    for part in _PART.finditer(pattern):
        if part[0] == "(":
            groups.append(0)
            continue
        if part[1]:
            groups[-1] -= last
            last *= max(int(part[1]), 1)
        else:
            last = groups.pop() + 1 if part[0] == ")" and len(groups) > 1 else 1
        groups[-1] += last
    return sum(groups)
