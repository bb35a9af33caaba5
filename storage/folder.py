"""A partition's directory: the names in it, and the order in which they may change.

Two kinds of empty file record an offset in their name, so that a full disk can still take them.
`N.start` says that the log begins at N. `N.truncated` says that the log was cut back to N, whatever
an older checkpoint claims was synced.

A third, `ID.topic`, names the topic. A name is never torn, whereas a `partition.metadata` that a
crash tore cannot be told from one that was damaged after records had been acknowledged.
"""

import errno
import os
import re
import threading
from collections import defaultdict
from contextlib import suppress

from ..protocol.types import parse_uuid, uuid_text
from .disk import Disk, File
from .removal import Reason, WholeLog, WholeSegment, remove
from .volume import Volume

LOG, INDEX, TIME_INDEX, TXN_INDEX = ".log", ".index", ".timeindex", ".txnindex"
SUMMARY, SNAPSHOT, CLEANED = ".summary", ".snapshot", ".log.cleaned"
START, TRUNCATED = ".start", ".truncated"
SUSPECT = ".summary.suspect"
"""The summary of a segment that was found damaged. It still says what the segment held."""
MERGED = ".merged"
"""An empty file: the cleaner has copied this segment into the one before, so it may go."""
EPOCHS_FILE = "leader-epoch-checkpoint"
METADATA_FILE = "partition.metadata"
DELETED_NAME = re.compile(r"([0-9a-f]{32})-([0-9]+)\.[0-9a-f]{8}\.deleted")
REPAIRED = ".repaired"

_OFFSET_NAME = re.compile(r"([0-9]{20})(\..+)")
_TOPIC_NAME = re.compile(r"([0-9a-f]{32})\.topic")
_PARTITION_NAME = re.compile(r"(.+)-(0|[1-9][0-9]*)")


def split_name(name: str) -> tuple[str, int] | None:
    """The topic and index whose directory has exactly this name: `orders-00` is not `orders-0`."""
    match = _PARTITION_NAME.fullmatch(name)
    return (match[1], int(match[2])) if match else None


def repair_mark(topic_id: bytes, index: int) -> str:
    """The name of the empty file in the data directory that says that a repair has left a gap."""
    return f"{topic_id.hex()}-{index}{REPAIRED}"


