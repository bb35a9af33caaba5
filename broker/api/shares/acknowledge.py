"""ShareAcknowledge, and what ShareFetch has in common with it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import share_acknowledge as wire
from ....protocol.messages.share_fetch import ShareFetchRequest
from ...coordinators.groups.partitions import IdPartition, by_topic
from ...coordinators.shares.partition import SharePartition
from ...coordinators.shares.sessions import CLOSING_EPOCH, ShareSession
from ...coordinators.shares.window import Acknowledgement, Verdict
from ...replication.replica import Replica
from ..access import PER_ITEM
from ..caller import Caller
from ..leader_hints import LeaderHints
from ..registry import handles

_MAX_MEMBER_ID_LENGTH = 36
_VERDICTS = range(len(Verdict))

Request = wire.ShareAcknowledgeRequest | ShareFetchRequest


def identify(caller: Caller, request: Request) -> tuple[str, str]:
    """The group and the member, if the caller may read as that group."""
    if request.group_id is None:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Invalid group id in the request.")
    caller.check(Operation.READ, ResourceType.GROUP, request.group_id)
    if not request.member_id or len(request.member_id) > _MAX_MEMBER_ID_LENGTH:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Invalid member id in the request.")
    return request.group_id, request.member_id


def readable_leader(caller: Caller, key: IdPartition) -> Replica:
    return caller.broker.replicas.leader(_readable_topic(caller, key), key[1])


def _readable_topic(caller: Caller, key: IdPartition) -> str:
    topic = caller.broker.cluster.image.topics_by_id.get(key[0])
    if topic is None:
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
    caller.check(Operation.READ, ResourceType.TOPIC, topic.name)
    if not 0 <= key[1] < len(topic.partitions):
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    return topic.name


def hint_leader(caller: Caller, hints: LeaderHints[Any, Any], key: IdPartition, data: Any) -> None:
    if topic := caller.broker.cluster.image.topics_by_id.get(key[0]):
        data.current_leader = hints.leader(topic.name, key[1])


class Acknowledgements:
    """Those of one request. They take effect at once, and are confirmed only after `save`."""

    def __init__(self, caller: Caller, request: Request, session: ShareSession) -> None:
        #: For each partition that the request has an answer for: None, or why that failed.
        self.outcomes: dict[IdPartition, KafkaError | None] = {}
        self._unconfirmed: list[SharePartition] = []
        self._group_id = session.group_id
        self._deliveries = deliveries = caller.broker.shares().deliveries
        batches: dict[IdPartition, list[Any]] = {}
        for topic in request.topics:
            for item in topic.partitions:
                key = topic.topic_id, item.partition_index
                batches.setdefault(key, []).extend(item.acknowledgement_batches)
        if isinstance(request, ShareFetchRequest) and not any(batches.values()):
            batches = {}
        idle, is_any_tried = [], False
        now, rules = deliveries.awake(), session.rules
        for key, own in batches.items():
            try:
                ranges = list(_ranges(own, request.is_renew_ack))
                name = _readable_topic(caller, key)
                if not own:
                    idle.append(key)
                    continue
                is_any_tried = True
                caller.broker.replicas.leader(name, key[1])
                partition = deliveries.find(session.group_id, key)
                if partition is None or not partition.loaded:
                    raise KafkaError(ErrorCode.INVALID_RECORD_STATE, "No record is acquired.")
                partition.window.acknowledge(session.member_id, ranges, now, rules)
            except KafkaError as error:
                self.outcomes[key] = error
            else:
                self.outcomes[key] = None
                self._unconfirmed.append(partition)
                partition.changed()
        # Kafka lists partitions with nothing to acknowledge only if another had something.
        if is_any_tried:
            self.outcomes.update(dict.fromkeys(idle))
        if request.is_renew_ack:  # The lock duration may have been lowered.
            deliveries.alarm.wake_at(now + rules.share_record_lock_duration_ms)

    async def save(
        self, others: Sequence[SharePartition] = ()
    ) -> Mapping[SharePartition, ErrorCode]:
        """Other partitions may share the write. Returns all for which it failed."""
        unconfirmed, self._unconfirmed = self._unconfirmed, []
        failed = await self._deliveries.save(self._group_id, [*unconfirmed, *others])
        for partition in unconfirmed:
            if partition in failed:
                self.outcomes[partition.id] = KafkaError(failed[partition])
        return failed


def _ranges(batches: list[Any], may_renew: bool) -> Iterator[Acknowledgement]:
    """A batch has one type for all its offsets, or one for each."""
    stop = -1
    for batch in batches:
        first, types = batch.first_offset, batch.acknowledge_types
        count = batch.last_offset + 1 - first
        if first < stop or count <= 0 or len(types) not in (1, count):
            raise KafkaError(
                ErrorCode.INVALID_REQUEST,
                "Acknowledgements must be in order, with one type or one for each offset.",
            )
        for verdict, run in groupby(types):
            if verdict not in _VERDICTS or (verdict == Verdict.RENEW and not may_renew):
                raise KafkaError(ErrorCode.INVALID_REQUEST, f"Type {verdict} is not allowed here.")
            stop = first + (count if len(types) == 1 else len(list(run)))
            yield first, stop, verdict
            first = stop


@handles(wire.SHARE_ACKNOWLEDGE, needs=PER_ITEM)
async def share_acknowledge(
    caller: Caller, request: wire.ShareAcknowledgeRequest
) -> wire.ShareAcknowledgeResponse:
    group_id, member_id = identify(caller, request)
    session = caller.broker.shares().sessions.resume(
        group_id, member_id, request.share_session_epoch
    )
    acknowledgements = Acknowledgements(caller, request, session)
    if request.share_session_epoch == CLOSING_EPOCH:
        session.close()
    await acknowledgements.save()

    hints = LeaderHints(caller, wire.LeaderIdAndEpoch, wire.NodeEndpoint)
    response = wire.ShareAcknowledgeResponse(
        acquisition_lock_timeout_ms=session.rules.share_record_lock_duration_ms
    )
    for topic_id, indexes in by_topic(acknowledgements.outcomes).items():
        topic = wire.ShareAcknowledgeTopicResponse(topic_id=topic_id)
        response.responses.append(topic)
        for index in indexes:
            data = wire.PartitionData(partition_index=index)
            topic.partitions.append(data)
            if error := acknowledgements.outcomes.get((topic_id, index)):
                data.error_code, data.error_message = error.code, error.message
                if error.code == ErrorCode.NOT_LEADER_OR_FOLLOWER:
                    hint_leader(caller, hints, (topic_id, index), data)
    response.node_endpoints = hints.nodes()
    return response
