"""Commands that show groups to the admin API."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

from ....protocol.messages import consumer_group_describe as consumer
from ....protocol.messages import describe_groups as classic
from ....protocol.messages import share_group_describe as share
from ....protocol.messages.list_groups import ListedGroup
from ..machine import Turn
from .classic.generations import STABLE
from .classic.group import ClassicGroup
from .consumer.group import Consumer, ConsumerGroup
from .partitions import IdPartition, by_topic, flatten
from .share.group import ShareGroup, Sharer
from .state import Groups
from .streams.group import StreamsGroup


def list_groups(groups: Groups, turn: Turn) -> list[ListedGroup]:
    return [
        ListedGroup(
            group_id=group.id,
            protocol_type=group.protocol_type,
            group_state=group.state,
            group_type=group.type,
        )
        for group in groups.groups.values()
    ]


def describe_classic(groups: Groups, turn: Turn, group_id: str) -> classic.DescribedGroup:
    group = groups.get_as(ClassicGroup, group_id)
    # During a rebalance, the protocol is not settled.
    protocol = group.protocol if group.state == STABLE else None
    return classic.DescribedGroup(
        group_id=group_id,
        group_state=group.state,
        protocol_type=group.protocol_type,
        protocol_data=protocol or "",
        members=[
            classic.DescribedGroupMember(
                member_id=member.id,
                group_instance_id=member.instance_id,
                client_id=member.client_id,
                client_host=member.client_host,
                member_metadata=b"" if protocol is None else member.protocols[protocol],
                member_assignment=member.assignment,
            )
            for member in group.members.by_id.values()
        ],
    )


def describe_consumer(groups: Groups, turn: Turn, group_id: str) -> consumer.DescribedGroup:
    group = groups.get_as(ConsumerGroup, group_id)
    members = [
        consumer.Member(
            **_identity(member),
            instance_id=member.profile.instance_id,
            member_epoch=member.held.epoch,
            subscribed_topic_regex=member.profile.subscribed_topic_regex,
            assignment=_assignment(consumer, groups, member.held.partitions),
            target_assignment=_assignment(consumer, groups, group.target(member)),
            member_type=0 if member.profile.classic else 1,
        )
        for member in group.members.values()
    ]
    return consumer.DescribedGroup(**progress_of(group), members=members)


def describe_share(groups: Groups, turn: Turn, group_id: str) -> share.DescribedGroup:
    group = groups.get_as(ShareGroup, group_id)
    members = [
        share.Member(
            **_identity(member),
            member_epoch=member.current.member_epoch,
            assignment=_assignment(share, groups, flatten(member.current.assigned_partitions)),
        )
        for member in group.members.values()
    ]
    return share.DescribedGroup(**progress_of(group), members=members)


def progress_of(group: ConsumerGroup | ShareGroup | StreamsGroup) -> dict[str, Any]:
    return {
        "group_id": group.id,
        "group_state": group.state,
        "group_epoch": group.epoch,
        "assignment_epoch": group.target_epoch,
        "assignor_name": group.assignor,
    }


def _identity(member: Consumer | Sharer) -> dict[str, Any]:
    return {
        "member_id": member.id,
        "rack_id": member.profile.rack_id,
        "client_id": member.profile.client_id,
        "client_host": member.profile.client_host,
        "subscribed_topic_names": member.profile.subscribed_topic_names,
    }


def _assignment(messages: ModuleType, groups: Groups, partitions: Iterable[IdPartition]) -> Any:
    topics = groups.context.metadata.image.topics_by_id
    return messages.Assignment(
        topic_partitions=[
            messages.TopicPartitions(topic_id=topic.id, topic_name=topic.name, partitions=indexes)
            for topic_id, indexes in by_topic(partitions).items()
            if (topic := topics.get(topic_id))
        ]
    )
