"""Commands that show groups to the admin API."""

from collections.abc import Iterable

from ....protocol.messages import consumer_group_describe as consumer
from ....protocol.messages import describe_groups as classic
from ....protocol.messages.list_groups import ListedGroup
from ...metadata.image import Image
from ..machine import Turn
from .classic import ClassicGroup
from .consumer import ConsumerGroup
from .generations import STABLE
from .partitions import Partition, by_topic
from .state import Groups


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
    image = groups.context.metadata.image
    return consumer.DescribedGroup(
        group_id=group_id,
        group_state=group.state,
        group_epoch=group.epoch,
        assignment_epoch=group.target_epoch,
        assignor_name=group.assignor,
        members=[
            consumer.Member(
                member_id=member.id,
                instance_id=member.profile.instance_id,
                rack_id=member.profile.rack_id,
                member_epoch=member.held.epoch,
                client_id=member.profile.client_id,
                client_host=member.profile.client_host,
                subscribed_topic_names=member.profile.subscribed_topic_names,
                subscribed_topic_regex=member.profile.subscribed_topic_regex,
                assignment=_assignment(member.held.partitions, image),
                target_assignment=_assignment(group.target(member), image),
                member_type=0 if member.profile.classic else 1,
            )
            for member in group.members.values()
        ],
    )


def _assignment(partitions: Iterable[Partition], image: Image) -> consumer.Assignment:
    return consumer.Assignment(
        topic_partitions=[
            consumer.TopicPartitions(topic_id=topic.id, topic_name=topic.name, partitions=indexes)
            for topic_id, indexes in by_topic(partitions).items()
            if (topic := image.topics_by_id.get(topic_id))
        ]
    )
