"""Changing committed offsets: OffsetCommit, TxnOffsetCommit and OffsetDelete."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import offset_commit as plain
from ....protocol.messages import offset_delete as deletion
from ....protocol.messages import txn_offset_commit as txn
from ...coordinators.groups.group import Commit, Committer, named
from ...coordinators.groups.records import OffsetCommitKey, OffsetCommitValue
from ...coordinators.groups.state import Groups
from ...coordinators.machine import TransactionOwner
from ...coordinators.transactions.admission import WritingProducer
from ...metadata.image import Topic
from ...pending import follow, settled
from ..access import PER_ITEM, OnGroup
from ..caller import Caller
from ..registry import Answer, handles
from .offset_fetch import means_zookeeper

_UNKNOWN = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
_READ, _GROUP = Operation.READ, ResourceType.GROUP
# The approximate size of an offset's record, without its names and metadata text.
_RECORD_BYTES = 56


def _readable(caller: Caller, asked: str | bytes) -> Topic | ErrorCode:
    try:
        return caller.topic(_READ, asked)
    except KafkaError as error:
        return error.code


class _Sifted:
    """The offsets of a commit that can go to the coordinator, and the answer to all of them."""

    __slots__ = ("commits", "needs_group", "topics")

    def __init__(
        self,
        caller: Caller,
        request: plain.OffsetCommitRequest | txn.TxnOffsetCommitRequest,
        by_id: bool,
        topic_result: Any,
        partition_result: Any,
    ) -> None:
        self.commits: list[Commit] = []
        self.topics: list[Any] = []
        #: The group checks the committer even if every note is too long.
        self.needs_group = False
        group_id, size = request.group_id, 0
        longest = caller.broker.settings.offset_metadata_max_bytes
        allowed = caller.may(_READ, _GROUP, group_id)
        for asked in request.topics:
            results: list[Any] = []
            self.topics.append(
                topic_result(name=asked.name, topic_id=asked.topic_id, partitions=results)
            )
            topic = (
                _readable(caller, asked.topic_id if by_id else asked.name)
                if allowed
                else ErrorCode.GROUP_AUTHORIZATION_FAILED
            )
            if not isinstance(topic, Topic):
                for each in asked.partitions:
                    results.append(
                        partition_result(partition_index=each.partition_index, error_code=topic)
                    )
                continue
            if not asked.partitions:
                self.topics.pop()
            name, count = topic.name, len(topic.partitions)
            record_size = _RECORD_BYTES + len(group_id) + len(name)
            for each in asked.partitions:
                index, note = each.partition_index, each.committed_metadata or ""
                result = partition_result(partition_index=index)
                results.append(result)
                if not 0 <= index < count:
                    result.error_code = _UNKNOWN
                    continue
                self.needs_group = True
                if len(note) > longest:
                    result.error_code = ErrorCode.OFFSET_METADATA_TOO_LARGE
                else:
                    value = OffsetCommitValue(
                        each.committed_offset, each.committed_leader_epoch, note, topic_id=topic.id
                    )
                    self.commits.append((OffsetCommitKey(group_id, name, index), value))
                    size += record_size + len(note)
        if size > caller.broker.groups.topic_settings.max_message_bytes:
            is_named = caller.broker.settings.behaviour.names_oversized_commits
            self.refuse_accepted(
                ErrorCode.INVALID_COMMIT_OFFSET_SIZE if is_named else ErrorCode.UNKNOWN_SERVER_ERROR
            )
            self.needs_group = False

    def refuse_accepted(self, code: ErrorCode) -> None:
        for topic in self.topics:
            for result in topic.partitions:
                if result.error_code in (ErrorCode.NONE, ErrorCode.OFFSET_METADATA_TOO_LARGE):
                    result.error_code = code

    def refuse_all(self, code: ErrorCode) -> None:
        for topic in self.topics:
            for result in topic.partitions:
                result.error_code = code


def _committer(
    caller: Caller,
    request: plain.OffsetCommitRequest | txn.TxnOffsetCommitRequest,
    transactional: bool,
) -> Committer:
    epoch = request.generation_id_or_member_epoch
    return Committer(
        request.member_id, request.group_instance_id, epoch, caller.version, transactional
    )


@handles(plain.OFFSET_COMMIT, needs=PER_ITEM)
def offset_commit(
    caller: Caller, request: plain.OffsetCommitRequest
) -> Answer[plain.OffsetCommitResponse]:
    sifted = _Sifted(
        caller,
        request,
        caller.version >= 10,
        plain.OffsetCommitResponseTopic,
        plain.OffsetCommitResponsePartition,
    )
    response = plain.OffsetCommitResponse(topics=sifted.topics)
    if not sifted.needs_group:
        return response
    if caller.version == 0 and caller.broker.settings.zookeeper_connect:
        from . import zookeeper_offsets

        return zookeeper_offsets.commit(caller, sifted.commits, response)
    if means_zookeeper(caller):
        sifted.refuse_all(ErrorCode.UNSUPPORTED_VERSION)
        return response
    group_id, committer = request.group_id, _committer(caller, request, False)
    retention = request.retention_time_ms
    try:
        waiting = caller.broker.groups.submit(
            group_id, Groups.commit, group_id, committer, sifted.commits, None, retention
        )
    except KafkaError as error:
        return _refused(caller, sifted, error)
    if waiting is None:
        return response
    answer: Answer[plain.OffsetCommitResponse] = follow(
        waiting, lambda _: response, partial(_refused, caller, sifted)
    )
    return answer


def _refused(caller: Caller, sifted: _Sifted, error: KafkaError) -> plain.OffsetCommitResponse:
    unknown = caller.version < 9 and error.code == ErrorCode.GROUP_ID_NOT_FOUND
    sifted.refuse_accepted(ErrorCode.ILLEGAL_GENERATION if unknown else error.code)
    return plain.OffsetCommitResponse(topics=sifted.topics)


@handles(txn.TXN_OFFSET_COMMIT, needs=PER_ITEM)
async def txn_offset_commit(
    caller: Caller, request: txn.TxnOffsetCommitRequest
) -> txn.TxnOffsetCommitResponse:
    sifted = _Sifted(
        caller,
        request,
        caller.version >= 6,
        txn.TxnOffsetCommitResponseTopic,
        txn.TxnOffsetCommitResponsePartition,
    )
    if not caller.may(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.transactional_id):
        sifted.refuse_all(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    elif sifted.needs_group:
        try:
            await _commit_in_transaction(caller, request, sifted.commits)
        except KafkaError as error:
            sifted.refuse_accepted(_for_txn_version(error.code, caller.version))
    return txn.TxnOffsetCommitResponse(topics=sifted.topics)


async def _commit_in_transaction(
    caller: Caller, request: txn.TxnOffsetCommitRequest, commits: Sequence[Commit]
) -> None:
    group_id = named(request.group_id)
    committer = _committer(caller, request, True)
    if request.producer_id == -1 and caller.broker.settings.behaviour.checks_members_loosely:
        await caller.broker.groups.ask(group_id, Groups.commit, group_id, committer, commits)
        return
    if request.producer_id < 0:
        raise KafkaError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    producer = TransactionOwner(request.producer_id, request.producer_epoch)
    shard = await caller.broker.groups.shard_of(group_id)
    if not shard.replica.log.producers.has_open_transaction(producer.id, producer.epoch):
        writer = WritingProducer(
            request.transactional_id,
            producer,
            adds_implicitly=caller.version >= 5,
            knows_abortable=caller.version >= 4,
            retry_code=ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
        )
        admit = caller.broker.transactions().admission.admit
        if refused := await settled(admit(writer, [shard.replica])):
            raise KafkaError(refused[shard.replica])
    if producer.epoch < 0:  # Reached only if transactional writes are not verified.
        raise KafkaError(ErrorCode.INVALID_PRODUCER_EPOCH)
    await shard.run(Groups.commit, group_id, committer, commits, producer)


def _for_txn_version(code: ErrorCode, version: int) -> ErrorCode:
    if version < 6 and code in (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.STALE_MEMBER_EPOCH):
        return ErrorCode.ILLEGAL_GENERATION
    if version < 2 and code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS:
        return ErrorCode.COORDINATOR_NOT_AVAILABLE
    return code


@handles(deletion.OFFSET_DELETE, needs=OnGroup(Operation.DELETE))
async def offset_delete(
    caller: Caller, request: deletion.OffsetDeleteRequest
) -> deletion.OffsetDeleteResponse:
    group_id = named(request.group_id)
    response = deletion.OffsetDeleteResponse()
    accepted = []
    for asked in request.topics:
        topic = _readable(caller, asked.name)
        if isinstance(topic, Topic) and not asked.partitions:
            continue
        answer = deletion.OffsetDeleteResponseTopic(name=asked.name)
        response.topics.append(answer)
        for each in asked.partitions:
            result = deletion.OffsetDeleteResponsePartition(partition_index=each.partition_index)
            answer.partitions.append(result)
            if not isinstance(topic, Topic):
                result.error_code = topic
            elif not 0 <= each.partition_index < len(topic.partitions):
                result.error_code = _UNKNOWN
            else:
                accepted.append(
                    (OffsetCommitKey(group_id, topic.name, each.partition_index), result)
                )
    keys = [key for key, _ in accepted]
    in_use = await caller.broker.groups.ask(group_id, Groups.delete_offsets, group_id, keys)
    for key, result in accepted:
        if key.topic in in_use:
            result.error_code = ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC
    return response
