"""Fetch sessions (KIP-227): the broker remembers what a client reads, and sends what changed."""

from collections.abc import Callable
from itertools import count
from random import Random

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.fetch import FetchPartition, FetchRequest, FetchResponse
from ...config import Settings
from ...host.clock import Clock
from ...replication.replica import Replica
from .arrivals import Arrivals

NO_SESSION = 0
_OPEN, _CLOSE = 0, -1
_LARGEST = 2**31 - 1
_NO_HIGH_WATERMARK = FetchPartition().high_watermark
# A full cache gives up only a session that has been unused for this long.
_STALE_MS = 120_000
# What all sessions together may hold. A client can name any number of topics that do not exist.
_MOST_BYTES = 256 << 20
_CURSOR_BYTES = 400

next_turn = count().__next__


class Cursor:
    """A client's place in one partition, and what it was last told of it."""

    __slots__ = (
        "_resting",
        "high_watermark",
        "log_start_offset",
        "name",
        "topic",
        "turn",
        "wanted",
    )

    def __init__(self, topic: str | bytes, wanted: FetchPartition, turn: int) -> None:
        #: The topic's name, or its id from version 13 on.
        self.topic = topic
        #: The name that its id has been found to have.
        self.name: str | None = None
        #: Cursors get a reply's bytes in this order.
        self.turn = turn
        self.wanted = wanted
        self.high_watermark = self.log_start_offset = -1
        # Set only while the cursor rests. A lasting reference to the session would be a cycle, left
        # to the garbage collector after every fetch that has no session id.
        self._resting: tuple[FetchSession, Replica] | None = None

    def rest(self, session: "FetchSession", replica: Replica, follows: bool) -> None:
        """Stay out of requests until the replica or the client's wish changes."""
        del session.awake[self]
        self._resting = session, replica
        replica.watch(self.wake, appends=follows)

    def wake(self) -> None:
        if self._resting is not None:
            session = self._resting[0]
            self.detach()
            session.awake[self] = None
            if session.on_wake is not None:
                session.on_wake()

    def detach(self) -> None:
        if self._resting is not None:
            self._resting[1].unwatch(self.wake)
            self._resting = None


class FetchSession:
    __slots__ = (
        "_acls",
        "_principal",
        "awake",
        "by_id",
        "cursors",
        "epoch",
        "id",
        "incremental",
        "last_used",
        "on_wake",
        "size",
    )

    def __init__(self, by_id: bool) -> None:
        self.id = NO_SESSION
        self.epoch = 1
        self.by_id = by_id
        self.last_used = 0
        #: An estimate of the memory that its cursors take.
        self.size = 0
        #: Whether the reply to the present request may leave out partitions that have no news.
        self.incremental = False
        self.cursors: dict[tuple[str | bytes, int], Cursor] = {}
        #: Those that may have news. A request costs nothing for the idle rest.
        self.awake: dict[Cursor, None] = {}
        self.on_wake: Callable[[], object] | None = None
        self._principal = ""
        self._acls: object = None

    def update(self, request: FetchRequest) -> None:
        cursors = self.cursors
        for topic in request.topics:
            name = topic.topic_id if self.by_id else topic.topic
            for wanted in topic.partitions:
                cursor = cursors.get((name, wanted.partition))
                if cursor is None:
                    cursor = cursors[name, wanted.partition] = Cursor(name, wanted, next_turn())
                    self.awake[cursor] = None
                    self.size += _CURSOR_BYTES + len(name)
                else:
                    cursor.wanted = wanted
                    cursor.wake()
                if wanted.high_watermark != _NO_HIGH_WATERMARK:
                    # A follower says what it knows, since it may have dropped a reply (KIP-1166).
                    cursor.high_watermark = wanted.high_watermark
                    cursor.log_start_offset = wanted.log_start_offset

    def forget(self, request: FetchRequest) -> None:
        for topic in request.forgotten_topics_data:
            name = topic.topic_id if self.by_id else topic.topic
            for index in topic.partitions:
                if cursor := self.cursors.pop((name, index), None):
                    cursor.detach()
                    self.awake.pop(cursor, None)
                    self.size -= _CURSOR_BYTES + len(name)

    def note_rights(self, principal: str, acls: object) -> None:
        """An idle partition has news if the right to read it may have gone."""
        if acls is not self._acls or principal != self._principal:
            self._principal, self._acls = principal, acls
            for cursor in self.cursors.values():
                cursor.wake()

    def served(self, cursor: Cursor) -> None:
        """Move a partition to the back, so that a busy one cannot take every reply's bytes."""
        if self.incremental:
            cursor.turn = next_turn()

    def close(self) -> None:
        for cursor in self.cursors.values():
            cursor.wake()


class FetchSessions:
    def __init__(self, settings: Settings, random: Random) -> None:
        self._settings = settings
        self._random = random
        self.arrivals = Arrivals()
        # The least recently used comes first.
        self._sessions: dict[int, FetchSession] = {}
        self._size = 0

    def resolve(self, request: FetchRequest, by_id: bool, clock: Clock) -> FetchSession:
        """The session that `request` opens or continues; one with no id if it has none."""
        if request.session_epoch in (_OPEN, _CLOSE):
            if request.session_id != NO_SESSION:
                self.end(request.session_id)
            session = FetchSession(by_id)
            session.update(request)
            if request.session_epoch == _OPEN and self._make_room(session, clock.awake()):
                while session.id == NO_SESSION or session.id in self._sessions:
                    session.id = self._random.randint(1, _LARGEST)
        else:
            session = self._continue(request, by_id, clock.awake())
        if session.id != NO_SESSION:
            session.last_used = clock.awake()
            self._sessions[session.id] = session
            self._size += session.size
        return session

    def requeue(self, response: FetchResponse) -> None:
        """Counts every partition of a reply as served."""
        if session := self._sessions.get(response.session_id):
            for topic in response.responses:
                for each in topic.partitions:
                    if cursor := session.cursors.get((topic.topic, each.partition_index)):
                        session.served(cursor)

    def end(self, session_id: int) -> None:
        if session_id in self._sessions:
            self._take(session_id).close()

    def _continue(self, request: FetchRequest, by_id: bool, now: int) -> FetchSession:
        session = self._sessions.get(request.session_id)
        if session is None:
            raise KafkaError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        if session.epoch != request.session_epoch:
            raise KafkaError(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
        if session.by_id != by_id:
            raise KafkaError(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR)
        size = self._take(session.id).size
        session.update(request)
        session.forget(request)
        if session.size > size and not self._make_room(session, now):
            session.close()
            raise KafkaError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        session.epoch = session.epoch % _LARGEST + 1
        session.incremental = True
        # Removing the last partition ends the session. Serve the request without one.
        if not session.cursors:
            session = FetchSession(by_id)
            session.update(request)
        return session

    def _take(self, session_id: int) -> FetchSession:
        session = self._sessions.pop(session_id)
        self._size -= session.size
        return session

    def _make_room(self, session: FetchSession, now: int) -> bool:
        slots = self._settings.max_incremental_fetch_session_cache_slots
        while len(self._sessions) >= slots or self._size + session.size > _MOST_BYTES:
            oldest = next(iter(self._sessions.values()), None)
            if oldest is None or now - oldest.last_used < _STALE_MS:
                return False
            self.end(oldest.id)
        return True
