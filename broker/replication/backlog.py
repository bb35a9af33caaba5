"""Hands work from synchronous code to the one task that does it."""

from itertools import islice
from typing import Generic, TypeVar

import trio

Item = TypeVar("Item")


class Backlog(Generic[Item]):
    """A queue that holds each item once. Adding never runs the worker, it only wakes it."""

    def __init__(self) -> None:
        self._items: dict[Item, None] = {}
        self._worker = trio.lowlevel.ParkingLot()

    def add(self, item: Item) -> None:
        if not self._items:
            self._worker.unpark_all()
        self._items[item] = None

    async def take(self, limit: int | None = None) -> list[Item]:
        while not self._items:
            await self._worker.park()
        items = list(islice(self._items, limit))
        for item in items:
            del self._items[item]
        return items
