"""The znodes of consumers that coordinate through ZooKeeper, as Kafka's first ones did.

Under /consumers/GROUP, `ids` lists the members. `owners/TOPIC/PARTITION` names the thread that
reads a partition, and `offsets/TOPIC/PARTITION` holds its offset in decimal digits.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import DecodeError, Struct, json

from ....protocol.errors import ErrorCode, KafkaError
from ..store import ClusterError, Unavailable
from .kafka_layout import CONSUMERS
from .session import Create, Put, ZooKeeperSession

# One step of a path, without the characters that ZooKeeper refuses.
_NAME = re.compile(r"(?!\.\.?\Z)[^/\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufff0-\U0010ffff]+")
_INDEX = re.compile(r"[0-9]{1,9}")
_OFFSET = re.compile(rb"-?\d{1,19}")


class _Registration(Struct):
    subscription: dict[str, int] = {}  # threads by topic, or by pattern
    pattern: str = "static"


class Consumers:
    """Each method raises a `KafkaError` if ZooKeeper fails it."""

    def __init__(self, session: ZooKeeperSession) -> None:
        self._session = session

    async def groups(self) -> dict[str, bool]:
        """Whether each has members."""
        with _as_refusal():
            return {
                name: bool(await self._session.children(f"{CONSUMERS}/{name}/ids"))
                for name in await self._session.children(CONSUMERS)
            }

    async def members(self, group: str) -> dict[str, list[str]]:
        """The topics that each asks for by name."""
        found = await self._contents(f"{_path_of(group)}/ids")
        return {member: _topics_in(data) for member, data in found.items()}

    async def owners(self, group: str) -> dict[tuple[str, int], str]:
        """The member that reads each partition. Its threads add -0, -1 and so on to its name."""
        found = await self._by_partition(f"{_path_of(group)}/owners")
        return {at: data.decode(errors="replace").rpartition("-")[0] for at, data in found.items()}

    async def all_offsets(self, group: str) -> dict[tuple[str, int], int | None]:
        """None where a znode holds no number."""
        found = await self._by_partition(f"{_path_of(group)}/offsets")
        return {at: _offset_in(data) for at, data in found.items()}

    async def _by_partition(self, path: str) -> dict[tuple[str, int], bytes]:
        with _as_refusal():
            topics = await self._session.children(path)
        return {
            (topic, int(index)): data
            for topic in topics
            for index, data in (await self._contents(f"{path}/{topic}")).items()
            if _INDEX.fullmatch(index)
        }

    async def _contents(self, path: str) -> dict[str, bytes]:
        with _as_refusal():
            names = await self._session.children(path)
            znodes = await self._session.read([f"{path}/{name}" for name in names])
        return {name: znode.data for name, znode in zip(names, znodes, strict=True) if znode}

    async def commit(self, group: str, topic: str, index: int, offset: int) -> None:
        path, data = f"{_path_of(group)}/offsets/{topic}/{index}", b"%d" % offset
        with _as_refusal():
            if await self._session.commit(Put(path, data)):
                return
            steps = path.split("/")
            for depth in range(2, len(steps)):
                await self._session.commit(Create("/".join(steps[:depth])))  # unless it is there
            for write in (Create(path, data), Put(path, data)):
                if await self._session.commit(write):
                    return
            raise Unavailable  # Someone is deleting the group.

    async def offsets(
        self, group: str, topic: str, indexes: Sequence[int]
    ) -> dict[int, int | None]:
        """Of those partitions that have a znode; None where it holds no number."""
        paths = [f"{_path_of(group)}/offsets/{topic}/{index}" for index in indexes]
        with _as_refusal():
            await self._session.sync()
            znodes = await self._session.read(paths)
        return {
            index: _offset_in(znode.data)
            for index, znode in zip(indexes, znodes, strict=True)
            if znode is not None
        }


def _topics_in(data: bytes) -> list[str]:
    try:
        registration = json.decode(data, type=_Registration)
    except (DecodeError, UnicodeDecodeError):  # Clients may store any bytes.
        return []
    return sorted(registration.subscription) if registration.pattern == "static" else []


def _offset_in(data: bytes) -> int | None:
    return int(data) if _OFFSET.fullmatch(data) and -(2**63) <= int(data) < 2**63 else None


def _path_of(group: str) -> str:
    if not _NAME.fullmatch(group):
        raise KafkaError(ErrorCode.INVALID_GROUP_ID, "ZooKeeper cannot hold a group of that name.")
    return f"{CONSUMERS}/{group}"


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, "ZooKeeper is away.") from error
    except ClusterError as error:  # The znode's ACL shuts the broker out.
        raise KafkaError(ErrorCode.GROUP_AUTHORIZATION_FAILED, str(error)) from error
