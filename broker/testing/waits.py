"""The waits of a LocalCluster, for code that must not block its event loop."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..sandbox.groups import GroupInfo
from ..sandbox.records import Record
from ..sandbox.sandbox import Sandbox
from ..sandbox.searching import Predicate, Search
from .broker_thread import BrokerThread
from .contents import as_bytes
from .faults import ActiveFault

T = TypeVar("T")

TIMEOUT_SECONDS = 30.0
SILENCE_SECONDS = 1.0


def explained(wait: Callable[[Sandbox], Awaitable[T]]) -> Callable[[Sandbox], Awaitable[T]]:
    """A timeout's cause is often elsewhere: a misspelt topic, or an error that a client hid."""

    async def explaining(sandbox: Sandbox) -> T:
        try:
            return await wait(sandbox)
        except TimeoutError as error:
            error.add_note(await sandbox.report())
            raise

    return explaining


def search(sandbox: Sandbox, topic: str, key: object, where: Predicate | None) -> Search:
    return Search(sandbox, topic, as_bytes(key), where)


class AsyncWaits:
    """`LocalCluster`'s waits of the same names, for asyncio and for Trio."""

    def __init__(self, thread: BrokerThread) -> None:
        self._thread = thread

    async def wait_for_records(
        self, topic: str, count: int = 1, *, timeout: float = TIMEOUT_SECONDS
    ) -> list[Record]:
        return await self._wait(lambda c: c.wait_for_records(topic, count, timeout))

    async def wait_for_record(
        self,
        topic: str,
        *,
        key: object = None,
        where: Predicate | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> Record:
        return await self._wait(lambda c: search(c, topic, key, where).first(timeout))

    async def assert_no_records(
        self,
        topic: str,
        *,
        key: object = None,
        where: Predicate | None = None,
        beyond: int = 0,
        seconds: float = SILENCE_SECONDS,
    ) -> None:
        await self._wait(lambda c: search(c, topic, key, where).assert_none(beyond, seconds))

    async def wait_for_group(
        self, group: str, members: int | None = None, *, timeout: float = TIMEOUT_SECONDS
    ) -> GroupInfo:
        return await self._wait(lambda c: c.wait_for_group(group, members, timeout))

    async def wait_for_no_lag(
        self, group: str, *topics: str, timeout: float = TIMEOUT_SECONDS
    ) -> GroupInfo:
        return await self._wait(lambda c: c.wait_for_no_lag(group, topics, timeout))

    async def wait_for_hits(
        self, fault: ActiveFault, count: int = 1, *, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        await self._wait(lambda c: c.wait_for_hits(fault.injected, count, timeout))

    async def _wait(self, wait: Callable[[Sandbox], Awaitable[T]]) -> T:
        return await self._thread.call_async(explained(wait))
