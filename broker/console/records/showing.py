"""How a key, a value or a header is shown."""

import json
import re
from contextlib import suppress

import msgspec

from ..rendering import visible
from .pieces import is_utf8

_LONGEST_LAID_OUT = 8192
_LONGEST_SHOWN = 16384
_LONGEST_LINE = 160
_LONGEST_DUMP = 2048
_CONTROL = re.compile(b"[\0-\x08\x0e-\x1a\x1c-\x1f]")  # Text may hold white space and colours.
# An escaped backslash is matched too, so that what follows it is not taken for an escape.
_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")


def is_binary(data: bytes) -> bool:
    return bool(_CONTROL.search(data[:_LONGEST_SHOWN])) or not is_utf8(data)


def content(data: bytes, indent: int = 0) -> str:
    """JSON laid out, with its numbers as they were written. Other bytes as text, with escapes."""
    is_json = False
    if len(data) <= _LONGEST_LAID_OUT and data[:1] in (b"{", b"["):
        with suppress(msgspec.DecodeError, RecursionError):
            data, is_json = msgspec.json.format(data, indent=indent), True
    most = _LONGEST_SHOWN if indent else _LONGEST_LINE
    text = str(data[:most], errors="backslashreplace") + "…" * (len(data) > most)
    return _ESCAPES.sub(_unescaped, text) if is_json else text


def is_shown_as(data: bytes | None, text: str) -> bool:
    """Whether `text` is these bytes, or what one gets who copies them from a row."""
    if data is None or data == text.encode():
        return data is not None
    return len(data) <= _LONGEST_LINE and str(visible(content(data))).split() == text.split()


def _unescaped(match: re.Match[str]) -> str:
    text: str = json.loads(f'"{match[0]}"')
    return text if text.isprintable() and not {'"', "\\"} & set(text) else match[0]


def hex_dump(data: bytes) -> str:
    lines = []
    for at in range(0, min(len(data), _LONGEST_DUMP), 16):
        row = bytes(data[at : at + 16])
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        lines.append(f"{at:04x}  {row.hex(' '):47}  {letters}")
    if len(data) > _LONGEST_DUMP:
        lines.append(f"… and {len(data) - _LONGEST_DUMP:,} bytes more")
    return "\n".join(lines)
