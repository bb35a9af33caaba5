"""ShareFetch: take a member's acknowledgements, and acquire records for it."""

import trio

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import share_fetch as wire
from ....storage.segment.region import Region
from ...coordinators.groups.partitions import IdPartition, by_topic
from ...coordinators.shares.partition import Offer, SharePartition, in_runs
from ...coordinators.shares.ranges import Span
from ...coordinators.shares.sessions import CLOSING_EPOCH, OPENING_EPOCH, ShareSession
from ..access import PER_ITEM
from ..caller import Caller
from ..fetch.handler import LONGEST_WAIT_MS
from ..fetch.regions import check_regions, for_reply
from ..leader_hints import LeaderHints
from ..registry import handles
from .acknowledge import Acknowledgements, hint_leader, identify, readable_leader

_BATCH_OPTIMIZED, _RECORD_LIMIT = 0, 1
# A waiting fetch checks this often that its client is still connected.
_LONG_WAIT_S = 2.0
# As in Kafka, these errors do not cut short the wait for other partitions.
_NOT_URGENT = (
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
)


@handles(wire.SHARE_FETCH, needs=PER_ITEM)
async def share_fetch(caller: Caller, request: wire.ShareFetchRequest) -> wire.ShareFetchResponse:
    try:
        session = _session(caller, request)
    except KafkaError as error:
        if error.code == ErrorCode.SHARE_SESSION_LIMIT_REACHED:  # Clients ask again at once.
            await trio.sleep(_wait_s(request))
        raise
    fetch = _Fetch(caller, request, session)
    if request.share_session_epoch == CLOSING_EPOCH:
        session.close()
    elif not request.is_renew_ack:
        await fetch.acquire()
    await fetch.acknowledgements.save()
    return fetch.response()


def _wait_s(request: wire.ShareFetchRequest) -> float:
    return min(max(request.max_wait_ms, 0), LONGEST_WAIT_MS) / 1000


def _session(caller: Caller, request: wire.ShareFetchRequest) -> ShareSession:
    group_id, member_id = identify(caller, request)
    if request.is_renew_ack and (
        request.max_bytes or request.min_bytes or request.max_records or request.max_wait_ms
    ):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "A renewal must not ask for records.")
    if request.share_acquire_mode not in (_BATCH_OPTIMIZED, _RECORD_LIMIT):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "The acquire mode is not known.")
    sessions = caller.broker.shares().sessions
    if request.share_session_epoch != OPENING_EPOCH:
        session = sessions.resume(group_id, member_id, request.share_session_epoch)
    elif any(each.acknowledgement_batches for t in request.topics for each in t.partitions):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "A session cannot open with acknowledgements.")
    else:
        session = sessions.open(group_id, member_id, caller.on_close)
    session.update(
        ((t.topic_id, each.partition_index) for t in request.topics for each in t.partitions),
        ((t.topic_id, index) for t in request.forgotten_topics_data for index in t.partitions),
    )
    return session


