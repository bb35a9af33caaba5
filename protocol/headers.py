"""The headers of a record that has many. It may have millions, which take seconds to build."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from .compression import Buffer
from .walk import Walk

Header = tuple[str, bytes | None]


class EncodedHeaders(Sequence[Header]):
    """Each is built when it is asked for. A malformed one raises INVALID_RECORD only then."""

    def __init__(self, data: Buffer, longest_copied: int) -> None:
        self.data = data
        self._longest_copied = longest_copied
        self._count = self._walk().read_header_count()
        self._found: dict[str, bytes | None] = {}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Header]:
        walk = self._walk()
        for _ in range(walk.read_header_count()):
            yield walk.read_header()

    def __getitem__(self, index: Any) -> Any:
        """Builds all the headers up to the last that is wanted."""
        wanted = range(self._count)[index]
        if isinstance(wanted, int):
            return next(islice(self, wanted, None))
        built = list(islice(self, max(wanted.start + 1, wanted.stop)))
        return tuple(built[at] for at in wanted)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def last(self, name: str) -> bytes | None:
        """The answer is kept, so a thread can look for it ahead of the event loop."""
        if name not in self._found:
            self._found[name] = self._walk().last_header(name.encode())
        return self._found[name]

    def _walk(self) -> Walk:
        walk = Walk(self.data, None, 0, 0)
        walk.longest_copied = self._longest_copied
        return walk


def last_header(headers: Iterable[Header], name: str) -> bytes | None:
    """The value of the last header of that name."""
    return headers.last(name) if isinstance(headers, EncodedHeaders) else dict(headers).get(name)
