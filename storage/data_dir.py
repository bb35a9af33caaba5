"""The data directory: its identity, its lock, and the logs in it."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from heapq import nlargest
from operator import attrgetter
from random import Random

import msgspec

from ..protocol.types import NO_UUID
from .checkpoint import CheckpointJob, read_checkpoint, take_stock, write_checkpoint
from .config import LogConfig
from .disk import Disk
from .errors import Damage, DataDirectoryError, DataDirectoryLocked, StorageError
from .folder import LOG, REPAIRED, START, TRUNCATED, Folder, read_topic_id, repair_mark, split_name
from .identity import FORMAT_VERSION, DirectoryIdentity, read_identity, write_identity
from .journal.journal import JournalJob
from .log.entry import CheckpointEntry
from .log.log import Log
from .log.recovery import NO_LIMIT
from .removal import Reason
from .run_marks import RunMarks, has_crashed
from .steps import Steps, Submit, run_steps
from .volume import Volume

logger = logging.getLogger(__name__)

#: Present until `klamm restore` has verified all that it wrote.
RESTORING_MARK = ".restoring"

_LOCK_FILE = ".lock"
_LOGS_AT_ONCE = 500
_MOST_SAVED_AT_CLOSE = 500


@contextmanager
def _refusing(path: str) -> Iterator[None]:
    try:
        yield
    except BlockingIOError:
        raise DataDirectoryLocked(
            f"The data directory {path!r} is locked: another broker is using it."
        ) from None
    except OSError as error:
        raise DataDirectoryError(
            f"Cannot use the data directory {path!r}: {error.strerror}."
        ) from error


@contextmanager
def _deleting(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot delete {folder.path!r}: {error}") from error


def _may_not_own_its_directory(log: Log) -> bool:
    """Whether it may be offline because another topic's directory could not be set aside."""
    return bool(log.offline) and not (log.folder.has_topic_id or log.synced_offset)


def lock_directory(disk: Disk, path: str, *, durable: bool) -> Callable[[], None]:
    """Makes it if need be, and locks it until the result is called. Raises DataDirectoryError."""
    with _refusing(path):
        disk.make_directories(path, durable=durable)
        unlock = disk.lock(os.path.join(path, _LOCK_FILE))
    if disk.exists(os.path.join(path, RESTORING_MARK)):
        unlock()
        raise DataDirectoryError(
            f"A restore into {path!r} did not finish. Remove the directory, and restore again."
        )
    return unlock


