"""Copies every partition that one other broker leads, over one connection and fetch session."""

import logging
import math

import trio

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.fetch import (
    FETCH,
    FetchPartition,
    FetchRequest,
    FetchResponse,
    FetchTopic,
    ForgottenTopic,
    PartitionData,
    ReplicaState,
)
from ...storage.errors import StorageError
from ..cluster.connection import BrokerConnection
from ..cluster.peers import Peers
from ..config import Settings
from ..host import Host
from .copying import position_of, take_answer
from .replica import Replica, Shared

logger = logging.getLogger(__name__)

Key = tuple[bytes, int]

_RECOVERY_CHECK_SECONDS = 0.1
_FIRST_BACKOFF_SECONDS = 0.005
# A new partition must not wait out a long poll, which only dropping the connection can end. The
# first fetch does not wait and gets longer, so that a run of new topics cannot starve the old ones.
_GRACE_SECONDS = 0.02
_OPENING_GRACE_SECONDS = 2.0


class Fetcher:
    def __init__(
        self, leader: int, settings: Settings, host: Host, shared: Shared, peers: Peers
    ) -> None:
        self._leader = leader
        self._settings = settings
        self._clock = host.clock
        self._shared = shared
        self._peers = peers
        self._replicas: dict[Key, Replica] = {}
        self._changed: dict[Key, None] = {}
        # What the leader's session holds.
        self._asked: dict[Key, FetchPartition] = {}
        self._session_id = self._session_epoch = 0
        # Partitions that failed sit out, for longer each time.
        self._backoff: dict[Key, float] = {}
        self._resume_at: dict[Key, float] = {}
        # Throttled partitions that have yet to reach the high watermark. None of them is in sync.
        self._behind: dict[Key, None] = {}
        self._connection_backoff = 0.0
        self._waiting = trio.CancelScope()
        self._interruptible_at = 0.0

    def add(self, replica: Replica) -> None:
        """Follow in the replica's present leader epoch."""
        self.remove(replica)
        self._replicas[replica.topic_id, replica.index] = replica
        self._waiting.deadline = min(self._waiting.deadline, self._interruptible_at)

    def remove(self, replica: Replica) -> None:
        key = replica.topic_id, replica.index
        self._changed[key] = None
        self._replicas.pop(key, None)
        self._backoff.pop(key, None)
        self._resume_at.pop(key, None)
        self._behind.pop(key, None)
        if not self._replicas and self._asked:
            self._waiting.cancel()

    async def run(self) -> None:
        while True:
            while not self._replicas:
                with self._wait(math.inf):
                    await trio.sleep_forever()
            try:
                await self._connect_and_fetch()
            except (OSError, KafkaError) as error:
                if not self._connection_backoff:
                    logger.info("Cannot fetch from broker %d: %s", self._leader, error)
                self._connection_backoff = self._longer(self._connection_backoff)
                with self._wait(self._connection_backoff):
                    await trio.sleep_forever()

    def _wait(self, seconds: float, grace: float = 0.0) -> trio.CancelScope:
        """A timeout that a new partition cuts short, though not below `grace`."""
        now = trio.current_time()
        self._interruptible_at = now + grace
        self._waiting = trio.CancelScope(deadline=now + seconds)
        return self._waiting

    def _longer(self, backoff: float) -> float:
        longest = self._settings.replica_fetch_backoff_ms / 1000
        return max(_FIRST_BACKOFF_SECONDS, min(2 * backoff, longest))

    async def _connect_and_fetch(self) -> None:
        client = None
        self._session_epoch = 0
        with self._wait(math.inf, _OPENING_GRACE_SECONDS):
            client = await self._peers.connect(self._leader)
        if client:
            with client:
                await self._fetch(client, first=True)
                while self._replicas and not client.closed:
                    await self._fetch(client, first=False)

    async def _fetch(self, client: BrokerConnection, first: bool) -> None:
        if self._session_epoch == 0:
            self._asked.clear()
            self._changed = dict.fromkeys(self._replicas)
        await self._sync_changed()
        request, version = self._next_request(), client.version_of(FETCH)
        if not self._asked:
            self._session_epoch = 0
            with self._wait(request.max_wait_ms / 1000):
                await trio.sleep_forever()
            return
        if first:
            request.max_wait_ms = 0
        timeout = (request.max_wait_ms + self._settings.replica_socket_timeout_ms) / 1000
        with self._wait(timeout, _OPENING_GRACE_SECONDS if first else _GRACE_SECONDS) as waiting:
            sent = await client.send(FETCH, request, version)
            response = await client.receive(FETCH, version, sent, borrow=True)
        if not waiting.cancelled_caught:
            await self._take(response)

    async def _sync_changed(self) -> None:
        """A fetch offset tells the leader that all before it is safe here."""
        unsafe = True
        while unsafe:
            unsafe = False
            for key in list(self._changed):
                replica = self._replicas.get(key)
                if replica is None or replica.offline or replica.log.is_recovering:
                    continue
                if replica.safe_end < replica.log.end_offset:
                    unsafe = True
                    await replica.changed()

    def _next_request(self) -> FetchRequest:
        settings, cluster = self._settings, self._shared.cluster
        max_wait_ms = settings.replica_fetch_wait_max_ms
        if self._resume_at:
            max_wait_ms = min(max_wait_ms, self._resume_due())
        if self._behind:
            max_wait_ms = min(max_wait_ms, self._hold_back())
        wanted: dict[bytes, list[FetchPartition]] = {}
        forgotten: dict[bytes, list[int]] = {}
        for key in self._changed:
            replica = self._replicas.get(key)
            if replica and replica.log.is_recovering:  # A long cut is still being made.
                self._resume_at[key] = trio.current_time() + _RECOVERY_CHECK_SECONDS
                max_wait_ms = min(max_wait_ms, int(_RECOVERY_CHECK_SECONDS * 1000))
            if replica and not replica.offline and key not in self._resume_at:
                position = self._asked[key] = position_of(replica, settings.replica_fetch_max_bytes)
                wanted.setdefault(key[0], []).append(position)
            elif self._asked.pop(key, None):
                forgotten.setdefault(key[0], []).append(key[1])
        self._changed.clear()
        return FetchRequest(
            replica_state=ReplicaState(
                replica_id=cluster.node_id, replica_epoch=cluster.broker_epoch
            ),
            max_wait_ms=max_wait_ms,
            min_bytes=settings.replica_fetch_min_bytes,
            max_bytes=settings.replica_fetch_response_max_bytes,
            session_id=self._session_id,
            session_epoch=self._session_epoch,
            topics=[FetchTopic(topic_id=key, partitions=each) for key, each in wanted.items()],
            forgotten_topics_data=[
                ForgottenTopic(topic_id=key, partitions=each) for key, each in forgotten.items()
            ],
        )

    def _resume_due(self) -> int:
        """Bring back partitions that have sat out. Returns the milliseconds until the next."""
        now = trio.current_time()
        for key, time in list(self._resume_at.items()):
            replica = self._replicas[key]
            if replica.log.is_recovering:
                self._resume_at[key] = now + _RECOVERY_CHECK_SECONDS
            elif time <= now and replica.safe_end == replica.log.end_offset:
                del self._resume_at[key]
                self._changed[key] = None
        soonest = min(self._resume_at.values(), default=now + 3600)
        return max(1, math.ceil((soonest - now) * 1000))

    def _hold_back(self) -> int:
        """Have those that are behind sit out while over the rate. Returns for how many ms."""
        throttle, now = self._shared.follower_throttle, trio.current_time()
        pause = throttle.pause(now)
        if not pause:
            return self._settings.replica_fetch_wait_max_ms
        for key in list(self._behind):
            if not throttle.covers(self._replicas[key].config, self._replicas[key].index):
                del self._behind[key]
            elif key not in self._resume_at:
                self._resume_at[key] = now + pause
                self._changed[key] = None
        return math.ceil(pause * 1000)

    def _count(self, key: Key, replica: Replica, answer: PartitionData) -> None:
        throttle = self._shared.follower_throttle
        if throttle.covers(replica.config, replica.index):
            in_sync = self._settings.node_id in replica.state.isr
            throttle.spend(len(answer.records or b""), trio.current_time(), in_sync=in_sync)
            if replica.log.end_offset < answer.high_watermark:
                self._behind[key] = None
                return
        self._behind.pop(key, None)

    async def _take(self, response: FetchResponse) -> None:
        if response.error_code:
            self._session_id = 0
            raise KafkaError(response.error_code)
        self._connection_backoff = 0.0
        self._session_id = response.session_id
        self._session_epoch = self._session_epoch % 0x7FFFFFFF + 1 if response.session_id else 0
        now = self._clock.now()
        for topic in response.responses:
            for answer in topic.partitions:
                key = topic.topic_id, answer.partition_index
                replica = self._current(key)
                if replica is None:
                    continue
                start, end = replica.log.start_offset, replica.log.end_offset
                try:
                    take_answer(replica, answer, now)
                except KafkaError as error:
                    self._sit_out(key, replica, error)
                else:
                    self._backoff.pop(key, None)
                    if replica.config.follower_replication_throttled_replicas or self._behind:
                        self._count(key, replica, answer)
                    replica.notify()  # Consumers may be reading here.
                if replica.log.start_offset != start:
                    self._shared.checkpoint_soon()  # That removes the files.
                if replica.log.end_offset != end or replica.log.start_offset != start:
                    self._changed[key] = None
                    replica.schedule_sync()
                if answer.diverging_epoch.end_offset >= 0:
                    await trio.lowlevel.checkpoint()  # Each cut waits for the disk.

    def _current(self, key: Key) -> Replica | None:
        """The replica that an answer is for, unless its role has changed since (KIP-320)."""
        if key in self._changed or key not in self._asked or self._replicas[key].offline:
            return None
        return self._replicas[key]

    def _sit_out(self, key: Key, replica: Replica, error: KafkaError) -> None:
        # Most errors only mean that the two brokers have not heard the same metadata yet.
        if key not in self._backoff and error.code is ErrorCode.CORRUPT_MESSAGE:
            logger.error("Broker %d sent damaged records of %s.", self._leader, replica)
        if isinstance(error, StorageError):
            replica.fail()
        self._backoff[key] = self._longer(self._backoff.get(key, 0.0))
        self._resume_at[key] = trio.current_time() + self._backoff[key]
        self._changed[key] = None
