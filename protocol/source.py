"""What the encoder's and the decoder's generators share: a function under construction.

Only names from declarations reach the generated text, never anything from the wire.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Kafka's limit, also in flexible versions, whose varint could say more.
MAX_STRING_BYTES = 0x7FFF


class Source:
    """The text of one function, and the objects that it refers to."""

    def __init__(self, **names: object) -> None:
        self._names: dict[str, Any] = names
        self._lines: list[str] = []
        self._depth = 1
        self._serial = 0

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(head + ":")
        self._depth += 1
        yield
        self._depth -= 1

    def variable(self) -> str:
        self._serial += 1
        return f"v{self._serial}"

    def constant(self, value: object) -> str:
        name = self.variable().upper()
        self._names[name] = value
        return name

    def build(self, title: str, parameters: str) -> Callable[..., Any]:
        text = "\n".join([f"def run({parameters}):", *self._lines])
        exec(compile(text, f"<{title}>", "exec"), self._names)
        function: Callable[..., Any] = self._names["run"]
        return function


class ArrayFormats(dict[int, struct.Struct]):
    """For each length, the format of a whole array of one fixed-width type."""

    def __init__(self, item: str) -> None:
        self._item = item

    def __missing__(self, count: int) -> struct.Struct:
        # A count before "16s" would change the width and not repeat it.
        items = f"{count}{self._item}" if len(self._item) == 1 else self._item * count
        array = struct.Struct(">" + items)
        if count <= 64:  # The peer chooses the lengths, so not all can be kept.
            self[count] = array
        return array
