"""JSON text: that of Avro schemas and JSON Schemas, and that of values."""

import json
import re
from decimal import Decimal
from typing import Any, NoReturn

import msgspec

from .errors import DataError, SchemaError
from .limits import MAX_NESTING

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_ENCODER = msgspec.json.Encoder(decimal_format="number")


def load(text: str, *, comments: bool = False) -> Any:
    if comments and "/" in text:
        # Line ends stay, so that an error names the right line.
        text = _STRING_OR_COMMENT.sub(lambda m: m[1] or re.sub(".", " ", m[0]), text)
    try:
        document = json.loads(text)
        dump(document).encode()  # JSON can spell half of a surrogate pair, and UTF-8 cannot
    except ValueError as error:
        raise SchemaError(f"The schema is not valid JSON: {error}") from None
    level = [document]
    for _ in range(MAX_NESTING + 1):
        level = [child for parent in level for child in _children(parent)]
        if not level:
            return document
    raise SchemaError(f"The schema is nested more than {MAX_NESTING} levels deep")


def dump(document: Any, *, sort_keys: bool = False) -> str:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False, sort_keys=sort_keys)


def load_value(text: bytes) -> Any:
    """A fraction becomes a Decimal, so that it keeps all its digits."""

    def refuse(word: str) -> NoReturn:
        raise ValueError(f'{word} must be written as "{word}"')

    try:
        return json.loads(text, parse_float=Decimal, parse_constant=refuse)
    except (ValueError, ArithmeticError) as error:
        raise DataError(f"The value is not JSON: {error}") from None


def dump_value(value: Any) -> bytes:
    """It takes dates, UUIDs and dataclasses too."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError) as error:
        raise DataError(f"The value is not JSON: {error}") from None


def text_size(value: Any) -> int:
    """Of the keys and strings in a value."""
    if isinstance(value, str):
        return len(value)
    keys = sum(map(len, value)) if isinstance(value, dict) else 0
    return keys + sum(map(text_size, _children(value)))


def brief(value: Any) -> str:
    """A value as an error message quotes it."""
    text = json.dumps(value, ensure_ascii=False, default=_plain, skipkeys=True)
    return text if len(text) <= 80 else text[:77] + "..."


def _plain(value: Any) -> float | str:
    return float(value) if isinstance(value, Decimal) and value.is_finite() else str(value)


def _children(value: Any) -> Any:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()
