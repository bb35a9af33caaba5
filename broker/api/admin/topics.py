"""Creating, growing and deleting topics. Every broker knows of it when the answer leaves."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.create_partitions import (
    CREATE_PARTITIONS,
    CreatePartitionsRequest,
    CreatePartitionsResponse,
    CreatePartitionsTopicResult,
)
from ....protocol.messages.create_topics import (
    CREATE_TOPICS,
    CreatableTopic,
    CreatableTopicConfigs,
    CreatableTopicResult,
    CreateTopicsRequest,
    CreateTopicsResponse,
)
from ....protocol.messages.delete_topics import (
    DELETE_TOPICS,
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
)
from ....protocol.types import NO_UUID
from ...config import describe_topic_configs
from ...controller.topics import (
    Created,
    MorePartitions,
    NewTopic,
    add_partitions,
    attempt,
    create_topics,
)
from ...metadata.image import Image, Topic
from ...metadata.records import Decision, Record, TopicDeleted
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import handles

Result = TypeVar("Result")
# A topic as a deletion gives it: a name, and an id.
_Key = tuple[str | None, bytes]

# How long an answer waits for a broker that is slow to learn of the change.
_SPREAD_SECONDS = 0.5


async def create(caller: Caller, request: CreateTopicsRequest) -> CreateTopicsResponse:
    settings, random = caller.broker.settings, caller.broker.host.random
    refused = _refusals(caller, [topic.name for topic in request.topics], Operation.CREATE)
    topics = [_new_topic(topic) for topic in request.topics if topic.name not in refused]
    quota = caller.mutations(refuses=caller.version >= 6)
    decided = await _decide_each(
        caller,
        request,
        len(topics),
        lambda image: create_topics(image, settings, random, topics, quota),
    )
    results = []
    described: dict[tuple[tuple[str, str | None], ...], list[CreatableTopicConfigs]] = {}
    for topic, outcome in zip(topics, decided, strict=True):
        if not isinstance(outcome, Created):
            refused[topic.name] = outcome
            continue
        result = CreatableTopicResult(name=topic.name, topic_id=outcome.id, error_message=None)
        results.append(result)
        if caller.version < 5:  # Older replies have no fields for the topic's details.
            continue
        if caller.may(Operation.DESCRIBE_CONFIGS, ResourceType.TOPIC, topic.name):
            result.num_partitions = outcome.partitions
            result.replication_factor = outcome.replication_factor
            key = tuple(topic.configs.items())
            if key not in described:
                described[key] = _describe_configs(caller, topic.configs)
            result.configs = described[key]
        else:
            result.topic_config_error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
    results += [
        CreatableTopicResult(name=name, error_code=error.code, error_message=error.message)
        for name, error in refused.items()
    ]
    return CreateTopicsResponse(throttle_time_ms=quota.throttle_time_ms, topics=results)


# Not as a decorator, so that `create` keeps its type for the handlers that call it.
handles(CREATE_TOPICS, needs=PER_ITEM)(create)


@handles(CREATE_PARTITIONS, needs=PER_ITEM)
async def grow(caller: Caller, request: CreatePartitionsRequest) -> CreatePartitionsResponse:
    settings, random = caller.broker.settings, caller.broker.host.random
    refused = _refusals(caller, [topic.name for topic in request.topics], Operation.ALTER)
    topics = [
        MorePartitions(
            topic.name,
            topic.count,
            None if topic.assignments is None else [each.broker_ids for each in topic.assignments],
        )
        for topic in request.topics
        if topic.name not in refused
    ]
    quota = caller.mutations(refuses=caller.version >= 3)
    decided = await _decide_each(
        caller,
        request,
        len(topics),
        lambda image: add_partitions(image, settings, random, topics, quota),
    )
    errors = dict(zip((topic.name for topic in topics), decided, strict=True)) | refused
    return CreatePartitionsResponse(
        throttle_time_ms=quota.throttle_time_ms,
        results=[
            CreatePartitionsTopicResult(
                name=name,
                error_code=error.code if error else ErrorCode.NONE,
                error_message=error.message if error else None,
            )
            for name, error in errors.items()
        ],
    )


def _refuse_deletions(
    caller: Caller, request: DeleteTopicsRequest, error: KafkaError
) -> DeleteTopicsResponse:
    return DeleteTopicsResponse(responses=[_deleted(*key, error) for key in _named(request)])


@handles(DELETE_TOPICS, needs=PER_ITEM, refuse=_refuse_deletions)
async def delete(caller: Caller, request: DeleteTopicsRequest) -> DeleteTopicsResponse:
    if not caller.broker.settings.delete_topic_enable:
        code = (
            ErrorCode.TOPIC_DELETION_DISABLED if caller.version >= 3 else ErrorCode.INVALID_REQUEST
        )
        raise KafkaError(code, "Topic deletion is disabled.")
    named = _named(request)
    quota = caller.mutations(refuses=caller.version >= 5)

    def decide(image: Image) -> Decision[list[DeletableTopicResult]]:
        quota.give_back()
        find = partial(_deletable, caller, image, named)
        found = {key: attempt(find, key) for key in named}
        results = []
        records: list[Record] = []
        for (name, topic_id), topic in found.items():
            if isinstance(topic, KafkaError):
                if name is None and topic.code == ErrorCode.TOPIC_AUTHORIZATION_FAILED:
                    name = _visible_name(caller, image.topics_by_id[topic_id])
                results.append(_deleted(name, topic_id, topic))
            elif name is None and isinstance(found.get((topic.name, NO_UUID)), Topic):
                continue  # Given by its name too. The refusal below answers both.
            elif name is not None and (None, topic.id) in named:
                twice = KafkaError(ErrorCode.INVALID_REQUEST, "The topic's id was given too.")
                results.append(_deleted(name, topic.id, twice))
            elif throttled := attempt(quota.take, len(topic.partitions)):
                results.append(_deleted(topic.name, topic.id, throttled))
            else:
                records.append(TopicDeleted(topic.id))
                results.append(DeletableTopicResult(name=topic.name, topic_id=topic.id))
        return Decision(results, records)

    results = await _commit(caller, decide, request.timeout_ms)
    return DeleteTopicsResponse(throttle_time_ms=quota.throttle_time_ms, responses=results)


def _refusals(caller: Caller, names: list[str], operation: Operation) -> dict[str, KafkaError]:
    """The topics that are named twice, or that the caller may not touch."""
    may_all = operation == Operation.CREATE and caller.may_on_cluster(operation)
    refused = {}
    for name, times in Counter(names).items():
        if times > 1:
            refused[name] = KafkaError(ErrorCode.INVALID_REQUEST, "Duplicate topic name.")
        elif not (may_all or caller.may(operation, ResourceType.TOPIC, name)):
            refused[name] = KafkaError(
                ErrorCode.TOPIC_AUTHORIZATION_FAILED, "Authorization failed."
            )
    return refused


async def _decide_each(
    caller: Caller,
    request: CreateTopicsRequest | CreatePartitionsRequest,
    count: int,
    decide: Callable[[Image], Decision[list[Result | KafkaError]]],
) -> list[Result | KafkaError]:
    """A failure of the whole becomes the result of each of the `count` items."""
    try:
        return await _commit(
            caller,
            (lambda image: Decision(decide(image).reply)) if request.validate_only else decide,
            request.timeout_ms,
        )
    except KafkaError as error:
        return [error] * count


async def _commit(
    caller: Caller, decide: Callable[[Image], Decision[Result]], timeout_ms: int
) -> Result:
    """Propose, then have the other brokers catch up: the next request may go to any."""
    cluster = caller.broker.cluster

    def decide_and_tell(image: Image) -> Decision[tuple[Result, bool]]:
        decision = decide(image)
        return Decision((decision.reply, bool(decision.records)), decision.records)

    async def catch_up(node: int) -> None:
        # A request that changes nothing is answered only from the newest image.
        with suppress(OSError, KafkaError):
            await caller.broker.peers.request(node, CREATE_TOPICS, CreateTopicsRequest())

    reply, changed = await cluster.propose(decide_and_tell, timeout_ms)
    # Brokers that share a process have all been woken already.
    if changed and caller.broker.settings.zookeeper_connect:
        with trio.move_on_after(_SPREAD_SECONDS):
            async with trio.open_nursery() as nursery:
                for broker in cluster.image.live_brokers():
                    if broker.id != cluster.node_id:
                        nursery.start_soon(catch_up, broker.id)
    return reply


def _new_topic(topic: CreatableTopic) -> NewTopic:
    return NewTopic(
        topic.name,
        topic.num_partitions,
        topic.replication_factor,
        [(each.partition_index, each.broker_ids) for each in topic.assignments],
        {config.name: config.value for config in topic.configs},
    )


def _describe_configs(
    caller: Caller, configs: Mapping[str, str | None]
) -> list[CreatableTopicConfigs]:
    overrides = {name: value for name, value in configs.items() if value is not None}
    return [
        CreatableTopicConfigs(
            name=each.name,
            value=overrides.get(each.name, each.value),  # As the client spelt it.
            read_only=each.read_only,
            config_source=each.source,
            is_sensitive=each.sensitive,
        )
        for each in describe_topic_configs(caller.broker.settings, overrides)
    ]


def _named(request: DeleteTopicsRequest) -> Counter[_Key]:
    keys = [(topic.name, topic.topic_id) for topic in request.topics]
    return Counter(keys + [(name, NO_UUID) for name in request.topic_names])


def _deletable(caller: Caller, image: Image, named: Counter[_Key], key: _Key) -> Topic:
    name, topic_id = key
    if named[key] > 1:
        what = "id" if name is None else "name"
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"Duplicate topic {what}.")
    if (name is None) == (topic_id == NO_UUID):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Specify either a topic name or a topic id.")
    may_all = caller.may_on_cluster(Operation.DELETE)
    if name is not None:
        if not may_all:
            caller.check(Operation.DESCRIBE, ResourceType.TOPIC, name)
        topic = image.topic(name)
    elif topic_id in image.topics_by_id:
        topic = image.topics_by_id[topic_id]
    else:
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
    if not (may_all or caller.may(Operation.DELETE, ResourceType.TOPIC, topic.name)):
        raise KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)
    return topic


def _visible_name(caller: Caller, topic: Topic) -> str | None:
    """An id tells a caller the name only of a topic that it may describe."""
    return topic.name if caller.may(Operation.DESCRIBE, ResourceType.TOPIC, topic.name) else None


def _deleted(name: str | None, topic_id: bytes, error: KafkaError) -> DeletableTopicResult:
    return DeletableTopicResult(
        name=name, topic_id=topic_id, error_code=error.code, error_message=error.message
    )
