"""The checksums of the metadata log's entries, which outlive the entries themselves.

A returning broker compares the last entry that it saw with the one now in that place. That tells it
whether ZooKeeper was restored meanwhile, also after a snapshot has trimmed the entry away.
"""

import zlib
from collections.abc import Mapping

from msgspec import Struct, msgpack

from .session import Create, Put, ZooKeeperSession

_PATH = "/klamm/checksums"
# 250 KB, well within what one znode holds.
_KEPT = 50_000


class _Checksums(Struct):
    first_index: int = 0
    values: list[int] = []


async def trimmed_checksum(session: ZooKeeperSession, index: int) -> int | None:
    """None if the entry is too old, or a release that kept no checksums has trimmed it."""
    if (found := await session.get(_PATH)) is None:
        return None
    kept = msgpack.decode(found.data, type=_Checksums)
    place = index - kept.first_index
    return kept.values[place] if 0 <= place < len(kept.values) else None


async def keep_checksums(session: ZooKeeperSession, entries: Mapping[int, bytes]) -> bool:
    """Takes entries by index, before they are trimmed. False if another broker was quicker."""
    found = await session.get(_PATH)
    kept = msgpack.decode(found.data, type=_Checksums) if found else _Checksums()
    for index, entry in sorted(entries.items()):
        following = kept.first_index + len(kept.values)
        if index > following:
            kept = _Checksums(index)
        if index >= following:
            kept.values.append(zlib.crc32(entry))
    surplus = max(0, len(kept.values) - _KEPT)
    data = msgpack.encode(_Checksums(kept.first_index + surplus, kept.values[surplus:]))
    return await session.commit(Put(_PATH, data, found.version) if found else Create(_PATH, data))
