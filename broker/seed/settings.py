"""Plans the settings of brokers, topics and groups."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from ..client.configs import ALL_BROKERS, SettingsOwner, change_configs, describe_configs
from ..client.offsets import LATEST, list_offsets
from ..client.topics import list_topics
from ..config import ConfigError, Settings
from ..config.listener_changes import check_placement
from ..metadata.image import ConfigKind
from .plan import Plan

#: A broker deletes what is beyond these. -1 stands for no limit.
_LIMITS = {
    f"{prefix}retention.{unit}" for prefix in ("", "log.", "local.") for unit in ("ms", "bytes")
} | {"delete.retention.ms", "log.cleaner.delete.retention.ms"}
_LAGS = {
    f"{prefix}{end}.compaction.lag.ms" for prefix in ("", "log.cleaner.") for end in ("min", "max")
}
_POLICIES = ("cleanup.policy", "log.cleanup.policy")


def is_dynamic(name: str) -> bool:
    """Whether Klamm can change that broker setting for a whole running cluster."""
    try:
        check_placement({name: ""}, {})
    except ConfigError:
        return False
    return name in Settings.KEYS and Settings.KEYS[name].dynamic


async def plan_broker_settings(plan: Plan, wanted: Mapping[str, str]) -> None:
    if not wanted:
        return
    client = plan.client
    one = SettingsOwner(ConfigKind.BROKER, str((await client.broker_ids())[0]))
    in_force = {it.name: it.value for it in await describe_configs(client, one, defaults=True)}
    changeable = {}
    for name, text in wanted.items():
        if name not in in_force and name not in Settings.KEYS:
            plan.note("settings", f"{name} is left out, since the brokers do not know it")
        elif is_dynamic(name) or name not in Settings.KEYS:
            changeable[name] = text
        elif in_force.get(name) != text:
            plan.note("settings", f"{name} is left as it is, since only a start can set it")

    async def has_records() -> bool:
        for topic in await list_topics(client, internal=False):
            ends = await list_offsets(client, topic.name, range(topic.partitions), LATEST)
            if any(ends.values()):
                return True
        return False

    everyone = SettingsOwner(ConfigKind.BROKER, ALL_BROKERS)
    await plan_settings(plan, "settings", everyone, changeable, in_force, has_records)


async def plan_settings(
    plan: Plan,
    place: str,
    owner: SettingsOwner,
    wanted: Mapping[str, str],
    in_force: Mapping[str, str | None] = {},
    has_records: Callable[[], Awaitable[bool]] | None = None,
) -> dict[str, str]:
    """Returns those that will change. Settings that the seed does not name stay as they are."""
    if not wanted:
        return {}
    client = plan.client
    own = {each.name: each.value for each in await describe_configs(client, owner)}
    changes = {name: text for name, text in wanted.items() if own.get(name) != text}
    if changes:
        await change_configs(client, owner, changes, dry_run=True)
    risky = [name for name, text in changes.items() if _deletes(name, in_force.get(name), text)]
    if risky and has_records and await has_records():
        for name in risky:
            text = changes.pop(name)
            advice = "To change it, use `klamm configs`"
            plan.note(place, f"{name} is left, since {text} could delete records. {advice}")
    if changes:
        work = partial(change_configs, client, owner, changes)
        plan.add(place, f"set {', '.join(changes)}", work)
    return changes


def _deletes(name: str, old: str | None, new: str) -> bool:
    """Whether that change could make a broker delete records that it would have kept."""
    if name in _POLICIES:
        return not policies(new) <= policies(old or "delete")
    if name not in _LIMITS | _LAGS or int(new) == -1:
        return False
    return old is None or int(old) < 0 or int(new) < int(old)


def policies(text: str) -> set[str]:
    return {each.strip() for each in text.split(",")} - {""}
