"""The metadata log in ZooKeeper.

/klamm/head           its version is the index of the last entry; the only znode watched for it
/klamm/log/INDEX      an entry, created together with the head's next version
/klamm/snapshot       names the chunks of the snapshot, which are under /klamm/chunks
/klamm/checksums      those of the entries that snapshots have trimmed
"""

import logging
import zlib
from contextlib import suppress
from typing import Self

import trio
from msgspec import Struct, json

from ...config import Settings
from ...metadata.records import BrokerRegistered
from ..store import (
    MAX_ENTRY_BYTES,
    TRIM_MARGIN,
    ClusterError,
    Mark,
    Members,
    MetadataLost,
    OutcomeUnknown,
    Signal,
    Store,
    Tail,
    Unavailable,
)
from . import kafka_layout
from .checksums import keep_checksums, trimmed_checksum
from .presence import Presence
from .session import Create, Delete, Put, ZooKeeperSession

logger = logging.getLogger(__name__)

_HEAD, _LOG, _SNAPSHOT, _CHUNKS = "/klamm/head", "/klamm/log", "/klamm/snapshot", "/klamm/chunks"
_RETRY_SECONDS = 0.05
_PATIENCE_SECONDS = 2
_DELETES_AT_ONCE = 500


class _Snapshot(Struct):
    index: int = 0
    chunks: list[str] = []


