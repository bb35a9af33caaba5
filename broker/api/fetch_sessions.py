"""Fetch sessions (KIP-227): the broker remembers what a client reads, and sends what changed."""

from random import Random

import msgspec

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.fetch import FetchPartition, FetchRequest
from ..config import Settings

NO_SESSION = 0
_OPEN, _CLOSE = 0, -1
_LARGEST = 2**31 - 1
# A full cache gives up only a session that has been unused for this long.
_STALE_MS = 120_000


class Cursor(msgspec.Struct, eq=False, gc=False):
    """A client's place in one partition, and what it was last told of it."""

    #: The topic's name, or its id from version 13 on.
    topic: str | bytes
    wanted: FetchPartition
    high_watermark: int = -1
    log_start_offset: int = -1


class Session:
    def __init__(self, by_id: bool) -> None:
        self.id = NO_SESSION
        self.epoch = 1
        self.by_id = by_id
        self.last_used = 0
        #: Whether the reply to the present request may leave out partitions that have no news.
        self.incremental = False
        self.cursors: dict[tuple[str | bytes, int], Cursor] = {}

    def update(self, request: FetchRequest) -> None:
        cursors = self.cursors
        for topic in request.topics:
            name = topic.topic_id if self.by_id else topic.topic
            for wanted in topic.partitions:
                cursor = cursors.get((name, wanted.partition))
                if cursor is None:
                    cursors[name, wanted.partition] = Cursor(name, wanted)
                else:
                    cursor.wanted = wanted

    def forget(self, request: FetchRequest) -> None:
        for topic in request.forgotten_topics_data:
            for index in topic.partitions:
                self.cursors.pop((topic.topic_id if self.by_id else topic.topic, index), None)

    def served(self, cursor: Cursor) -> None:
        """Move a partition to the back, so that a busy one cannot take every reply's bytes."""
        key = cursor.topic, cursor.wanted.partition
        if self.cursors.pop(key, None) is not None:
            self.cursors[key] = cursor


class FetchSessions:
    def __init__(self, settings: Settings, random: Random) -> None:
        self._settings = settings
        self._random = random
        # The least recently used comes first.
        self._sessions: dict[int, Session] = {}

    def resolve(self, request: FetchRequest, by_id: bool, now: int) -> Session:
        """The session that `request` opens or continues; one with no id if it has none."""
        if request.session_epoch in (_OPEN, _CLOSE):
            self._sessions.pop(request.session_id, None)
            session = Session(by_id)
            session.update(request)
            if request.session_epoch == _OPEN and self._make_room(now):
                while session.id == NO_SESSION or session.id in self._sessions:
                    session.id = self._random.randint(1, _LARGEST)
        else:
            session = self._continue(request, by_id)
        if session.id != NO_SESSION:
            session.last_used = now
            self._sessions[session.id] = session
        return session

    def _continue(self, request: FetchRequest, by_id: bool) -> Session:
        session = self._sessions.get(request.session_id)
        if session is None:
            raise KafkaError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        if session.epoch != request.session_epoch:
            raise KafkaError(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
        if session.by_id != by_id:
            raise KafkaError(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR)
        del self._sessions[session.id]
        session.update(request)
        session.forget(request)
        session.epoch = session.epoch % _LARGEST + 1
        session.incremental = True
        if not session.cursors:
            session.id = NO_SESSION
        return session

    def _make_room(self, now: int) -> bool:
        if len(self._sessions) < self._settings.max_incremental_fetch_session_cache_slots:
            return True
        oldest = next(iter(self._sessions.values()), None)
        if oldest is None or now - oldest.last_used < _STALE_MS:
            return False
        del self._sessions[oldest.id]
        return True
