"""Listing, describing and deleting groups."""

from collections.abc import Iterable
from typing import Any

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import consumer_group_describe as consumer
from ....protocol.messages.delete_groups import (
    DELETE_GROUPS,
    DeletableGroupResult,
    DeleteGroupsRequest,
    DeleteGroupsResponse,
)
from ....protocol.messages.describe_groups import (
    DESCRIBE_GROUPS,
    DescribedGroup,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)
from ....protocol.messages.list_groups import LIST_GROUPS, ListGroupsRequest, ListGroupsResponse
from ...coordinators.groups import describe
from ...coordinators.groups.group import named
from ...coordinators.groups.state import Groups
from ...metadata.features import GROUP_VERSION
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import handles
from ..repeats import Repeats


@handles(LIST_GROUPS, needs=PER_ITEM)
async def list_groups(caller: Caller, request: ListGroupsRequest) -> ListGroupsResponse:
    if request.states_filter and caller.broker.settings.zookeeper_connect:
        from ...cluster.zookeeper_groups import ZOOKEEPER
        from .zookeeper_groups import list_zookeeper_groups

        if request.states_filter == [ZOOKEEPER]:
            return await list_zookeeper_groups(caller)
    states = {state.strip().lower() for state in request.states_filter}
    if "not_ready" in states:  # The only spelling of this state that Kafka's filter knows.
        states.add("notready")
    types = {name.lower() for name in request.types_filter}
    sees_all = caller.may_on_cluster(Operation.DESCRIBE)
    return ListGroupsResponse(
        groups=[
            group
            for shard in await caller.broker.groups.ask_all(describe.list_groups)
            for group in shard
            if (not states or group.group_state.lower() in states)
            and (not types or group.group_type in types)
            and (sees_all or caller.may(Operation.DESCRIBE, ResourceType.GROUP, group.group_id))
        ]
    )


@handles(DESCRIBE_GROUPS, needs=PER_ITEM)
async def describe_groups(caller: Caller, request: DescribeGroupsRequest) -> DescribeGroupsResponse:
    groups = []
    for group_id in filter(Repeats().is_answered, request.groups):
        try:
            caller.check(Operation.DESCRIBE, ResourceType.GROUP, group_id)
            group = await caller.broker.groups.ask(group_id, describe.describe_classic, group_id)
        except KafkaError as error:
            group = DescribedGroup(
                group_id=group_id, error_code=error.code, error_message=error.message
            )
            if error.code == ErrorCode.GROUP_ID_NOT_FOUND:
                group.group_state = "Dead"
                if caller.version < 6:
                    group.error_code = ErrorCode.NONE
        if request.include_authorized_operations and not group.error_code:
            group.authorized_operations = caller.authorized_operations(ResourceType.GROUP, group_id)
        groups.append(group)
    return DescribeGroupsResponse(groups=groups)


@handles(consumer.CONSUMER_GROUP_DESCRIBE, needs=PER_ITEM)
async def consumer_group_describe(
    caller: Caller, request: consumer.ConsumerGroupDescribeRequest
) -> consumer.ConsumerGroupDescribeResponse:
    groups = []
    for group_id in filter(Repeats().is_answered, request.group_ids):
        try:
            caller.check_feature(GROUP_VERSION)
            caller.check(Operation.DESCRIBE, ResourceType.GROUP, group_id)
            group = await caller.broker.groups.ask(
                named(group_id), describe.describe_consumer, group_id
            )
            for member in group.members:
                check_assigned_topics(caller, (member.assignment, member.target_assignment))
        except KafkaError as error:
            group = consumer.DescribedGroup(
                group_id=group_id, error_code=error.code, error_message=error.message
            )
        if request.include_authorized_operations and not group.error_code:
            group.authorized_operations = caller.authorized_operations(ResourceType.GROUP, group_id)
        groups.append(group)
    return consumer.ConsumerGroupDescribeResponse(groups=groups)


def check_assigned_topics(caller: Caller, assignments: Iterable[Any]) -> None:
    names = {topic.topic_name for each in assignments for topic in each.topic_partitions}
    if not all(caller.may(Operation.DESCRIBE, ResourceType.TOPIC, name) for name in names):
        raise KafkaError(
            ErrorCode.TOPIC_AUTHORIZATION_FAILED,
            "The group reads topics that the client may not describe.",
        )


@handles(DELETE_GROUPS, needs=PER_ITEM)
async def delete_groups(caller: Caller, request: DeleteGroupsRequest) -> DeleteGroupsResponse:
    results = []
    for group_id in dict.fromkeys(request.groups_names):
        result = DeletableGroupResult(group_id=group_id)
        try:
            caller.check(Operation.DELETE, ResourceType.GROUP, group_id)
            if await caller.broker.groups.ask(group_id, Groups.shared_partitions, group_id):
                await caller.broker.shares().erase_group(group_id)
            await caller.broker.groups.ask(group_id, Groups.delete, group_id)
        except KafkaError as error:
            result.error_code, result.error_message = error.code, error.message
        results.append(result)
    return DeleteGroupsResponse(results=results)
