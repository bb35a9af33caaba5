"""Feature levels (KIP-584). A cluster starts at the highest that its release has."""

from collections.abc import Mapping

from ...protocol.errors import ErrorCode, KafkaError
from .image import Image
from .records import Decision, FeaturesChanged

GROUP_VERSION, SHARE_VERSION, STREAMS_VERSION = "group.version", "share.version", "streams.version"
#: The share.version that brings dead-letter queues.
WITH_DEAD_LETTERS = 2

_UPGRADE, _SAFE_DOWNGRADE, _UNSAFE_DOWNGRADE = 1, 2, 3

#: The lowest and the highest level of each feature.
Supported = Mapping[str, tuple[int, int]]


def level_of(image: Image, supported: Supported, name: str) -> int:
    """A level that was stored while the brokers were like another release is cut to fit."""
    lowest, highest = supported.get(name, (0, 0))
    return max(lowest, min(image.features.get(name, highest), highest))


def update_levels(
    image: Image, supported: Supported, updates: Mapping[str, tuple[int, int]]
) -> Decision[None]:
    """Each update is a level and a kind of change. All are made, or none."""
    for name, (level, kind) in updates.items():
        lowest, highest = supported.get(name, (0, 0))
        present = level_of(image, supported, name)
        if kind not in (_UPGRADE, _SAFE_DOWNGRADE, _UNSAFE_DOWNGRADE):
            problem = "The upgrade type is not known."
        elif not lowest <= level <= highest or name not in supported:
            problem = f"This cluster only supports versions {lowest}-{highest}."
        elif level < present and kind == _UPGRADE:
            problem = "Can't downgrade the version of this feature without a downgrade type."
        elif level > present and kind != _UPGRADE:
            problem = "Can't downgrade to a newer version."
        else:
            continue
        raise KafkaError(
            ErrorCode.INVALID_UPDATE_VERSION,
            f"Invalid update version {level} for feature {name[:100]!r}. {problem}",
        )
    levels = {
        name: level
        for name, (level, _) in updates.items()
        if level != level_of(image, supported, name)
    }
    return Decision(None, [FeaturesChanged(levels)] if levels else ())