class ZooKeeperStore(Store):
    def __init__(self, session: ZooKeeperSession, settings: Settings) -> None:
        self.location = f"ZooKeeper at {session.address}"
        self.changed = Signal()
        self.session = session
        self._presence = Presence(session, settings)
        self._head = 0
        self._head_is_current = False
        self._checked_connection: int | None = None
        session.listeners.append(self._on_event)

    @classmethod
    async def open(cls, session: ZooKeeperSession, settings: Settings) -> Self:
        store = cls(session, settings)
        seconds = settings.zookeeper_connection_timeout_ms / 1000
        try:
            with trio.move_on_after(seconds):
                await store._prepare()
                return store
            raise ClusterError(
                f"Cannot reach {store.location} after {seconds:g} s. Start it, or run one broker "
                "without it by passing --ignore-zookeeper."
            )
        except BaseException:
            session.close()
            raise

    @property
    def connection(self) -> int | None:
        return self.session.connection

    @property
    def session_seconds(self) -> float:
        return self.session.timeout

    async def confirm(self) -> None:
        # Not a read, which a server answers by itself even when it is cut off from the others.
        await self.session.sync()

    async def read(self, after: int, *, fresh: bool = False) -> Tail:
        if fresh:
            await self.session.sync()
        await self._check_history()
        if fresh or not self._head_is_current:
            await self._read_head(after)
        if self._head <= after:
            return Tail()
        # The first entry alone tells whether it is worth asking for the others.
        entries = await self._read_entries(after, after + 1)
        if entries and (rest := await self._read_entries(after + 1, self._head)) is not None:
            tail, last = Tail(entries + rest), self._head
        else:
            tail, last = await self._read_from_snapshot()
        checksum = zlib.crc32(tail.entries[-1]) if tail.entries else await self._checksum(last)
        self.latest = Mark(last, checksum)
        return tail

    async def holds(self, mark: Mark) -> bool | None:
        if mark.checksum is None or (checksum := await self._checksum(mark.index)) is None:
            return None
        return checksum == mark.checksum

    async def _checksum(self, index: int) -> int | None:
        found = await self.session.get(f"{_LOG}/{index}")
        return zlib.crc32(found.data) if found else await trimmed_checksum(self.session, index)

    async def append(self, index: int, entry: bytes) -> bool:
        if appended := await self._append(index, entry):
            self.latest = Mark(index, zlib.crc32(entry))
        return appended

    async def _append(self, index: int, entry: bytes) -> bool:
        path = f"{_LOG}/{index}"
        in_doubt = False
        while True:
            try:
                await self._check_history()
                if await self.session.commit(Put(_HEAD, b"", index - 1), Create(path, entry)):
                    return True
                if not in_doubt:
                    return False
                # The place is taken, perhaps by an earlier try whose answer was lost.
                await self.session.sync()
                found = await self.session.get(path)
            except Unavailable:
                in_doubt = True
                await trio.sleep(_RETRY_SECONDS)
                continue
            if found is None:
                raise OutcomeUnknown(f"Contact with {self.location} was lost during the change.")
            return found.data == entry

    async def save_snapshot(self, index: int, snapshot: bytes) -> None:
        session = self.session
        pointer = await session.get(_SNAPSHOT)
        if pointer is None or json.decode(pointer.data, type=_Snapshot).index >= index:
            return
        new = await self._write_chunks(index, snapshot)
        if await session.commit(Put(_SNAPSHOT, new, pointer.version)):
            await self._trim(_CHUNKS, below=index)
            if await self._keep_checksums(below=index - TRIM_MARGIN):
                await self._trim(_LOG, below=index - TRIM_MARGIN)

    async def begin_with(self, snapshot: bytes) -> None:
        """Let it stand for a first entry that is too large, unless the log has one by then."""
        pointer = await self._write_chunks(1, snapshot)
        await self.session.commit(Put(_HEAD, b"", 0), Put(_SNAPSHOT, pointer))

    async def _write_chunks(self, index: int, snapshot: bytes) -> bytes:
        """Returns the pointer to them."""
        chunks = []
        for start in range(0, len(snapshot), MAX_ENTRY_BYTES):
            data = snapshot[start : start + MAX_ENTRY_BYTES]
            # Named by content, so one left by another writer at this index is as good.
            chunks.append(f"{index}-{start}-{zlib.crc32(data)}")
            await self.session.commit(Create(f"{_CHUNKS}/{chunks[-1]}", data))
        return json.encode(_Snapshot(index, chunks))

    async def join(self, broker: BrokerRegistered) -> None:
        await self._presence.join(broker)

    async def members(self, *, fresh: bool = False) -> Members:
        return await self._presence.members(fresh=fresh)

    async def leave(self) -> None:
        await self._presence.leave()

    def close(self) -> None:
        self.session.close()

    def _on_event(self, path: str | None) -> None:
        if path in (None, _HEAD):
            self._head_is_current = False
        if path in (None, _HEAD, kafka_layout.BROKER_IDS, kafka_layout.CONTROLLER):
            self.changed.fire()

    async def _prepare(self) -> None:
        complain_at = trio.current_time() + _PATIENCE_SECONDS
        while True:
            changed = self.changed.next()
            with suppress(Unavailable):
                return await self._create_layout()
            if trio.current_time() > complain_at:
                logger.warning("Waiting for %s.", self.location)
                complain_at = float("inf")
            with trio.move_on_after(_RETRY_SECONDS):
                await changed.wait()

    async def _create_layout(self) -> None:
        session = self.session
        await session.make_root()
        await session.sync()
        # In this order: a Klamm cluster that is being created has its head first.
        cluster_id, head = await session.read([kafka_layout.CLUSTER_ID, _HEAD])
        if head is None and cluster_id is not None:
            own_place = f"zookeeper.connect={session.address.rstrip('/')}/klamm-1"
            raise ClusterError(
                f"{self.location} holds an Apache Kafka cluster. To start afresh beside it, use "
                f"`--override {own_place}`, or the variable KLAMM_OVERRIDE={own_place}. To bring "
                "the topics along, first run `klamm log import` on Kafka's data directories."
            )
        paths = ["/klamm", *kafka_layout.DIRECTORIES]
        for path, found in zip(paths, await session.read(paths), strict=True):
            if found is None:
                await session.commit(Create(path))
        if head is None:
            pointer = Create(_SNAPSHOT, json.encode(_Snapshot()))
            await session.commit(Create(_HEAD), Create(_LOG), Create(_CHUNKS), pointer)

    async def _check_history(self) -> None:
        """Between two connections ZooKeeper may have been replaced, and written to by others."""
        connection = self.connection
        if connection != self._checked_connection:
            holds = await self.holds(self.latest)
            if holds is None and self.latest.index:
                self.unconfirmed_index = self.latest.index
            elif holds is False:
                raise self._loss("it was wiped or restored, and has been written to since")
            self._checked_connection = connection

    def _loss(self, cause: str) -> MetadataLost:
        return MetadataLost(
            f"{self.location} has lost metadata that this broker has seen: {cause}."
        )

    async def _read_head(self, known: int) -> None:
        self._head_is_current = True  # first, as the watch may fire before the answer is handled
        try:
            head = await self.session.get(_HEAD, watch=True)
            if head is None:
                raise self._loss("it was wiped")
            if head.version < known:
                raise self._loss(f"it was wiped or restored, and ends at entry {head.version}")
        except BaseException:
            self._head_is_current = False
            raise
        self._head = head.version

    async def _read_entries(self, after: int, last: int) -> list[bytes] | None:
        """None if some have been trimmed."""
        paths = [f"{_LOG}/{index}" for index in range(after + 1, last + 1)]
        found = await self.session.read(paths) if paths else []
        entries = [znode.data for znode in found if znode is not None]
        return entries if len(entries) == len(paths) else None

    async def _read_from_snapshot(self) -> tuple[Tail, int]:
        """With its last index. A newer snapshot may replace this one, so that is tried again."""
        pointer = await self.session.get(_SNAPSHOT)
        while pointer is not None:
            snapshot = json.decode(pointer.data, type=_Snapshot)
            chunks = await self.session.read([f"{_CHUNKS}/{name}" for name in snapshot.chunks])
            entries = await self._read_entries(snapshot.index, self._head)
            if chunks and all(chunks) and entries is not None:
                tail = Tail(entries, b"".join(chunk.data for chunk in chunks if chunk))
                return tail, snapshot.index + len(entries)
            tried, pointer = pointer, await self.session.get(_SNAPSHOT)
            if pointer == tried:
                break
        raise MetadataLost(f"Part of the metadata in {self.location} has been deleted.")

    async def _keep_checksums(self, below: int) -> bool:
        old = [index for index in map(int, await self.session.children(_LOG)) if index < below]
        if not old:
            return False
        found = await self.session.read([f"{_LOG}/{index}" for index in old])
        entries = {index: znode.data for index, znode in zip(old, found, strict=True) if znode}
        return await keep_checksums(self.session, entries)

    async def _trim(self, parent: str, below: int) -> None:
        names = await self.session.children(parent)
        old = [Delete(f"{parent}/{name}") for name in names if int(name.split("-")[0]) < below]
        for start in range(0, len(old), _DELETES_AT_ONCE):
            await self.session.commit(*old[start : start + _DELETES_AT_ONCE])
