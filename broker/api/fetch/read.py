"""What the reply to a Fetch would hold now, for a consumer or a follower."""

import math
from collections.abc import Callable
from operator import attrgetter

import trio

from ....protocol.acl import CLUSTER_NAME, Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.fetch import (
    AbortedTransaction,
    EpochEndOffset,
    FetchableTopicResponse,
    FetchRequest,
    FetchResponse,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionData,
)
from ....storage.segment.region import Region
from ....storage.steps import LogBusy
from ...replication.replica import Replica
from ...security.quotas import FETCH_RATE
from ..caller import Caller
from ..leader_hints import LeaderHints
from .read_replicas import nearer_follower
from .regions import for_reply, past_empty_batches
from .sessions import Cursor, next_turn

READ_COMMITTED = 1
# A follower learns of a new high watermark with the next records, or else after this long.
# Where consumers are sent to followers, it learns at once.
_HIGH_WATERMARK_DELAY_SECONDS = 0.05
# A fetch that waits for many bytes keeps checking its cursors, if it has no more than this many.
# Letting them rest would make the first write to a partition wake every such fetch.
_FEW_CURSORS = 32
_MOVED = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)
#: Refusals that Kafka makes before it turns to its logs. They do not cut a consumer's wait short.
_NOT_LOOKED_AT = (
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
)
_TURN = attrgetter("turn")
_READ, _TOPIC = Operation.READ, ResourceType.TOPIC
_CLUSTER_ACTION, _CLUSTER = Operation.CLUSTER_ACTION, ResourceType.CLUSTER

#: One partition's part of a reply. Its region is good only until the next await.
_Found = tuple[Cursor, PartitionData, Region | None]


def check_isolation(level: int) -> None:
    if not 0 <= level <= READ_COMMITTED:
        raise KafkaError(ErrorCode.INVALID_REQUEST)


