"""The words, numbers, strings and signs of a .proto file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from ..errors import SchemaError
from ..limits import MAX_NESTING, checked_name

_TOKEN = re.compile(
    r"""(?:\s++|//[^\r\n]*+|/\*.*?\*/)*+
    (?: (?P<word>[A-Za-z_][A-Za-z0-9_]*+)
      | (?P<number>0[xX][0-9A-Fa-f]++|(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?f?)
      | (?P<string>"(?:[^"\\\n]|\\[^\n])*+"|'(?:[^'\\\n]|\\[^\n])*+')
      | (?P<sign>.)
      | (?P<end>\Z) )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|[xX]([0-9A-Fa-f]{1,2})|(u.{4}|U.{8})|(.))")
_CONTROLS = dict(zip("abfnrtv\\'\"", "\a\b\f\n\r\t\v\\'\"", strict=True))
_ESCAPED = {code: f"\\{code:03o}" for code in (*range(32), 127)}
_ESCAPED |= {ord(character): f"\\{letter}" for letter, character in _CONTROLS.items()}
# The characters by which "surrogateescape" stands for bytes that are not UTF-8.
_ESCAPED |= {0xDC00 + code: f"\\{code:03o}" for code in range(128, 256)}


class Tokenizer:
    def __init__(self, source: str) -> None:
        self._source = source
        self._end = 0
        self._depth = 0
        self.text = ""
        self.take()

    def take(self) -> str:
        taken = self.text
        match = _TOKEN.match(self._source, self._end)
        assert match and match.lastgroup
        self.kind = match.lastgroup
        self.text = match[self.kind]
        self._start, self._end = match.span(self.kind)
        return taken

    def peek(self) -> str:
        """The token after this one."""
        match = _TOKEN.match(self._source, self._end)
        assert match and match.lastgroup
        return match[match.lastgroup]

    def accept(self, text: str) -> bool:
        return self.text == text and bool(self.take())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.expected(repr(text))

    def word(self) -> str:
        if self.kind != "word":
            self.expected("a name")
        return self.take()

    def dotted_name(self) -> str:
        name = ("." if self.accept(".") else "") + self.word()
        while self.accept("."):
            name = checked_name(f"{name}.{self.word()}")
        return name

    def integer(self, allowed: range) -> int:
        sign = -1 if self.accept("-") else 1
        try:
            number = sign * int(self.text, 8 if re.match("0[0-9]", self.text) else 0)
        except ValueError:
            self.expected("an integer")
        if number not in allowed:
            self.expected(f"an integer from {allowed[0]} to {allowed[-1]}")
        self.take()
        return number

    def binary(self) -> bytes:
        """Strings that follow each other are one."""
        if self.kind != "string":
            self.expected("a string in quotes")
        parts = []
        while self.kind == "string":
            try:
                parts.append(_ESCAPE.sub(_unescape, self.text[1:-1].encode()))
            except (ValueError, KeyError, OverflowError):
                self.fail("the string has an invalid escape")
            self.take()
        return b"".join(parts)

    def string(self) -> str:
        try:
            return self.binary().decode()
        except UnicodeDecodeError:
            self.fail("the string before this is not UTF-8")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            self.fail(f"the schema is nested more than {MAX_NESTING} levels deep")
        yield
        self._depth -= 1

    def expected(self, what: str) -> NoReturn:
        self.fail(f"expected {what}, but found {repr(self.text[:40]) if self.text else 'the end'}")

    def fail(self, reason: str) -> NoReturn:
        line = self._source.count("\n", 0, self._start) + 1
        column = self._start - self._source.rfind("\n", 0, self._start)
        raise SchemaError(f"Line {line}, column {column}: {reason}")


def quoted(value: str | bytes) -> str:
    raw = value.encode() if isinstance(value, str) else value
    return '"' + raw.decode(errors="surrogateescape").translate(_ESCAPED) + '"'


def _unescape(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, unicode, letter = match.groups()
    if unicode:
        return chr(int(unicode[1:], 16)).encode()
    if letter:
        return letter if letter == b"?" else _CONTROLS[letter.decode()].encode()
    return bytes([int(octal, 8) if octal else int(hexadecimal, 16)])
