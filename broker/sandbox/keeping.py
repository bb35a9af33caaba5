"""What a reset does for groups that stay: their topics are emptied, and the offsets go on."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import trio

from ..coordinators.groups.records import OffsetCommitKey, OffsetCommitValue
from ..coordinators.groups.share.group import ShareGroup
from ..coordinators.groups.state import Groups
from ..coordinators.machine import Turn
from ..metadata.image import Topic
from . import groups
from .ageing import TRANSACTIONS
from .view import PATIENCE_SECONDS, View, wait

#: By topic id and index.
Ends = dict[tuple[bytes, int], int]

# A running service gets this long to end a transaction itself, since an abort may be fatal to it.
_GRACE_SECONDS = 1.0


def topics_read(view: View, group_ids: Collection[str]) -> set[str]:
    """Those that the groups subscribe to or have offsets in. A group need not exist yet."""
    return {topic.name for group_id in group_ids for topic in _topics_of(view, group_id)}


def _topics_of(view: View, group_id: str) -> Iterator[Topic]:
    if group_id not in groups.group_ids(view):
        return
    shard, group = groups.find(view, group_id)
    names = {key.topic for key in shard.state.offsets.keys(group_id)}
    ids = set()
    if isinstance(group, ShareGroup):
        ids = {topic_id for topic_id, _ in group.stateful}
    for name, topic in view.image.topics.items():
        is_read = name in names or topic.id in ids or group.is_subscribed_to(name)
        if is_read and not view.image.is_kept_by_brokers(name):
            yield topic


async def ends_of(view: View, topics: Collection[str]) -> Ends:
    """Once all that was written is committed, and no transaction holds later records back."""

    def unsettled() -> str | None:
        leaders = (leader for name in topics for leader in view.leaders(name))
        behind = next((it for it in leaders if it.last_stable_offset < it.log.end_offset), None)
        return f"{behind} has records that are not committed" if behind else None

    with suppress(TimeoutError):
        await wait("transactions to end", unsettled, _GRACE_SECONDS)
    if unsettled():
        for shard in view.shards(TRANSACTIONS):
            await shard.run(lambda state, turn: state.abort_in_topics(turn, topics))
        with suppress(TimeoutError):  # A busy producer need never leave a quiet moment.
            await wait("transactions to end", unsettled, _GRACE_SECONDS)
    return {
        (leader.topic_id, leader.index): leader.high_watermark
        for name in topics
        for leader in view.leaders(name)
    }


async def skip_to(view: View, group_ids: Collection[str], ends: Ends) -> None:
    """Commit those offsets for the groups, and delete the records before them."""
    for group_id in group_ids:
        if topics := list(_topics_of(view, group_id)):
            shard, group = groups.find(view, group_id)
            if not isinstance(group, ShareGroup):  # Those follow the start of the log.
                await shard.run(_commit, group_id, topics, ends)
    deadline = trio.current_time() + PATIENCE_SECONDS
    async with trio.open_nursery() as nursery:
        for (topic_id, index), end in ends.items():
            leader = view.leader(view.image.topics_by_id[topic_id].name, index)
            if leader.log.start_offset < end:
                nursery.start_soon(leader.delete_before, end, deadline)


def _commit(
    state: Groups,
    turn: Turn,
    group_id: str,
    topics: list[Topic],
    ends: Mapping[tuple[bytes, int], int],
) -> None:
    turn.write(
        [
            (
                OffsetCommitKey(group_id, topic.name, index),
                OffsetCommitValue(end, commit_timestamp=turn.now, topic_id=topic.id),
            )
            for topic in topics
            for index in range(len(topic.partitions))
            if (end := ends.get((topic.id, index))) is not None
        ]
    )
