"""Which records a visitor is looking for.

Text is looked for in the stored bytes, by a pattern that allows for every way to spell it there.
The same pattern therefore rules out a whole batch at once, before its records are parsed.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import re2

from ....protocol.records import Buffer, Record
from .showing import is_shown_as

FIELDS = ("q", "key", "header", "field")
_LONGEST = 500
# JSON's punctuation with the spaces round it, an escape as the pages show one, a row of spaces,
# or a character.
_TOKEN = re.compile(r" *([{}\[\]:,]) *|(\\x[0-9a-f]{2}|\\u20[26][0-9a-f]|\\r)|( +)|(.)", re.DOTALL)
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])


class Filter:
    """A record matches if it meets every condition that is given."""

    def __init__(self, asked: Mapping[str, str]) -> None:
        text, key, header, field = given = [asked.get(name, "").strip() for name in FIELDS]
        if max(map(len, given)) > _LONGEST:
            raise ValueError(f"A search or a filter may have up to {_LONGEST} characters.")
        self.is_set = any(given)
        self._text = _compiled(_spellings(text)) if text else None
        self._key = key
        self._header, self._header_value = _name_and_value(header)
        path, self._field_value = _name_and_value(field)
        self._path = path.removeprefix("$.").split(".") if path else []
        literals = key, self._header, self._header_value
        self._needed = [_compiled(_spellings(each)) for each in literals if each]
        self._needed += filter(None, (self._text, path and _compiled(self._field_pattern())))

    def may_match_in(self, records: Buffer) -> bool:
        """False if none of these encoded records can match."""
        return all(pattern.search(records) for pattern in self._needed)

    def matches(self, record: Record) -> bool:
        if self._key and not is_shown_as(record.key, self._key):
            return False
        if self._header and not any(map(self._is_the_header, record.headers)):
            return False
        if self._path and not self._has_the_field(record.value or b""):
            return False
        if self._text is None:
            return True
        of_headers = (part for name, value in record.headers for part in (name.encode(), value))
        parts = chain((record.value, record.key), of_headers)
        return any(self._text.search(part) for part in parts if part)

    def _is_the_header(self, header: tuple[str, bytes | None]) -> bool:
        wanted = self._header_value
        return header[0] == self._header and (wanted is None or is_shown_as(header[1], wanted))

    def _field_pattern(self) -> str:
        name, value = self._path[-1], (self._field_value or "").strip('"')
        before = "" if name.isdecimal() else _spellings(f'"{name}":')
        # A value with escapes of its own can be stored in more ways than are foreseen.
        return before if "\\" in value else before + r'\s*"?(?:\\"|\\u0022)*' + _spellings(value)

    def _has_the_field(self, value: bytes) -> bool:
        with suppress(ValueError, LookupError, RecursionError):
            found: Any = value
            for name in self._path:
                members = _MEMBERS.decode(found)
                found = members[name] if isinstance(members, dict) else members[int(name)]
            wanted, stored = self._field_value, bytes(found)
            if wanted is None:
                return True
            if stored.startswith(b'"'):
                text = json.loads(stored)
                return bool(text == wanted or (wanted[:1] == '"' and text == json.loads(wanted)))
            lay_out = msgspec.json.format
            return lay_out(stored) == lay_out(wanted.encode())
        return False


def _name_and_value(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    if text and not name:
        raise ValueError(f"{text!r} is not NAME or NAME=VALUE.")
    return name.strip(), value.strip() if equals else None


def _spellings(text: str) -> str:
    """A pattern for `text` in any case, with JSON's escapes, and however the JSON is spaced."""
    parts = []
    for mark, escape, spaces, character in _TOKEN.findall(text):
        if mark:
            parts.append(rf"\s*{_character(mark)}\s*")
        elif escape:
            meant = escape.encode().decode("unicode_escape")
            ways = ["".join(map(_character, escape)), _character(meant)]
            parts.append(_either(ways + [escape] * escape.startswith(r"\x")))
        elif spaces:  # A page shows any white space as one space.
            parts.append(r"(?:\s|\\u0020)+")
        else:
            parts.append(_character(character))
    return "".join(parts).removeprefix(r"\s*").removesuffix(r"\s*")


def _character(character: str) -> str:
    ways = []
    for form in {character, character.lower(), character.upper()}:
        units = form.encode("utf-16-be").hex(" ", 2).split()
        ways.append("".join(rf"\\u(?i:{unit})" for unit in units))
        ways += _exactly(form.encode()), _exactly(json.dumps(form)[1:-1].encode())
    return _either(ways + [r"\\/"] * (character == "/"))


def _either(patterns: list[str]) -> str:
    return f"(?:{'|'.join(sorted(set(patterns)))})"


def _exactly(data: bytes) -> str:
    return "".join(rf"\x{byte:02x}" for byte in data)


def _compiled(pattern: str) -> Any:
    """RE2 takes time in proportion to the bytes, whatever the pattern."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # Each byte is a character.
    return re2.compile(pattern.encode(), options)
