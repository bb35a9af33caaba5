"""Requests that Kafka 2.8, on ZooKeeper, treats in its own way. Most are admin requests.

Each function here stands around a handler. It reads the request as Kafka 2.8 does, lets the
handler do the work, and words the reply as 2.8 would. Of several faults, 2.8 often names another.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec.structs import astuple, replace

from ...protocol.acl import Operation, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages import alter_partition_reassignments as moves
from ...protocol.messages import create_topics as creation
from ...protocol.messages import delete_topics as deletion
from ...protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
)
from ...protocol.messages.create_acls import CreateAclsRequest
from ...protocol.messages.delete_acls import DeleteAclsRequest
from ...protocol.messages.describe_client_quotas import DescribeClientQuotasRequest
from ...protocol.messages.list_groups import ListGroupsRequest
from ...protocol.types import NO_UUID
from ..cluster.zookeeper_groups import ZOOKEEPER
from ..config import describe_topic_configs
from ..controller.placement import check_replicas
from ..controller.topics import DEFAULT, attempt
from ..metadata.image import ConfigKind, Image
from ..pending import settled, then
from .admin.config_resources import BROKER_LOGGER, authorized_kind
from .caller import Caller
from .security.acls import is_known
from .security.quotas import EXACT, SPECIFIED

Answering = Callable[[Caller, Any], Any]
#: Has the handler answer a request of this caller's. A refusal has become a response.
Handle = Callable[[Any], Awaitable[Any]]

_TOPIC, _DENIED = ResourceType.TOPIC, ErrorCode.TOPIC_AUTHORIZATION_FAILED
_UNKNOWN_ELEMENT = -1  # of an ACL: the handler refuses it


async def _create_topics(
    caller: Caller, request: creation.CreateTopicsRequest, handle: Handle
) -> creation.CreateTopicsResponse:
    for topic in request.topics:
        topic.assignments = list({a.partition_index: a for a in topic.assignments}.values())
    image = caller.broker.cluster.image
    response: creation.CreateTopicsResponse = await handle(request)
    results = {each.name: each for each in response.topics}
    response.topics = [results[topic.name] for topic in request.topics]
    mentions = Counter(topic.name for topic in request.topics)
    for topic, result in zip(request.topics, response.topics, strict=True):
        may_describe = caller.may(Operation.DESCRIBE_CONFIGS, _TOPIC, topic.name)
        if request.validate_only or not may_describe:
            result.topic_id = NO_UUID
        if result.error_code == _DENIED or mentions[topic.name] > 1:
            result.topic_config_error_code = ErrorCode.NONE if may_describe else _DENIED
        elif result.error_code:
            code = _first_fault(image, topic, result.error_code)
            if code != result.error_code:
                result.error_code, result.error_message = code, None
        elif result.configs and topic.configs:
            _spell_as_parsed(caller, topic, result)
    return response


def _first_fault(image: Image, topic: creation.CreatableTopic, code: ErrorCode) -> ErrorCode:
    """Of a topic that the handler has refused with `code`. Its size comes before its name."""
    count, factor = topic.num_partitions, topic.replication_factor
    if topic.name in image.topics:
        return ErrorCode.TOPIC_ALREADY_EXISTS
    if any(each.value is None for each in topic.configs):
        return ErrorCode.INVALID_REQUEST
    if topic.assignments:
        return code if count == factor == DEFAULT else ErrorCode.INVALID_REQUEST
    if count <= 0 and count != DEFAULT:
        return ErrorCode.INVALID_PARTITIONS
    if factor != DEFAULT and not 0 < factor <= len(image.brokers):
        return ErrorCode.INVALID_REPLICATION_FACTOR
    return code


def _spell_as_parsed(
    caller: Caller, topic: creation.CreatableTopic, result: creation.CreatableTopicResult
) -> None:
    overrides = {each.name: each.value or "" for each in topic.configs}
    described = describe_topic_configs(caller.broker.settings, overrides)
    values = {each.name: each.value for each in described}
    result.configs = [replace(each, value=values[each.name]) for each in result.configs or ()]


async def _delete_topics(
    caller: Caller, request: deletion.DeleteTopicsRequest, handle: Handle
) -> Any:
    """Each entry is answered, with the id that it gave. A topic may be named twice."""
    asked = request.topics or [deletion.DeleteTopicState(name=each) for each in request.topic_names]
    results = [deletion.DeletableTopicResult(name=t.name, topic_id=t.topic_id) for t in asked]
    if not caller.broker.settings.delete_topic_enable:
        return await handle(request)
    if any(each.name is not None and each.topic_id != NO_UUID for each in asked):
        for result in results:
            result.error_code = ErrorCode.INVALID_REQUEST
        return deletion.DeleteTopicsResponse(responses=results)
    allowed = {}
    for topic, result in zip(asked, results, strict=True):
        result.error_code = _resolve(caller, result)
        if not result.error_code:
            allowed[result.name] = topic
    response = await handle(replace(request, topics=list(allowed.values()), topic_names=[]))
    codes = dict(zip(allowed, (each.error_code for each in response.responses), strict=True))
    for result in results:
        result.error_code = result.error_code or codes[result.name]
    return replace(response, responses=results)


def _resolve(caller: Caller, result: deletion.DeletableTopicResult) -> ErrorCode:
    """Names a topic that was asked for by id. No right on the cluster allows a deletion."""
    if result.topic_id != NO_UUID:
        topic = caller.broker.cluster.image.topics_by_id.get(result.topic_id)
        if topic is None:
            return ErrorCode.UNKNOWN_TOPIC_ID
        if caller.may(Operation.DESCRIBE, _TOPIC, topic.name):
            result.name = topic.name
    may_delete = result.name is not None and caller.may(Operation.DELETE, _TOPIC, result.name)
    return ErrorCode.NONE if may_delete else _DENIED


async def _reassign(
    caller: Caller, request: moves.AlterPartitionReassignmentsRequest, handle: Handle
) -> Any:
    """What is asked of a partition is checked before whether the partition exists."""
    response = await handle(request)
    asked = (each for topic in request.topics for each in topic.partitions)
    results = (each for topic in response.responses for each in topic.partitions)
    check = partial(check_replicas, caller.broker.cluster.image)
    for wish, result in zip(asked, results, strict=True):
        if result.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
            idle = KafkaError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS)
            fault = idle if wish.replicas is None else attempt(check, wish.replicas)
            if isinstance(fault, KafkaError):
                result.error_code, result.error_message = fault.code, fault.message
    return response


async def _replace_configs(caller: Caller, request: Any, handle: Handle) -> Any:
    for resource in request.resources:
        resource.configs = list({each.name: each for each in resource.configs}.values())
    return await _alter_configs(caller, request, handle, (ConfigKind.TOPIC, ConfigKind.BROKER))


async def _edit_configs(caller: Caller, request: Any, handle: Handle) -> Any:
    types = ConfigKind.TOPIC, ConfigKind.BROKER, BROKER_LOGGER
    response = await _alter_configs(caller, request, handle, types)
    for result in response.responses:
        is_nameless = result.resource_type == ConfigKind.TOPIC and not result.resource_name
        if is_nameless and result.error_code != _DENIED:  # ZooKeeper has no such path.
            result.error_code = ErrorCode.INVALID_REQUEST
    return response


async def _alter_configs(
    caller: Caller, request: Any, handle: Handle, types: tuple[int, ...]
) -> Any:
    """A resource of another type fails them all. Rights come before any other fault."""
    resources = {(each.resource_type, each.resource_name): each for each in request.resources}
    request.resources = list(resources.values())
    is_unreadable = any(kind not in types for kind, _ in resources)
    if is_unreadable:
        request.validate_only = True
    response = await handle(request)
    for result in response.responses:
        try:
            if is_unreadable:
                raise KafkaError(ErrorCode.INVALID_REQUEST, "Unexpected resource type")
            if result.error_code and result.resource_type != BROKER_LOGGER:
                kind, name = result.resource_type, result.resource_name
                authorized_kind(caller, Operation.ALTER_CONFIGS, kind, name)
        except KafkaError as error:
            result.error_code, result.error_message = error.code, error.message
    return response


async def _alter_quotas(caller: Caller, request: AlterClientQuotasRequest, handle: Handle) -> Any:
    """Entries take effect in turn. An entity gets the answer to its last, a key its last value."""
    if not caller.may_on_cluster(Operation.ALTER_CONFIGS):
        return await handle(request)
    results = {}
    for entry in request.entries:
        entry.ops = list({each.key: each for each in entry.ops}.values())
        [result] = (await handle(replace(request, entries=[entry]))).entries
        results[frozenset((each.entity_type, each.entity_name) for each in result.entity)] = result
    return AlterClientQuotasResponse(entries=list(results.values()))


async def _describe_quotas(
    caller: Caller, request: DescribeClientQuotasRequest, handle: Handle
) -> Any:
    for component in request.components:
        if component.match_type != EXACT:
            component.match = None
    response = await handle(request)
    names = [each.match for each in request.components if each.match_type != SPECIFIED]
    is_one_path = len(names) == len(request.components) and (request.strict or len(names) > 1)
    if not response.error_code and is_one_path and "" in names:  # ZooKeeper has no such path.
        code = ErrorCode.UNKNOWN_SERVER_ERROR
        return replace(response, error_code=code, error_message=None, entries=None)
    return response


async def _list_groups(caller: Caller, request: ListGroupsRequest, handle: Handle) -> Any:
    """A state must be spelt exactly."""
    response = await handle(request)
    if (states := set(request.states_filter)) and states != {ZOOKEEPER}:
        response.groups = [each for each in response.groups if each.group_state in states]
    return response


def _fetch(answer: Answering, caller: Caller, request: Any) -> Any:
    """Each partition of a reply goes to the back of its session, even one without records."""

    def requeue(response: Any) -> Any:
        caller.broker.fetch_sessions.requeue(response)
        return response

    return then(answer(caller, request), requeue)


async def _describe_producers(caller: Caller, request: Any, handle: Handle) -> Any:
    """An illegal name is just that of a topic that does not exist."""
    response = await handle(request)
    for topic in response.topics:
        may_read = caller.may(Operation.READ, _TOPIC, topic.name)
        for each in topic.partitions:
            if each.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION:
                each.error_code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION if may_read else _DENIED
                each.error_message = None
    return response


async def _create_acls(caller: Caller, request: CreateAclsRequest, handle: Handle) -> Any:
    """Users as resources, and the operations on tokens and two-phase commits, came later."""
    for each in request.creations:
        if each.resource_type == ResourceType.USER or each.operation > Operation.IDEMPOTENT_WRITE:
            each.permission_type = _UNKNOWN_ELEMENT
    return await handle(request)


async def _delete_acls(caller: Caller, request: DeleteAclsRequest, handle: Handle) -> Any:
    """A filter with an unknown element just matches nothing. An ACL goes to its first filter."""
    response = await handle(request)
    told: set[tuple[object, ...]] = set()
    for wanted, result in zip(request.filters, response.filter_results, strict=True):
        if result.error_code == ErrorCode.INVALID_REQUEST and not is_known(wanted):
            result.error_code, result.error_message = ErrorCode.NONE, None
        result.matching_acls = [each for each in result.matching_acls if astuple(each) not in told]
        told.update(map(astuple, result.matching_acls))
    return response


_AROUND: dict[str, Callable[[Caller, Any, Handle], Awaitable[Any]]] = {
    "CreateTopics": _create_topics,
    "DeleteTopics": _delete_topics,
    "AlterPartitionReassignments": _reassign,
    "AlterConfigs": _replace_configs,
    "IncrementalAlterConfigs": _edit_configs,
    "AlterClientQuotas": _alter_quotas,
    "DescribeClientQuotas": _describe_quotas,
    "ListGroups": _list_groups,
    "DescribeProducers": _describe_producers,
    "CreateAcls": _create_acls,
    "DeleteAcls": _delete_acls,
}


def as_on_zookeeper(api_name: str, answer: Answering) -> Answering:
    if api_name == "Fetch":  # Not in a task, which would not notice that the client has left.
        return partial(_fetch, answer)
    around = _AROUND.get(api_name)
    if around is None:
        return answer
    return lambda caller, request: around(
        caller, request, lambda asked: settled(answer(caller, asked))
    )