class DataDirectory:
    @classmethod
    def open(
        cls,
        disk: Disk,
        path: str,
        *,
        durable: bool,
        random: Random,
        syncs_before_ack: bool = True,
        max_producers: int = 100_000,
    ) -> "DataDirectory":
        """Without `durable` nothing is ever synced. Raises DataDirectoryError."""
        path = os.path.abspath(path)
        volume = Volume(disk, path, durable, random, durable and syncs_before_ack, max_producers)
        with _refusing(path):
            read_identity(disk, path)  # Refuses before the lock file is made.
            unlock = lock_directory(disk, path, durable=durable)
            try:
                return cls(volume, unlock)
            except BaseException:
                unlock()
                raise

    def __init__(self, volume: Volume, unlock: Callable[[], None]) -> None:
        self.disk, self.path, self.durable = volume.disk, volume.path, volume.durable
        self._volume = volume
        self._unlock: Callable[[], None] | None = unlock
        self._logs: dict[str, Log] = {}
        identity = read_identity(self.disk, self.path)
        self._identity = identity or DirectoryIdentity(volume.random.randbytes(16))
        if identity is None:
            write_identity(volume, self._identity)
        elif identity.format_version < FORMAT_VERSION:
            with suppress(DataDirectoryError):  # A full disk must not stop a start.
                self._replace_identity(format_version=FORMAT_VERSION)
        names = self.disk.list_directory(self.path)
        self.journal = volume.journal
        journal_is_lost = self.journal.load(names)
        self._repaired = {name for name in names if name.endswith(REPAIRED)}
        checkpoint = read_checkpoint(volume)
        self._written = checkpoint or {}
        self._unopened, vanished = take_stock(volume, names, self._written)
        for name in vanished:
            logger.warning("The directory of %s is gone; its log starts empty.", name)
        # A clean stop leaves one if there is any log.
        checkpoint_is_lost = checkpoint is None and not has_crashed(names) and self.partitions()
        if checkpoint_is_lost:
            logger.warning(
                "The checkpoint of %r is lost. Each log is recovered from its own files, and one "
                "that has lost its last segment with that segment's summary may end too soon.",
                self.path,
            )
        is_incomplete = bool(vanished or checkpoint_is_lost or journal_is_lost)
        self._marks = RunMarks(volume, names, logs_are_missing=is_incomplete)
        self.journal.replay()
        self.may_have_lost_data = self._marks.unreported_loss or identity is None
        """Whether anything that an earlier run acknowledged may be missing."""
        if not self._written.keys() <= volume.partition_names.keys():
            # Drop the entries of missing directories now. After a crash, they could be applied to
            # new directories with the same names.
            with suppress(OSError):  # A full disk must not stop a start.
                self._write_unopened()

    @property
    def stamps(self) -> list[int]:
        return self._marks.stamps

    def add_stamp(self, stamp: int) -> None:
        """Raises DataDirectoryError."""
        with _refusing(self.path):
            self._marks.add_stamp(stamp)

    def stamp_recorded(self, stamp: int) -> None:
        self._marks.stamp_recorded(stamp)

    @property
    def cluster_id(self) -> str | None:
        return self._identity.cluster_id

    @property
    def node_id(self) -> int | None:
        return self._identity.node_id

    @property
    def directory_id(self) -> bytes:
        return self._identity.directory_id

    def adopt(self, cluster_id: str, node_id: int) -> None:
        """Records whose directory this is. Raises DataDirectoryError if it is another's."""
        if (cluster_id, node_id) == (self.cluster_id, self.node_id):
            return
        if self.cluster_id is not None:
            raise DataDirectoryError(
                f"The data directory {self.path!r} belongs to node {self.node_id} of cluster "
                f"{self.cluster_id!r}, not to node {node_id} of cluster {cluster_id!r}."
            )
        self._replace_identity(cluster_id=cluster_id, node_id=node_id)

    def _replace_identity(self, **changes: object) -> None:
        identity = msgspec.structs.replace(self._identity, **changes)
        write_identity(self._volume, identity)
        self._identity = identity

    def plan_journal(self, capacity: int) -> JournalJob | None:
        """The job that opens the journal, if this directory may have one."""
        if self._volume.syncs_before_ack and self._identity.format_version == FORMAT_VERSION:
            return self.journal.plan_open(capacity)
        return None

    # Logs

    def work_in_background(self, submit: Submit) -> None:
        """From now on logs raise LogBusy, and do not block, when they have much to read."""
        self._volume.submit = submit

    def partitions(self) -> list[tuple[str, int, bytes]]:
        """The topic, index and topic id of each log on disk."""
        found = []
        for name in sorted(self._volume.partition_names):
            if (partition := split_name(name)) and (topic_id := self._topic_id(name)):
                found.append((*partition, topic_id))
        return found

    def _topic_id(self, name: str) -> bytes | None:
        if log := self._logs.get(name):
            return log.folder.topic_id
        if entry := self._unopened.get(name):
            return entry.topic_id
        try:
            return read_topic_id(self.disk, os.path.join(self.path, name))
        except OSError:
            return None  # If it is opened, it is offline and says why.

    def _drop_stale_entry(self, folder: Folder) -> bool:
        """A directory is never deleted on the checkpoint's word against its own.

        They differ if it was restored from a backup, or a `.deleted` one was removed by hand.
        """
        entry = self._unopened.get(folder.name)
        if entry and read_topic_id(self.disk, folder.path) not in (None, entry.topic_id):
            del self._unopened[folder.name]
            return True
        return False

    def open_log(
        self,
        topic: str,
        index: int,
        topic_id: bytes,
        config: LogConfig,
        now: int,
        *,
        blocking: bool = True,
    ) -> Log:
        """Never raises: a log that cannot be opened is offline.

        What another topic of the same name left is set aside. See `Log.recover` for `blocking`.
        """
        folder = Folder(self._volume, topic, index, topic_id)
        if earlier := self._logs.pop(folder.name, None):  # Its deletion failed.
            self._unopened[folder.name] = earlier.entry()
        entry, trouble = None, None
        try:
            self._make_way(folder)
            entry = self._unopened.pop(folder.name, None)
            current = not folder.exists or (entry and self._is_current(folder, entry))
        except OSError as error:
            current, trouble = False, StorageError(f"Cannot open {folder.path!r}: {error}")
        folder.is_new = entry is None or not entry.recovery_point
        log = self._logs[folder.name] = Log(folder, config, entry or CheckpointEntry(topic_id), now)
        if trouble:
            log.fail(trouble)
        elif not current:
            with suppress(StorageError):
                log.recover(blocking=blocking)
        return log

    def _make_way(self, folder: Folder) -> None:
        """Sets another topic's directory aside: only the metadata can say that it was deleted.

        One with no id was never synced, and may be from an earlier topic of the same name.
        """
        if not folder.exists:
            return
        entry = self._unopened.get(folder.name)
        # An entry proves whose directory this is only if it has records. Otherwise the directory
        # may still be that of an earlier topic of the same name.
        is_proof = entry and entry.topic_id == folder.topic_id and entry.recovery_point
        if not is_proof and self._drop_stale_entry(folder):
            entry = None
        found = entry.topic_id if entry else read_topic_id(self.disk, folder.path)
        if found != folder.topic_id and (found or folder.listing()[LOG]):
            other = Folder(self._volume, folder.topic, folder.index, found or NO_UUID)
            if found:
                other.delete(Reason.UNCLAIMED, "another topic now has its name")
            else:
                other.delete(Reason.DAMAGED, "it has no topic id")
            self._unopened.pop(folder.name, None)

    def _is_current(self, folder: Folder, entry: CheckpointEntry) -> bool:
        """Whether the entry can answer for the log until that is used."""
        if self.journal.holds(folder.name):
            return False
        if not entry.settled or not self._marks.crashed:
            return entry.settled
        listing = folder.listing()
        return (
            listing[LOG][-1:] == [entry.active_base_offset]
            and not listing[TRUNCATED]
            and max(listing[START], default=0) <= entry.start_offset
            and self.disk.size(folder.file(entry.active_base_offset, LOG)) == entry.active_size
        )

    def reopen(self, log: Log, now: int) -> Log:
        """Tries an offline log again, without what a failed sync left in doubt.

        The result is offline if it is damaged. Raises StorageError if the disk still refuses.
        While it `is_recovering` neither is known yet.
        """
        old = log.folder
        old.retire()
        folder = Folder(self._volume, old.topic, old.index, old.topic_id)
        folder.is_new = True
        new = Log(folder, log.config, log.entry(), now)
        try:
            if _may_not_own_its_directory(log):
                self._make_way(folder)
            new.recover(log.durable_offset if old.sync_error else NO_LIMIT, blocking=False)
        except Damage:
            pass
        except OSError as error:
            raise log.refusal(error) from error
        self._logs[folder.name] = new
        return new

    def remove_log(self, log: Log, reason: Reason, detail: str = "") -> None:
        """The name is free at once. Files that the `reason` does not keep go with the next
        checkpoint."""
        in_doubt = _may_not_own_its_directory(log)
        log.close("The partition has been deleted.")
        if self._logs.get(log.folder.name) is log:
            with _deleting(log.folder):
                if in_doubt:
                    self._make_way(log.folder)
                log.folder.delete(reason, detail)
            del self._logs[log.folder.name]

    def set_aside(self, log: Log) -> None:
        """Moves a damaged log out of the way."""
        self.remove_log(log, Reason.DAMAGED)

    def remove_partition(self, topic: str, index: int, reason: Reason, detail: str = "") -> None:
        """Removes one of `partitions` without opening it."""
        name = f"{topic}-{index}"
        if log := self._logs.get(name):
            self.remove_log(log, reason, detail)
        elif topic_id := self._topic_id(name):
            folder = Folder(self._volume, topic, index, topic_id)
            with _deleting(folder):
                if not self._drop_stale_entry(folder):
                    folder.delete(reason, detail)
            self._unopened.pop(name, None)

    def was_repaired(self, log: Log) -> bool:
        """Whether a repair has left a gap in it that another replica may not have."""
        folder = log.folder
        return bool(self._repaired) and repair_mark(folder.topic_id, folder.index) in self._repaired

    def forget_repair(self, log: Log) -> None:
        name = repair_mark(log.folder.topic_id, log.folder.index)
        self._repaired.discard(name)
        with suppress(OSError):  # At worst the log is copied once more.
            self._volume.sync_directory(self.path)  # It may just have been set aside.
            self.disk.discard(os.path.join(self.path, name))

    def take_in(self, source: str, topic: str, index: int, topic_id: bytes) -> None:
        """Makes the directory at `source` this partition's log, and sets aside any that it has."""
        folder = Folder(self._volume, topic, index, topic_id)
        with _refusing(self.path):
            name = os.path.basename(source)
            if os.path.dirname(source) == self.path and (partition := split_name(name)):
                [source] = self._displace(*partition)
            self._displace(topic, index)
            # First, or the checkpoint would describe the logs that have gone.
            job = self.checkpoint()
            job.run()
            job.finish()
            folder.take_over(source)

    def _displace(self, topic: str, index: int) -> list[str]:
        name = f"{topic}-{index}"
        if log := self._logs.pop(name, None):
            log.close("The partition has been replaced.")
        self._unopened.pop(name, None)
        topic_id = read_topic_id(self.disk, os.path.join(self.path, name)) or NO_UUID
        folder = Folder(self._volume, topic, index, topic_id)
        return folder.delete(Reason.UNCLAIMED, "an adoption is under way")

    # Checkpoints

    def unsettle(self, names: Iterable[str]) -> None:
        """Before a tool changes these unopened logs: the next start will read their files."""
        self._unsettle(names)
        self._write_unopened()

    def _unsettle(self, names: Iterable[str]) -> None:
        for name in self._unopened.keys() & names:
            self._unopened[name] = msgspec.structs.replace(self._unopened[name], settled=False)

    def _write_unopened(self) -> None:
        """Only while no log is open."""
        write_checkpoint(self._volume, self._unopened)
        self._written = dict(self._unopened)

    def checkpoint(self) -> CheckpointJob:
        return run_steps(self.plan_checkpoint())

    def plan_checkpoint(self) -> Steps[CheckpointJob]:
        """It yields only to let the event loop run, and logs may change meanwhile."""
        self._volume.reported.clear()
        # A log that is deleted after this line keeps its entry in this checkpoint. It also keeps
        # its `.deleted` directory, which tells a start to ignore that entry.
        deleted, entries = self._volume.deleted[:], dict(self._unopened)
        upkeep, truncated, cleaned = [], [], []
        changed = any(entry != self._written.get(name) for name, entry in entries.items())
        logs = list(filter(None, map(self._logs.get, self._volume.partition_names.copy())))
        for number, log in enumerate(logs, 1):
            if number % _LOGS_AT_ONCE == 0:
                yield lambda: None
            with suppress(StorageError):
                if job := log.plan_upkeep():
                    upkeep.append(job)
            if log.folder.truncations and not (log.offline or log.is_recovering):
                truncated.append((log, log.generation))
            name = log.folder.name
            entry = entries[name] = log.entry()
            if entry != self._written.get(name):
                changed = True
                if entry.cleaned_offset not in (0, self._cleaned_offset(name)):
                    cleaned.append(log.folder.path)

        def written() -> None:
            self._written = entries
            for log, generation in truncated:
                if log.generation == generation:
                    log.folder.clear_truncations()

        to_write = entries if changed or len(entries) != len(self._written) else None
        return CheckpointJob(self._volume, to_write, upkeep, cleaned, deleted, written)

    def _cleaned_offset(self, name: str) -> int:
        return self._written[name].cleaned_offset if name in self._written else 0

    def close(self) -> None:
        """Blocks, and needs every job to have ended. If it fails, the next start recovers."""
        if self._unlock is None:
            return
        try:
            self._settle()
        except (OSError, StorageError) as error:
            logger.error("Cannot close %r cleanly: %s", self.path, error)
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Lets go of the files and the lock as a kill would, writing nothing."""
        if self._unlock is not None:
            for log in self._logs.values():
                log.close("The broker has stopped.")
                log.folder.retire()
            self.journal.abandon()
            self._volume.files.close_held()
            unlock, self._unlock = self._unlock, None
            unlock()

    def _settle(self) -> None:
        logs = list(self._logs.values())
        for log in logs:
            with suppress(StorageError):
                log.sync()
        # The rest are short enough to read when they are next used.
        unsaved = [log for log in logs if log.unsaved_bytes]
        for log in nlargest(_MOST_SAVED_AT_CLOSE, unsaved, key=attrgetter("unsaved_bytes")):
            if job := log.plan_upkeep(save_all=True):
                job.run()
                job.finish()
        # This run began after a crash, and the next start will not know that. Mark the entries of
        # logs that were never opened as still needing a check.
        if self._marks.crashed:
            self._unsettle(self._unopened)
        names = self._volume.partition_names.keys()
        if names and not (self._written or self._unopened or names & self._logs.keys()):
            write_checkpoint(self._volume, {})  # Without one, the next start would report it lost.
        checkpoint = self.checkpoint()
        checkpoint.run()
        checkpoint.finish()
        self.journal.close()
        self._marks.stop(all_is_synced=all(log.synced_offset == log.end_offset for log in logs))
