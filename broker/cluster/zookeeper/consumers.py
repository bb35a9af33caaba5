"""The znodes of consumers that coordinate through ZooKeeper, as Kafka's first ones did.

Under /consumers/GROUP, `ids` lists the members. `owners/TOPIC/PARTITION` names the thread that
reads a partition, and `offsets/TOPIC/PARTITION` holds its offset in decimal digits.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ....protocol.errors import ErrorCode, KafkaError
from ..store import ClusterError, Unavailable
from .kafka_layout import CONSUMERS
from .session import Create, Put, ZooKeeperSession

# One step of a path, without the characters that ZooKeeper refuses.
_NAME = re.compile(r"(?!\.\.?\Z)[^/\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufff0-\U0010ffff]+")
_OFFSET = re.compile(rb"-?\d{1,19}")


class Consumers:
    """Each method raises a `KafkaError` if ZooKeeper fails it."""

    def __init__(self, session: ZooKeeperSession) -> None:
        self._session = session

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

    async def offsets(self, group: str, topic: str, indexes: Sequence[int]) -> dict[int, int]:
        """Of those partitions that have one."""
        paths = [f"{_path_of(group)}/offsets/{topic}/{index}" for index in indexes]
        with _as_refusal():
            await self._session.sync()
            znodes = await self._session.read(paths)
        return {
            index: _offset_in(znode.data)
            for index, znode in zip(indexes, znodes, strict=True)
            if znode is not None
        }


def _offset_in(data: bytes) -> int:
    if not _OFFSET.fullmatch(data) or not -(2**63) <= int(data) < 2**63:
        raise KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, "An offset in ZooKeeper is no number.")
    return int(data)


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
