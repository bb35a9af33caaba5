"""What a backup holds. This is the only place that knows.

It holds the data directory as a kill would have left it at one instant, and the restored broker
recovers as after a kill. So every file is in it unless it is named here.

A running broker goes on writing while its files are copied. That is harmless for a file that only
grows, that is replaced by a rename, or that is rebuilt when its checksum fails. A new kind of file
that is cut short or overwritten in place needs a rule here.
"""

import os
import re
from collections.abc import Iterator
from fnmatch import translate

import msgspec

from ...storage.folder import DELETED_NAME
from ...storage.journal.replay import JOURNAL_FILE
from ..cluster.local_store import FILE_NAME as METADATA_FILE
from .access import FOLDER

_LEFT_OUT = (
    ".lock",
    FOLDER,
    "lost+found",
    "*.tmp",  # not yet renamed into place
    "*.log.cleaned",  # likewise
    ".metadata-index",  # a place in ZooKeeper's log, which a restore begins anew
    METADATA_FILE,  # overwritten in place, so it is added from memory
)
#: These are overwritten in place, and are rebuilt from their segment if they do not match it.
_REBUILT = (".index", ".timeindex", ".txnindex", ".snapshot", ".summary", "partition.metadata")

_is_left_out = re.compile("|".join(map(translate, _LEFT_OUT))).match


class Item(msgspec.Struct, array_like=True):
    name: str
    """Its path below the data directory, with slashes."""
    source: str | None = None
    """The file to read, as a path below the data directory. None for a directory."""
    size: int = 0

    @property
    def may_change(self) -> bool:
        """If so it is read whole, whatever its size is by then."""
        return self.name.endswith(_REBUILT)


class BackupContents(msgspec.Struct):
    items: list[Item]
    metadata: bytes
    """All of `cluster.metadata`."""


def walk(root: str, below: str = "", *, running: bool) -> Iterator[Item]:
    """What a backup of the directory holds beside the metadata, each directory before its files."""
    with os.scandir(os.path.join(root, below)) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        name = below + entry.name
        if _is_left_out(entry.name):
            continue
        # While a broker runs, its segments hold all that the journal does. After a power cut they
        # may not, so a stopped broker's journal comes along, and the restored broker replays it.
        if running and entry.name.startswith(JOURNAL_FILE) and entry.is_file():
            continue
        if entry.is_file():
            yield Item(name, name, os.stat(entry).st_size)
        elif entry.is_dir():
            yield Item(name)
            # A deleted log counts only by its name, which voids its entry in the checkpoint.
            if not DELETED_NAME.fullmatch(entry.name):
                yield from walk(root, f"{name}/", running=running)
