"""Changes that a test makes to its own brokers by the requests that an administrator would send."""

from collections.abc import Mapping

from ..metadata.image import ConfigKind
from ..sandbox.view import PATIENCE_SECONDS, View
from . import configs, groups, topics
from .client import CommandError
from .in_process import InProcessClient
from .offsets import Position, parse_position


async def alter_topic(
    view: View, name: str, partitions: int | None, settings: Mapping[str, str | None]
) -> None:
    """A setting that is None goes back to its default."""
    client, present = InProcessClient(view, PATIENCE_SECONDS), len(view.topic(name).partitions)
    if partitions is not None and partitions < present:
        raise ValueError(f"{name!r} has {present} partitions, and a topic cannot lose any.")
    if settings:
        given = {key: text for key, text in settings.items() if text is not None}
        unset = [key for key in settings if key not in given]
        await configs.change_configs(
            client, configs.SettingsOwner(ConfigKind.TOPIC, name), given, unset
        )
    if partitions is not None and partitions > present:
        await topics.add_partitions(client, name, partitions)
    await view.agreed()


async def set_offsets(
    view: View, group: str, topic: str, to: int | str | Mapping[int, int]
) -> dict[int, int]:
    """To an offset, a position as the commands take it, or an offset for each partition.

    Returns the new offsets, each of which is the nearest that its log has.
    """
    client = InProcessClient(view, PATIENCE_SECONDS)
    if isinstance(to, Mapping):
        if min(to.values(), default=-1) < 0:
            raise ValueError("Give at least one partition, and no offset below 0.")
        wanted = [([index], Position(offset=offset)) for index, offset in to.items()]
    else:
        wanted = [([], parse_position(str(to)))]
    for index in to if isinstance(to, Mapping) else [0]:
        view.topic(topic, index)
    offsets: dict[int, int] = {}
    try:
        for indexes, position in wanted:
            moves = await groups.reset_offsets(client, group, position, [topic], indexes)
            offsets |= {move.partition: move.new_offset for move in moves}
    except CommandError as refusal:
        raise ValueError(str(refusal)) from None
    return offsets