class _Fetch:
    """One ShareFetch request."""

    def __init__(
        self, caller: Caller, request: wire.ShareFetchRequest, session: ShareSession
    ) -> None:
        self.acknowledgements = Acknowledgements(caller, request, session)
        self._caller = caller
        self._request = request
        self._session = session
        self._deliveries = caller.broker.shares().deliveries
        self._rules = session.rules
        self._answers: dict[IdPartition, wire.PartitionData] = {}
        # What the last look found.
        self._offers: list[tuple[SharePartition, Offer]] = []
        self._errors: dict[IdPartition, KafkaError] = {}
        self._looked_at: list[SharePartition] = []

    async def acquire(self) -> None:
        began = trio.current_time()
        deadline = began + _wait_s(self._request)
        has_saved = has_checked = False
        while not self._session.closed:
            is_ready = self._look() or trio.current_time() >= deadline
            unchecked = [each.region for _, each in self._offers if each.region.unchecked]
            if is_ready and unchecked and not has_checked:
                has_checked = True
                await check_regions(self._caller.broker.host.workers, unchecked)
            elif is_ready:
                taken = self._take_offers()
                if taken or self._errors or not self._offers:
                    await self._hand_over(taken)
                    return
                has_checked = False
                await trio.lowlevel.checkpoint()  # It skipped aborted records, and more may follow.
            elif has_saved:
                await self._wait_for_news(min(deadline, trio.current_time() + _LONG_WAIT_S))
                if trio.current_time() - began >= _LONG_WAIT_S and self._caller.has_left():
                    return
            else:
                has_saved = True
                await self.acknowledgements.save()

    def _look(self) -> bool:
        """Whether to answer now."""
        caller, request, session = self._caller, self._request, self._session
        self._offers, self._errors, self._looked_at = [], {}, []
        # A byte limit of 0 asks for no records. Any other lets at least the first batch through.
        wanted = request.max_records if request.max_bytes else 0
        exactly = request.share_acquire_mode == _RECORD_LIMIT
        limit = min(request.max_bytes, caller.broker.settings.fetch_max_bytes)
        size, is_ready, has_news = 0, False, False
        keys = list(session.partitions)
        # Rotate the order, so that a busy partition cannot starve the others.
        turn = session.epoch % len(keys) if keys else 0
        for key in keys[turn:] + keys[:turn]:
            if wanted <= 0 and key not in session.new and key not in session.failing:
                continue
            try:
                replica = readable_leader(caller, key)
                if wanted <= 0:
                    continue
                partition = session.use(key, replica)
                self._looked_at.append(partition)
                if partition.skip_deleted():
                    self._deliveries.save_soon(partition)
                if partition.refusal is not None:
                    self._errors[key] = partition.refusal
                elif partition.loaded and (
                    offer := partition.offer(wanted, exactly, limit - size, not size, self._rules)
                ):
                    self._offers.append((partition, offer))
                    wanted -= offer.stop - offer.first
                    size += len(offer.region)
                    is_ready |= offer.is_full
            except KafkaError as error:
                self._errors[key] = error
                # Only a new error ends the wait, or the client would fetch in a tight loop.
                if key not in session.failing:
                    has_news = True
                    is_ready |= error.code not in _NOT_URGENT
        is_ready |= has_news and not self._looked_at
        if self._offers and size >= min(request.min_bytes, limit):
            return True
        return is_ready or wanted <= 0 or not keys

    async def _wait_for_news(self, deadline: float) -> None:
        news = trio.Event()
        for partition in self._looked_at:
            partition.watchers[news.set] = None
            partition.replica.watch(news.set)
        try:
            with trio.move_on_at(deadline):
                await news.wait()
        finally:
            for partition in self._looked_at:
                del partition.watchers[news.set]
                partition.replica.unwatch(news.set)

    def _take_offers(self) -> list[tuple[SharePartition, list[Span], bytes | Region]]:
        taken = []
        now, member_id = self._deliveries.awake(), self._session.member_id
        request = self._request
        splits = request.share_acquire_mode == _BATCH_OPTIMIZED and (
            request.batch_size < request.max_records
        )
        for partition, offer in self._offers:
            spans: list[Span] = []
            try:
                spans = partition.acquire(offer, member_id, now, self._rules)
                if spans:
                    if splits:
                        spans = list(in_runs(spans, offer.region, request.batch_size))
                    taken.append((partition, spans, for_reply(offer.region)))
                else:
                    self._deliveries.save_soon(partition)
            except KafkaError as error:
                partition.window.take_back(spans)
                self._errors[partition.id] = error
        if taken:
            self._deliveries.alarm.wake_at(now + self._rules.share_record_lock_duration_ms)
        return taken

    async def _hand_over(
        self, taken: list[tuple[SharePartition, list[Span], bytes | Region]]
    ) -> None:
        """Records leave only once the state that they were acquired in is committed."""
        try:
            failed = await self.acknowledgements.save([partition for partition, _, _ in taken])
        except BaseException:
            for _, _, records in taken:
                _discard(records)
            raise
        for partition, spans, records in taken:
            if partition in failed:
                _discard(records)
                partition.window.take_back(spans)
                partition.notify()
                continue
            answer = self._answer(partition.id)
            answer.records = records
            answer.acquired_records = [
                wire.AcquiredRecords(
                    first_offset=first, last_offset=stop - 1, delivery_count=lock.deliveries
                )
                for first, stop, lock in spans
            ]
        session, request = self._session, self._request
        if request.max_records and request.max_bytes:
            # New and failing partitions are listed even if they have no records.
            for key in session.new | session.failing:
                self._answer(key)
            session.new, session.failing = set(), set(self._errors)
        else:  # A request for no records gets only errors. The rest waits for the next fetch.
            session.failing.update(self._errors)
            if request.share_session_epoch == OPENING_EPOCH:
                session.new = set()
        for key, error in self._errors.items():
            answer = self._answer(key)
            answer.error_code, answer.error_message = error.code, error.message

    def _answer(self, key: IdPartition) -> wire.PartitionData:
        if key not in self._answers:
            self._answers[key] = wire.PartitionData(partition_index=key[1])
        return self._answers[key]

    def response(self) -> wire.ShareFetchResponse:
        for key, error in self.acknowledgements.outcomes.items():
            answer = self._answer(key)
            if error is not None:
                answer.acknowledge_error_code = error.code
                answer.acknowledge_error_message = error.message
        hints = LeaderHints(self._caller, wire.LeaderIdAndEpoch, wire.NodeEndpoint)
        for key, answer in self._answers.items():
            if answer.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER:
                hint_leader(self._caller, hints, key, answer)
        return wire.ShareFetchResponse(
            acquisition_lock_timeout_ms=self._rules.share_record_lock_duration_ms,
            responses=[
                wire.ShareFetchableTopicResponse(
                    topic_id=topic_id,
                    partitions=[self._answers[topic_id, each] for each in indexes],
                )
                for topic_id, indexes in by_topic(self._answers).items()
            ],
            node_endpoints=hints.nodes(),
        )


def _discard(records: bytes | Region) -> None:
    if isinstance(records, Region):
        records.release()
