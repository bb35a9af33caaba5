"""Plans the settings and the offsets of a seed's groups."""

from collections.abc import Collection, Mapping
from functools import partial

from ..client import groups
from ..client.configs import SettingsOwner
from ..metadata.image import ConfigKind
from .mistakes import SeedError, at, key_of
from .plan import Plan
from .records import Placed
from .settings import plan_settings


async def plan_groups(
    plan: Plan, placed: Mapping[str, Placed], in_use: Collection[str], kept: Collection[str] = ()
) -> None:
    """`in_use` are the topics with other records than the seed's. `kept` groups are passed over."""
    wanted = {name: it for name, it in plan.seed.document.groups.items() if name not in kept}
    if not wanted:
        return
    client = plan.client
    existing = {each.name: each for each in await groups.list_groups(client)}
    for name, group in wanted.items():
        with at(place := key_of("groups", name)):
            await plan_settings(plan, place, SettingsOwner(ConfigKind.GROUP, name), group.config)
            started: set[str] = set()
            obstacle = ""
            if old := existing.get(name):
                started = {topic for topic, _ in await groups.committed_offsets(client, old)}
                if (old.type == "share") != (group.type == "share"):
                    obstacle = f"it is a {old.type} group"
                elif await groups.members_of(client, old):
                    obstacle = "it has members"
            store = groups.move_share_offsets if group.type == "share" else groups.commit_offsets
            for topic, given in group.offsets.items():
                if topic in started:
                    continue
                # Its offsets may have expired, and the seed's would then take it back.
                if reason := "the topic has other records" if topic in in_use else obstacle:
                    plan.note(place, f"it gets no offsets in {topic}: {reason}", is_usual=True)
                elif offsets := _resolved(topic, given, placed[topic]):
                    work = partial(store, client, name, topic, offsets)
                    plan.add(place, f"set its offsets in {topic}", work)


def _resolved(topic: str, given: str | Mapping[str, int], placed: Placed) -> dict[int, int]:
    if isinstance(given, str):
        return {index: len(some) if given == "end" else 0 for index, some in enumerate(placed)}
    offsets = {int(index): offset for index, offset in given.items()}
    for index, offset in offsets.items():
        if index >= len(placed):
            raise SeedError(f"{topic} has {len(placed)} partition(s), and no partition {index}.")
        if offset > len(placed[index]):
            count = len(placed[index])
            raise SeedError(f"{topic}-{index} gets {count} record(s), so {offset} is past its end.")
    return offsets
