"""Share sessions: the partitions that a member fetches from this broker, and its request count."""

from collections.abc import Callable, Iterable

from ....protocol.errors import ErrorCode, KafkaError
from ...config import Settings
from ...replication.replica import Replica
from ..groups.partitions import IdPartition
from .deliveries import Deliveries
from .partition import SharePartition

OPENING_EPOCH, CLOSING_EPOCH = 0, -1
_LAST_EPOCH = 2**31 - 1

#: What a connection calls when it closes.
CloseCallbacks = dict[Callable[[], None], None]


class ShareSession:
    def __init__(self, table: "Sessions", group_id: str, member_id: str, on_close: CloseCallbacks):
        self.group_id = group_id
        self.member_id = member_id
        self.epoch = 1
        self.closed = False
        #: None until the partition is first fetched from.
        self.partitions: dict[IdPartition, SharePartition | None] = {}
        #: Those whose last answer was an error.
        self.failing: set[IdPartition] = set()
        #: Those that have had no answer yet.
        self.new: set[IdPartition] = set()
        #: The group's settings as of the latest request. Holding them keeps them cached.
        self.rules = table.deliveries.rules(group_id)
        self._table = table
        self._deliveries = table.deliveries
        self._on_close = on_close
        on_close[self.close] = None

    def update(self, added: Iterable[IdPartition], forgotten: Iterable[IdPartition]) -> None:
        for key in added:
            if key not in self.partitions:
                self.partitions[key] = None
                self.new.add(key)
        for key in forgotten:
            self.failing.discard(key)
            self.new.discard(key)
            if partition := self.partitions.pop(key, None):
                self._deliveries.detach(partition)
        if len(self.partitions) > self._table.settings.max_partitions:
            self.close()
            raise KafkaError(
                ErrorCode.INVALID_REQUEST, "The session has more partitions than max.partitions."
            )

    def use(self, key: IdPartition, replica: Replica) -> SharePartition:
        """The share partition of the replica's present term."""
        partition = self.partitions[key]
        if partition is None or not partition.is_current:
            if partition is not None:
                self._deliveries.detach(partition)
            partition = self.partitions[key] = self._deliveries.attach(self.group_id, replica)
        return partition

    def close(self, release: bool = True) -> None:
        if self.closed:
            return
        self.closed = True
        self._on_close.pop(self.close, None)
        del self._table.by_member[self.group_id, self.member_id]
        if release:
            # A session that this one replaced may have left locks where this one has not fetched.
            found = (self._deliveries.find(self.group_id, key) for key in self.partitions)
            self._deliveries.release(
                list(filter(None, found)), lambda lock: lock.owner == self.member_id
            )
        for partition in filter(None, self.partitions.values()):
            partition.notify()
            self._deliveries.detach(partition)
        self.partitions.clear()


class Sessions:
    def __init__(self, settings: Settings, deliveries: Deliveries) -> None:
        self.settings = settings
        self.deliveries = deliveries
        self.by_member: dict[tuple[str, str], ShareSession] = {}

    def open(self, group_id: str, member_id: str, on_close: CloseCallbacks) -> ShareSession:
        """It takes the place of the member's last session, whose locks stay."""
        if old := self.by_member.get((group_id, member_id)):
            old.close(release=False)
        if len(self.by_member) >= self.settings.group_share_max_share_sessions:
            raise KafkaError(ErrorCode.SHARE_SESSION_LIMIT_REACHED)
        session = ShareSession(self, group_id, member_id, on_close)
        self.by_member[group_id, member_id] = session
        return session

    def resume(self, group_id: str, member_id: str, epoch: int) -> ShareSession:
        """The session of a later request. The caller ends it if the epoch is the closing one."""
        session = self.by_member.get((group_id, member_id))
        if session is None and epoch != OPENING_EPOCH:
            raise KafkaError(ErrorCode.SHARE_SESSION_NOT_FOUND)
        if session is None or epoch not in (session.epoch, CLOSING_EPOCH):
            raise KafkaError(ErrorCode.INVALID_SHARE_SESSION_EPOCH)
        session.rules = self.deliveries.rules(group_id)
        session.epoch = session.epoch % _LAST_EPOCH + 1
        return session
