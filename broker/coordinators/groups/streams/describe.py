"""The command that shows a streams group to the admin API."""

from msgspec.structs import asdict, replace

from .....protocol.messages import streams_group_describe as wire
from .....protocol.messages.streams_group_heartbeat import TopicInfo
from ...machine import Turn
from ..describe import progress_of
from ..state import Groups
from .group import StreamsGroup
from .tasks import by_role


def describe_streams(groups: Groups, turn: Turn, group_id: str) -> wire.DescribedGroup:
    group = groups.get_as(StreamsGroup, group_id)
    members = [
        wire.Member(
            **{k: v for k, v in asdict(member.profile).items() if k != "rebalance_timeout_ms"},
            member_id=member.id,
            member_epoch=member.held.epoch,
            task_offsets=member.offsets,
            task_end_offsets=member.end_offsets,
            assignment=wire.Assignment(**by_role(member.held.assigned)),
            target_assignment=wire.Assignment(**by_role(group.target(member))),
        )
        for member in group.members.values()
    ]
    return wire.DescribedGroup(**progress_of(group), topology=_topology(group), members=members)


def _topology(group: StreamsGroup) -> wire.Topology | None:
    def sized(topics: list[TopicInfo]) -> list[TopicInfo]:
        if group.plan.obstacle:
            return topics
        return [replace(each, partitions=group.plan.sizes[each.name]) for each in topics]

    if group.topology is None:
        return None
    parts = [
        wire.Subtopology(
            subtopology_id=id,
            source_topics=each.source_topics,
            repartition_sink_topics=each.repartition_sink_topics,
            state_changelog_topics=sized(each.state_changelog_topics),
            repartition_source_topics=sized(each.repartition_source_topics),
        )
        for id, each in group.subtopologies.items()
    ]
    return wire.Topology(epoch=group.topology.epoch, subtopologies=parts)
