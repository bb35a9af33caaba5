"""Keeps a share session whole under faults. Unlike a Fetch, a ShareFetch cannot do without one."""

from typing import Any

from msgspec.structs import replace

from ....protocol.messages.share_fetch import (
    FetchPartition,
    FetchTopic,
    ForgottenTopic,
    ShareFetchRequest,
)
from ...api.caller import Caller
from ...coordinators.groups.partitions import IdPartition, by_topic
from ...coordinators.shares.sessions import CLOSING_EPOCH, ShareSession
from .refusal import RefusedItems


def _session(caller: Caller, request: Any) -> ShareSession | None:
    return caller.broker.shares().sessions.by_member.get((request.group_id, request.member_id))


def _partitions(topics: list[Any]) -> set[IdPartition]:
    return {(topic.topic_id, each.partition_index) for topic in topics for each in topic.partitions}


def _forgotten(request: ShareFetchRequest) -> set[IdPartition]:
    return {(t.topic_id, index) for t in request.forgotten_topics_data for index in t.partitions}


def name_partitions(caller: Caller, request: ShareFetchRequest) -> None:
    """Add those that the client leaves to its session, so that a fault can choose by topic."""
    session = _session(caller, request)
    if session is not None and request.share_session_epoch > 0:
        implied = session.partitions.keys() - _partitions(request.topics) - _forgotten(request)
        request.topics += [
            FetchTopic(topic_id=id, partitions=[FetchPartition(partition_index=n) for n in indexes])
            for id, indexes in by_topic(implied).items()
        ]


class _FetchRefusal(RefusedItems, kw_only=True):
    """The refused partitions are out of the session while the rest of the request is served."""

    caller: Caller
    refused: set[IdPartition]

    def merged(self, answer: Any) -> Any:
        if not answer.error_code and (session := _session(self.caller, self.rest)):
            session.update(sorted(self.refused), ())
        return super().merged(answer)


def within_session(caller: Caller, request: Any, refusal: RefusedItems) -> RefusedItems:
    """An error for partitions must still count as one request of the session."""
    if refusal.response.error_code:
        return refusal
    rest = refusal.rest or replace(request, topics=[])
    if not isinstance(request, ShareFetchRequest) or request.share_session_epoch == CLOSING_EPOCH:
        return RefusedItems(refusal.response, rest, "responses")
    refused = _partitions(request.topics) - _partitions(rest.topics) - _forgotten(request)
    aside = [ForgottenTopic(topic_id=id, partitions=own) for id, own in by_topic(refused).items()]
    rest.forgotten_topics_data = [*request.forgotten_topics_data, *aside]
    acknowledging = {
        (topic.topic_id, each.partition_index)
        for topic in request.topics
        for each in topic.partitions
        if each.acknowledgement_batches
    }
    for topic in refusal.response.responses:
        for answer in topic.partitions:
            if (topic.topic_id, answer.partition_index) in acknowledging:
                answer.acknowledge_error_code = answer.error_code
    return _FetchRefusal(refusal.response, rest, "responses", caller=caller, refused=refused)
