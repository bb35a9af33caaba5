"""A mapping that is never changed, whose next version shares nearly all its memory with it.

Entries lie in small pages, in the order in which they were added. An index, split by hash into
buckets, gives each key's page. A new version copies only the pages and buckets that it changes,
so two versions are compared by looking into only the pages that they do not share.
"""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from itertools import chain, compress
from operator import is_not
from typing import Any, Self, TypeVar, overload

Key = TypeVar("Key")
Value = TypeVar("Value")
Default = TypeVar("Default")

PAGE_SIZE = 128
_BUCKETS = 512
_NOTHING: dict[Any, Any] = {}
_NO_BUCKETS = [_NOTHING] * _BUCKETS
_ABSENT = object()


class Table(Mapping[Key, Value]):
    """It keeps the order that a dict would, so a simulation replays whatever the hashes are."""

    __slots__ = ("__weakref__", "_buckets", "_pages", "_size")

    def __init__(self, entries: Iterable[tuple[Key, Value]] = ()) -> None:
        self._buckets: list[dict[Key, int]] = _NO_BUCKETS
        self._pages: dict[int, dict[Key, Value]] = {}
        self._size = 0
        if entries:
            draft = TableDraft(self)
            draft.update(entries)
            self._share(draft)

    def _share(self, other: "Table[Key, Value]") -> Self:
        self._buckets, self._pages, self._size = other._buckets, other._pages, other._size
        return self

    def __getitem__(self, key: Key) -> Value:
        return self._pages[self._buckets[hash(key) % _BUCKETS][key]][key]

    @overload
    def get(self, key: Key, /) -> Value | None: ...
    @overload
    def get(self, key: Key, default: Value | Default, /) -> Value | Default: ...
    def get(self, key: Key, default: object = None, /) -> object:
        number = self._buckets[hash(key) % _BUCKETS].get(key)
        return default if number is None else self._pages[number][key]

    def __contains__(self, key: object) -> bool:
        return key in self._buckets[hash(key) % _BUCKETS]

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Key]:
        return chain.from_iterable(self._pages.values())

    def values(self) -> ValuesView[Value]:
        return _Values(self)

    def items(self) -> ItemsView[Key, Value]:
        return _Items(self)

    def __eq__(self, other: object) -> bool:
        return self is other or super().__eq__(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.items())})"

    def changed_since(self, old: "Table[Key, Value]") -> list[Key]:
        """The keys that were added or removed, or whose value is another object than in `old`."""
        if self is old:
            return []
        if not old:
            return list(self)
        suspects = dict.fromkeys(chain(old._not_shared_with(self), self._not_shared_with(old)))
        # A key can be on another page and yet have the same value.
        return [key for key in suspects if self.get(key, _ABSENT) is not old.get(key, _ABSENT)]

    def _not_shared_with(self, other: "Table[Key, Value]") -> Iterator[Key]:
        for number in _differing(self._pages, other._pages):
            yield from _differing(self._pages[number], other._pages.get(number, _NOTHING))


class TableSet(Table[Key, bool]):
    """A table of which only the keys matter. Each value is True."""

    __slots__ = ()

    @classmethod
    def of(cls, keys: Iterable[Key]) -> Self:
        return cls((key, True) for key in keys)


def _differing(mine: dict[Key, Value], theirs: dict[Key, Value]) -> Iterator[Key]:
    """The keys of `mine` that have another value in `theirs`, with no step of Python for each."""
    return compress(mine, map(is_not, mine.values(), map(theirs.get, mine)))


class _Values(ValuesView[Value]):
    _mapping: Table[Any, Value]

    def __iter__(self) -> Iterator[Value]:
        return chain.from_iterable(map(dict.values, self._mapping._pages.values()))


class _Items(ItemsView[Key, Value]):
    _mapping: Table[Key, Value]

    def __iter__(self) -> Iterator[tuple[Key, Value]]:
        return chain.from_iterable(map(dict.items, self._mapping._pages.values()))


class TableDraft(Table[Key, Value], MutableMapping[Key, Value]):
    """The next version of a table, while it is being made. No value may be None."""

    __slots__ = ("_base", "_own_buckets", "_own_pages")

    def __init__(self, base: Table[Key, Value]) -> None:
        self._share(base)
        self._base = base
        self._own_buckets: set[int] = set()
        self._own_pages: set[int] = set()

    def finish(self) -> Any:
        """A table of the base's class, which is the base itself if nothing was written."""
        return type(self._base)()._share(self) if self._own_pages else self._base

    def __setitem__(self, key: Key, value: Value) -> None:
        number = self._buckets[hash(key) % _BUCKETS].get(key)
        if number is None:
            number = next(reversed(self._pages), 0)
            if len(self._pages.get(number, _NOTHING)) >= PAGE_SIZE:
                number += 1
            self._own_bucket(key)[key] = number
            self._size += 1
        self._own_page(number)[key] = value

    def __delitem__(self, key: Key) -> None:
        number = self._own_bucket(key).pop(key)
        page = self._own_page(number)
        del page[key]
        self._size -= 1
        if not page:
            del self._pages[number]

    def _own_bucket(self, key: Key) -> dict[Key, int]:
        number = hash(key) % _BUCKETS
        if number not in self._own_buckets:
            if not self._own_buckets:
                self._buckets = self._buckets.copy()
            self._own_buckets.add(number)
            self._buckets[number] = self._buckets[number].copy()
        return self._buckets[number]

    def _own_page(self, number: int) -> dict[Key, Value]:
        if number not in self._own_pages or number not in self._pages:
            if not self._own_pages:
                self._pages = self._pages.copy()
            self._own_pages.add(number)
            self._pages[number] = self._pages.get(number, _NOTHING).copy()
        return self._pages[number]