class Read:
    """One Fetch request."""

    def __init__(self, caller: Caller, request: FetchRequest) -> None:
        broker = caller.broker
        check_isolation(request.isolation_level)
        self._caller = caller
        self._request = request
        self._session = broker.fetch_sessions.resolve(
            request, caller.version >= 13, broker.host.clock
        )
        if self._session.incremental:
            self._session.note_rights(caller.principal, broker.cluster.image.acls)
        by_state = caller.version >= 15  # KIP-903
        self._follower = request.replica_state.replica_id if by_state else request.replica_id
        self._committed_only = self._follower < 0 and request.isolation_level == READ_COMMITTED
        self._replicas: list[Replica] = []
        #: The seconds after which a follower is answered, even with no records.
        self.patience = math.inf
        self._passed_over: set[Cursor] = set()
        self._throttled: dict[Cursor, Replica] = {}
        # The room that whole batches left unused, in partitions that have more than fits.
        self._slack = 0
        # The bytes that the last look fell short by. Counted only for a consumer that wants many.
        self._missing = 0
        self._counts_bytes = request.min_bytes > 1 and self._follower < 0
        #: Whether the last look found enough bytes, or something else that must not wait.
        self.ready = False
        #: What the last look found that an earlier run stored, and nobody has read since.
        self.unchecked: list[Region] = []

    def look(self, first: bool) -> list[_Found]:
        """What the reply would hold if it were sent now."""
        request, session = self._request, self._session
        limit = min(request.max_bytes, self._caller.broker.settings.fetch_max_bytes)
        size = self._slack = 0
        found: list[_Found] = []
        self._replicas = []
        self.unchecked = []
        self.ready = not session.cursors
        cursors = list(session.awake)
        if len(cursors) > 1:
            cursors.sort(key=_TURN)
        for cursor in cursors:
            try:
                part = self._look_at(cursor, limit - size if size < limit else 0, size == 0, first)
            except KafkaError as error:
                part = cursor, self._refusal(cursor, error.code), None
                self._note_refusal(cursor, error.code, first)
            if part is not None:
                found.append(part)
                if (region := part[2]) is not None:
                    size += region.size
                    if region.unchecked:
                        self.unchecked.append(region)
        size += self._slack if size else 0
        if size >= request.min_bytes or size >= limit:
            self.ready = True
        elif self._counts_bytes:
            self._missing = min(request.min_bytes, limit) - size
        return found

    def watch(self, on_change: Callable[[], None]) -> None:
        """Call back when another look might find more than the last."""
        self._session.on_wake = on_change
        if self._counts_bytes:
            # The missing bytes cannot all have arrived until at least one partition has gained its
            # equal share of them, so sleep until then.
            arrivals = self._caller.broker.fetch_sessions.arrivals
            share = self._missing // max(len(self._replicas), 1)
            for replica in self._replicas:
                arrivals.watch(replica, self._committed_only, share, on_change)
            return
        for replica in self._replicas:
            replica.watch(on_change, appends=self._follower >= 0)

    def unwatch(self, on_change: Callable[[], None]) -> None:
        if self._session.on_wake == on_change:
            self._session.on_wake = None
        for replica in self._replicas:
            if self._counts_bytes:
                arrivals = self._caller.broker.fetch_sessions.arrivals
                arrivals.unwatch(replica, self._committed_only, on_change)
            else:
                replica.unwatch(on_change)

    def _note_refusal(self, cursor: Cursor, code: ErrorCode, first: bool) -> None:
        if first and code in _NOT_LOOKED_AT and self._follower < 0:
            self._passed_over.add(cursor)
            if not self._session.incremental:
                cursor.turn = next_turn()
        if cursor not in self._passed_over or len(self._passed_over) == len(self._session.cursors):
            self.ready = True

    def _look_at(self, cursor: Cursor, room: int, oversize: bool, first: bool) -> _Found | None:
        wanted = cursor.wanted
        offset = wanted.fetch_offset
        replica = self._replica(cursor)
        log = replica.log
        must_empty = self._follower >= 0 and self._caller.broker.replicas.vetting.screen(
            replica, self._follower, self._request.replica_state.replica_epoch, wanted
        )
        if offset < log.start_offset and not must_empty:
            if self._follower >= 0:
                self.ready = True
                refusal = self._refusal(cursor, ErrorCode.OFFSET_OUT_OF_RANGE)
                refusal.log_start_offset = log.start_offset  # Where the follower starts afresh.
                return cursor, refusal, None
            emptied_at = self._caller.broker.emptied_at.get((replica.topic_id, replica.index))
            if emptied_at == log.start_offset:
                offset = emptied_at
        if self._request.rack_id and (referral := self._referral(cursor, replica)):
            return cursor, referral, None
        diverging = region = None
        may_rest = first
        if must_empty:
            diverging = wanted.last_fetched_epoch, 0
        elif wanted.last_fetched_epoch >= 0 and offset == wanted.fetch_offset:
            diverging = replica.diverging(wanted.last_fetched_epoch, offset, self._follower >= 0)
        if diverging is not None:
            self.ready = True
        else:
            if self._follower >= 0:
                if first:
                    # One outside the ISR is looked at in every request, until it can join.
                    may_rest = replica.follower_fetched(
                        self._follower,
                        self._request.replica_state.replica_epoch,
                        offset,
                        wanted.log_start_offset,
                    )
                below = log.end_offset
                config = replica.config
                if (
                    config.leader_replication_throttled_replicas
                    or config.follower_replication_throttled_replicas
                ):
                    self._throttled[cursor] = replica
                    if offset < below and (pause := replica.throttled_for(self._follower)):
                        below, may_rest = offset, False
                        self.patience = min(self.patience, pause)
            elif self._committed_only:
                below = replica.last_stable_offset
            else:
                below = log.high_watermark
            if offset != below or offset < log.start_offset:
                if room > wanted.partition_max_bytes:
                    room = wanted.partition_max_bytes
                is_negative = room < 0 or self._request.max_bytes < 0
                if is_negative and log.start_offset <= offset < below:
                    raise KafkaError(ErrorCode.INVALID_REQUEST)
                try:
                    region = log.read(offset, room, below, oversize)
                    if region is not None and region.next_offset < below and self._follower < 0:
                        region = past_empty_batches(log, region, room, below, oversize)
                except LogBusy as busy:
                    # The client gets this only if the wait ends before the log is ready.
                    self._replicas.append(replica)
                    return cursor, self._refusal(cursor, busy.code), None
                if (offset if region is None else region.next_offset) < below:
                    self._note_backlog(region, room, below)

        moved = (
            log.high_watermark != cursor.high_watermark
            or log.start_offset != cursor.log_start_offset
        )
        if self._session.incremental and not moved and region is None and diverging is None:
            # Records that did not fit in the reply are news for the next one.
            if self._counts_bytes and len(self._session.cursors) <= _FEW_CURSORS:
                may_rest = False
            if may_rest and offset >= below:
                cursor.rest(self._session, replica, self._follower >= 0)
            else:
                self._replicas.append(replica)
            return None
        self._replicas.append(replica)
        if moved and self._follower >= 0:
            self.patience = min(self.patience, _HIGH_WATERMARK_DELAY_SECONDS)
            if (
                log.start_offset > cursor.log_start_offset
                or self._caller.broker.settings.replica_selector_class
            ):
                self.ready = True
        data = PartitionData(
            partition_index=wanted.partition,
            high_watermark=log.high_watermark,
            last_stable_offset=replica.last_stable_offset,
            log_start_offset=log.start_offset,
            aborted_transactions=[] if self._committed_only else None,
            records=b"",
        )
        if diverging is not None:
            data.diverging_epoch = EpochEndOffset(epoch=diverging[0], end_offset=diverging[1])
        if region is None and diverging is None and offset < below and room > 0:
            data.aborted_transactions = None  # As from Kafka, when the next batch does not fit.
        if self._committed_only and region is not None:
            data.aborted_transactions = [
                AbortedTransaction(producer_id=producer_id, first_offset=first_offset)
                for producer_id, first_offset in log.aborted_transactions(
                    offset, region.next_offset
                )
            ]
        return cursor, data, region

    def _referral(self, cursor: Cursor, replica: Replica) -> PartitionData | None:
        """In place of records: the follower that this consumer should read from."""
        caller, offset = self._caller, cursor.wanted.fetch_offset
        if self._follower >= 0 or not caller.broker.settings.replica_selector_class:
            return None
        node = nearer_follower(caller, replica, self._request.rack_id, offset)
        if node is None:
            return None
        self.ready = True
        return PartitionData(
            partition_index=replica.index,
            high_watermark=replica.high_watermark,
            last_stable_offset=replica.last_stable_offset,
            log_start_offset=replica.log.start_offset,
            aborted_transactions=None,
            preferred_read_replica=node,
            records=b"",
        )

    def _note_backlog(self, region: Region | None, room: int, below: int) -> None:
        """A reader that is behind must not wait for bytes that are there and cannot be added.

        Kafka fills the room with part of a batch, and answers at once from a closed segment.
        """
        if (unused := room if region is None else room - region.size) > 0:
            self._slack += unused
        if region is not None and region.segment.end_offset < below:
            self.ready = True

    def _replica(self, cursor: Cursor) -> Replica:
        caller, wanted = self._caller, cursor.wanted
        if self._follower >= 0:
            name = self._name(cursor)
            if not caller.may(_CLUSTER_ACTION, _CLUSTER, CLUSTER_NAME):
                raise KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)
        else:
            try:
                name = cursor.name = caller.topic(_READ, cursor.topic).name
            except KafkaError:
                # For a topic that is gone, check the rights on the name that the session knew.
                name = self._name(cursor)
                caller.check(_READ, _TOPIC, name)
        or_follower = self._follower < 0 and caller.version >= 11
        return caller.broker.replicas.leader(
            name, wanted.partition, wanted.current_leader_epoch, or_follower
        )

    def _name(self, cursor: Cursor) -> str:
        if isinstance(cursor.topic, str):
            return cursor.topic
        image = self._caller.broker.cluster.image
        if topic := image.topics_by_id.get(cursor.topic):
            cursor.name = topic.name
        elif cursor.name is None or self._follower >= 0:
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
        elif (new := image.topics.get(cursor.name)) and cursor.wanted.partition < len(
            new.partitions
        ):
            raise KafkaError(ErrorCode.INCONSISTENT_TOPIC_ID)
        return cursor.name

    def _refusal(self, cursor: Cursor, code: ErrorCode) -> PartitionData:
        if code is ErrorCode.KAFKA_STORAGE_ERROR and self._caller.version < 6:
            # Clients this old do not know KAFKA_STORAGE_ERROR.
            code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        return PartitionData(
            partition_index=cursor.wanted.partition,
            error_code=code,
            high_watermark=-1,
            aborted_transactions=[] if code in _NOT_LOOKED_AT else None,
            records=b"",  # Never null: librdkafka could not parse the reply.
        )

    def _withheld(self, found: list[_Found]) -> FetchResponse | None:
        """In place of a reply that would overdraw the client's quota: only how long to wait."""
        bucket = self._caller.quota(FETCH_RATE) if self._follower < 0 else None
        size = sum(region.size for _, _, region in found if region is not None)
        if bucket is None or not (pause := bucket.pause_before(size, trio.current_time())):
            return None
        if self._session.incremental:
            return FetchResponse(session_id=self._session.id, throttle_time_ms=pause)
        # A session begins with a reply that tells of every partition.
        self._caller.broker.fetch_sessions.end(self._session.id)
        return FetchResponse(throttle_time_ms=pause)

    def respond(self, found: list[_Found]) -> FetchResponse:
        if self._caller.broker.quotas.table and (withheld := self._withheld(found)):
            return withheld
        response = FetchResponse(session_id=self._session.id)
        hints = topic = None
        for cursor, data, region in found:
            if region is not None:
                self._session.served(cursor)
                if self._throttled and (replica := self._throttled.get(cursor)):
                    replica.sent_to(self._follower, region.size, region.next_offset)
                try:
                    data.records = for_reply(region)
                except KafkaError as error:
                    data = self._refusal(cursor, error.code)
            elif data.error_code in _MOVED and self._caller.version >= 16:
                hints = hints or LeaderHints(self._caller, LeaderIdAndEpoch, NodeEndpoint)
                data.current_leader = hints.leader(self._name(cursor), data.partition_index)
            cursor.high_watermark = data.high_watermark
            cursor.log_start_offset = data.log_start_offset
            if cursor.topic != topic:
                topic = cursor.topic
                response.responses.append(
                    FetchableTopicResponse(topic=topic)
                    if isinstance(topic, str)
                    else FetchableTopicResponse(topic_id=topic)
                )
            response.responses[-1].partitions.append(data)
        if hints is not None:
            response.node_endpoints = hints.nodes()
        return response
