"""Waits for a record that a test describes, or makes sure that none comes."""

from collections.abc import Callable
from itertools import islice

import trio

from . import records
from .records import Record
from .sandbox import Sandbox
from .view import wait

Predicate = Callable[[Record], object]

_RECORDS_SHOWN = 5


class UnexpectedRecords(AssertionError):
    pass


class Search:
    """Looks once at each committed record of a topic. With no `key`, any key will do."""

    def __init__(
        self, sandbox: Sandbox, topic: str, key: bytes | None, where: Predicate | None
    ) -> None:
        self._sandbox = sandbox
        self._topic = topic
        self._key = key
        self._where = where
        #: By topic id and partition, where to go on.
        self._next: dict[tuple[bytes, int], int] = {}
        self._unseen: list[Record] = []
        self._seen = 0
        self._found: list[Record] = []

    async def first(self, timeout: float) -> Record:
        if timed_out := await self._find(1, timeout):
            raise timed_out
        return self._found[0]

    async def assert_none(self, beyond: int, seconds: float) -> None:
        """Raises as soon as there are more than `beyond`."""
        self._sandbox.view.topic(self._topic)  # A misspelt topic would always be empty.
        await self._find(beyond + 1, seconds)
        if len(self._found) > beyond:
            wanted = f"at most {beyond} record(s)" if beyond else "no record"
            lines = [f"  {each.brief()}" for each in islice(self._found, _RECORDS_SHOWN)]
            raise UnexpectedRecords("\n".join([f"Expected {wanted} {self}, and found:", *lines]))
        await self._sandbox.moves.over()
        self._sandbox.view.leaders(self._topic)  # Without a leader, nobody knows.

    def __str__(self) -> str:
        key = "" if self._key is None else f" with the key {self._key!r}"
        return f"in {self._topic!r}{key}{' that matches' * bool(self._where)}"

    async def _find(self, count: int, timeout: float) -> TimeoutError | None:
        """Its timeout is returned, so that it is told from one that the predicate raises."""
        began, look = trio.current_time(), self._read_more
        while len(self._found) < count:
            try:
                await wait(f"a record {self}", look, timeout, began)
            except TimeoutError as error:
                return error
            if trio.current_time() >= began + timeout:  # A busy topic always has more.
                look = self._none_of_them
            fresh, self._unseen = self._unseen, []
            self._seen += len(fresh)
            fresh = [each for each in fresh if self._key in (None, each.key)]
            await self._sandbox.with_schemas(fresh)
            # In a thread, since a test's function may be slow or call the cluster.
            await trio.to_thread.run_sync(self._keep_matches, fresh, count, abandon_on_cancel=True)
        return None

    def _keep_matches(self, fresh: list[Record], count: int) -> None:
        self._found += islice(filter(self._where, fresh), count - len(self._found))

    def _read_more(self) -> str | None:
        for leader in self._sandbox.view.leaders(self._topic):
            place = leader.topic_id, leader.index
            for record in records.read(leader, self._next.get(place, 0)):
                self._unseen.append(record)
                self._next[place] = record.offset + 1
        return None if self._unseen else self._none_of_them()

    def _none_of_them(self) -> str:
        return f"it has {self._seen} other(s)"