def read_topic_id(disk: Disk, directory: str) -> bytes | None:
    """None if a crash came before the directory's first sync."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in disk.list_directory(directory):
            if match := _TOPIC_NAME.fullmatch(name):
                return bytes.fromhex(match[1])
    return read_metadata_file(disk, directory)


def read_metadata_file(disk: Disk, directory: str) -> bytes | None:
    """The topic id as Kafka keeps it."""
    try:
        text = disk.read_file(os.path.join(directory, METADATA_FILE)).decode()
        return parse_uuid(text.partition("topic_id:")[2].strip())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


class Folder:
    __slots__ = (
        "changes",
        "has_topic_id",
        "index",
        "is_new",
        "lock",
        "marked_start",
        "name",
        "path",
        "retired",
        "sync_error",
        "sync_lock",
        "synced_changes",
        "topic",
        "topic_id",
        "trash",
        "truncations",
        "unlinked",
        "volume",
    )

    def __init__(self, volume: Volume, topic: str, index: int, topic_id: bytes) -> None:
        self.volume = volume
        self.topic = topic
        self.index = index
        self.topic_id = topic_id
        self.name = f"{topic}-{index}"
        self.path = f"{volume.path}{os.sep}{self.name}"
        self.has_topic_id = False
        self.is_new = False
        """Its own name and its topic id may not be on disk yet."""
        self.changes = self.synced_changes = 0
        """Counts of segments named, and of those whose names are durable."""
        self.marked_start = 0
        self.truncations: list[int] = []
        self.lock = threading.Lock()
        """Keeps a job's removals from meeting a file that has taken the same name since."""
        self.retired = False
        self.trash: dict[int, Reason] = {}
        """The base offsets of segments to remove, oldest first."""
        self.unlinked: list[File] = []
        """Replaced segments. Closing one frees its blocks, which is too slow for the loop."""
        self.sync_lock = threading.Lock()
        """The system reports a failure to one sync only; the lock lets the others learn of it."""
        self.sync_error: OSError | None = None

    @property
    def exists(self) -> bool:
        return self.name in self.volume.partition_names

    def file(self, offset: int, suffix: str) -> str:
        return f"{self.path}{os.sep}{offset:020}{suffix}"

    def named(self, name: str) -> str:
        return os.path.join(self.path, name)

    def listing(self) -> defaultdict[str, list[int]]:
        """The offsets in the files' names, rising, by suffix."""
        found = defaultdict(list)
        for name in self.volume.disk.list_directory(self.path) if self.exists else ():
            if match := _OFFSET_NAME.fullmatch(name):
                found[match[2]].append(int(match[1]))
        return found

    def read_derived(self, path: str) -> bytes:
        """Empty if the file is missing: the caller checks it in any case."""
        try:
            return self.volume.disk.read_file(path)
        except FileNotFoundError:
            return b""

    def create(self) -> None:
        if not self.exists:
            try:
                self.volume.disk.make_directory(self.path)
            except FileExistsError:
                reason = "The name is taken; this disk may not tell upper case from lower"
                raise OSError(errno.EEXIST, reason, self.path) from None
            self.volume.partition_names[self.name] = None
        self.write_topic_id()

    def write_topic_id(self) -> None:
        self.is_new = True
        self.volume.disk.open(self.named(f"{self.topic_id.hex()}.topic"), create=True).close()
        text = f"version: 0\ntopic_id: {uuid_text(self.topic_id)}"
        self.volume.disk.write_file(self.named(METADATA_FILE), text.encode())
        self.has_topic_id = True

    def take_over(self, source: str) -> None:
        """Moves another topic's directory here, durably. It gets this topic's id first, or a start
        after a crash would set it aside again."""
        disk, name = self.volume.disk, f"{self.topic_id.hex()}.topic"
        disk.write_file(os.path.join(source, name), b"")
        for other in filter(_TOPIC_NAME.fullmatch, disk.list_directory(source)):
            if other != name:
                disk.remove(os.path.join(source, other))
        self.volume.sync_directory(source)
        disk.rename(source, self.path)
        self.volume.partition_names[self.name] = None
        self.volume.sync_directory(self.volume.path)

    def sync(self) -> None:
        self.volume.sync_directory(self.path)

    def sync_names(self, is_new: bool, changes: int) -> None:
        """Makes its segments findable after a crash, given `is_new` and `changes` as they were."""
        if is_new:
            try:
                self.volume.disk.sync_file(self.named(METADATA_FILE))
            except OSError:
                # A failed sync may drop the file's pages, and the next would then succeed without
                # storing them. So write the file again.
                with suppress(OSError):
                    self.write_topic_id()
                raise
        if is_new or changes > self.synced_changes:
            self.sync()
        if is_new:
            self.volume.sync_directory(self.volume.path)

    def names_synced(self, is_new: bool, changes: int) -> None:
        self.is_new = self.is_new and not is_new
        self.synced_changes = max(self.synced_changes, changes)

    def mark(self, offset: int, suffix: str) -> None:
        self.volume.disk.open(self.file(offset, suffix), create=True).close()
        self.sync()

    def mark_start(self, offset: int) -> None:
        if offset > self.marked_start:
            self.mark(offset, START)
            earlier, self.marked_start = self.marked_start, offset
            if earlier:
                with suppress(OSError):  # Upkeep removes what is left, but only of a busy log.
                    self.volume.disk.discard(self.file(earlier, START))

    def mark_truncation(self, offset: int) -> None:
        self.mark(offset, TRUNCATED)
        self.truncations.append(offset)

    def clear_truncations(self) -> None:
        """Once a checkpoint has superseded them. One that stays only makes recovery read more."""
        while self.truncations:
            with suppress(OSError):
                self.volume.disk.discard(self.file(self.truncations.pop(), TRUNCATED))

    def remove_segment(self, base_offset: int, reason: Reason, detail: str = "") -> None:
        """Durably, so that segments go in the order asked and a crash leaves no hole."""
        self.volume.disk.discard(self.file(base_offset, SUMMARY))
        remove(self.volume, WholeSegment(self.file(base_offset, LOG)), reason, detail)
        self.sync()
        if reason is Reason.COMPACTED:
            self.volume.disk.discard(self.file(base_offset, MERGED))

    def close_unlinked(self) -> None:
        while self.unlinked:
            self.unlinked.pop().close()

    def retire(self) -> None:
        """Stops jobs from touching the path."""
        with self.lock:
            self.retired = True
            self.close_unlinked()

    def delete(self, reason: Reason, detail: str = "") -> list[str]:
        """Frees the name at once. Returns where the files are kept, if the `reason` keeps them.

        The directory that is left says, after a crash, that the checkpoint's entry is void.
        """
        self.retire()
        if not self.exists:
            return []
        volume = self.volume
        token = volume.random.randbytes(4).hex()
        deleted = os.path.join(volume.path, f"{self.topic_id.hex()}-{self.index}.{token}.deleted")
        kept = []
        if reason is Reason.UNCLAIMED:  # It may be the only copy, so it goes whole or not at all.
            volume.journal.restore(self.name)
        elif reason not in (Reason.DELETED, Reason.TRIMMED):
            with suppress(OSError):  # It must make way for a copy from the leader.
                volume.journal.restore(self.name)
        try:
            kept = remove(volume, WholeLog(self.path, deleted), reason, detail)
            is_elsewhere = bool(kept)
        except FileNotFoundError:
            is_elsewhere = True  # It was removed by hand, while the broker ran.
        except OSError:
            with suppress(OSError):  # Nothing will sync it again, so it would pin the journal.
                volume.journal.restore(self.name)
            raise
        del volume.partition_names[self.name]
        volume.journal.release(self.name)
        if is_elsewhere:
            volume.disk.make_directory(deleted)
        volume.deleted.append(deleted)
        return kept
