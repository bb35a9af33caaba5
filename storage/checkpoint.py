"""The one file that says, for every log, how much is synced and enough to leave it unopened."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress

from .errors import StorageError
from .folder import DELETED_NAME, split_name
from .log.entry import CheckpointEntry
from .log.upkeep import UpkeepJob
from .removal import DeletedLog, Reason, remove
from .sealed import seal, unseal
from .volume import Volume

logger = logging.getLogger(__name__)

CHECKPOINT_FILE = "klamm-checkpoint"


def read_checkpoint(volume: Volume) -> dict[str, CheckpointEntry] | None:
    """By the name of the log's directory. None if the file is missing or damaged."""
    path = os.path.join(volume.path, CHECKPOINT_FILE)
    try:
        entries = unseal(volume.disk.read_file(path), dict[str, CheckpointEntry])
    except FileNotFoundError:
        return None
    if entries is None:
        logger.warning("%r is damaged, so every log will be recovered from its own files.", path)
    return entries


def take_stock(
    volume: Volume, names: list[str], written: dict[str, CheckpointEntry]
) -> tuple[dict[str, CheckpointEntry], list[str]]:
    """Tells `volume` which of the `names` in it are logs, and which are deleted ones.

    Returns the `written` entries that still hold, and the names of logs that had records and
    whose directories have vanished.
    """
    deleted = set()
    for name in names:
        if split_name(name):
            volume.partition_names[name] = None
        elif match := DELETED_NAME.fullmatch(name):
            volume.deleted.append(os.path.join(volume.path, name))
            deleted.add((bytes.fromhex(match[1]), match[2]))
    entries, vanished = {}, []
    for name, entry in written.items():
        if deleted and (entry.topic_id, name.rpartition("-")[2]) in deleted:
            continue
        if name in volume.partition_names:
            entries[name] = entry
        elif entry.recovery_point > entry.start_offset:
            vanished.append(name)
    return entries, vanished


def write_checkpoint(volume: Volume, entries: dict[str, CheckpointEntry]) -> None:
    path = os.path.join(volume.path, CHECKPOINT_FILE)
    volume.disk.replace_file(path, seal(entries), durable=volume.durable)


class CheckpointJob:
    """Also does the logs' upkeep and removes deleted ones. Only one may be under way at a time."""

    def __init__(
        self,
        volume: Volume,
        entries: dict[str, CheckpointEntry] | None,
        upkeep: list[UpkeepJob],
        cleaned: list[str],
        deleted: list[str],
        written: Callable[[], None],
    ) -> None:
        """`entries` is None if the file is up to date. It counts on the cleaner's renames in the
        `cleaned` directories: without them, old values would outlive their tombstones. It
        mentions none of the logs that `deleted` held."""
        self._cleaned = cleaned
        self._volume = volume
        self._entries = entries
        self._upkeep = upkeep
        self._written = written
        self._deleted = deleted
        self._error: OSError | None = None

    def run(self) -> None:
        # What frees space comes first: on a full disk nothing else can succeed.
        volume = self._volume
        try:
            for job in self._upkeep:
                job.run()
            if self._deleted:
                volume.sync_directory(volume.path)
            for path in self._deleted:
                with suppress(OSError):  # It may have been removed by hand.
                    remove(volume, DeletedLog(path, files_only=True), Reason.DELETED)
            for path in self._cleaned:
                with suppress(FileNotFoundError):  # Deleted since.
                    volume.sync_directory(path)
            if self._entries is not None:
                write_checkpoint(volume, self._entries)
        except OSError as error:
            self._error = error
            return
        for path in self._deleted:
            try:
                with suppress(FileNotFoundError):
                    remove(volume, DeletedLog(path, files_only=False), Reason.DELETED)
            except OSError as error:
                logger.warning("Cannot remove %r: %s", path, error)

    def finish(self) -> None:
        """Raises StorageError if it was not written, which loses nothing: a later one will do."""
        for job in self._upkeep:
            job.finish()
        if self._error:
            raise StorageError(f"Cannot write the checkpoint: {self._error}")
        del self._volume.deleted[: len(self._deleted)]
        self._written()
