"""The empty files that tell a start how the runs before it ended."""

import os
import re
from contextlib import suppress

from .volume import Volume

# One of these exists from a start to a clean stop.
_RUNNING, _RUNNING_UNSYNCED = ".running", ".running-unsynced"
_LOSS_UNREPORTED = ".loss-unreported"
# A stamp is a random number that the metadata records too. A copy that is put back lacks the last.
_STAMP = re.compile(r"\.([0-9a-f]{16})\.stamp")


def _stamp_name(stamp: int) -> str:
    return f".{stamp:016x}.stamp"


def has_crashed(names: list[str]) -> bool:
    """Whether the last run did not stop cleanly, given the `names` in its data directory."""
    return _RUNNING in names or _RUNNING_UNSYNCED in names


class RunMarks:
    def __init__(self, volume: Volume, names: list[str], logs_are_missing: bool) -> None:
        """Reads them from the `names` in the data directory, and marks this run as begun."""
        self._volume = volume
        self.crashed = has_crashed(names)
        self.unreported_loss = (
            logs_are_missing or _RUNNING_UNSYNCED in names or _LOSS_UNREPORTED in names
        )
        self.stamps = [int(match[1], 16) for match in map(_STAMP.fullmatch, names) if match]
        """The last that is known to be recorded, and those that may have been since."""
        if logs_are_missing:
            self._forget_stamps(but=None)
        if self.unreported_loss:
            self._mark(_LOSS_UNREPORTED)
        self._mark(_RUNNING if volume.syncs_before_ack else _RUNNING_UNSYNCED)
        if volume.syncs_before_ack and _RUNNING_UNSYNCED in names:
            self._discard(_RUNNING_UNSYNCED)

    def add_stamp(self, stamp: int) -> None:
        """Before the cluster hears of it. Raises OSError."""
        self._mark(_stamp_name(stamp))
        self.stamps.append(stamp)

    def stamp_recorded(self, stamp: int) -> None:
        """Until the cluster has been told, every start repeats that data may have been lost."""
        with suppress(OSError):
            self._forget_stamps(but=stamp)
        if self.unreported_loss:
            self.unreported_loss = False
            with suppress(OSError):
                self._discard(_LOSS_UNREPORTED)
                self._volume.sync_directory(self._volume.path)

    def stop(self, all_is_synced: bool) -> None:
        self._discard(_RUNNING)
        if all_is_synced or self._volume.syncs_before_ack:
            self._discard(_RUNNING_UNSYNCED)
        self._volume.sync_directory(self._volume.path)

    def _forget_stamps(self, but: int | None) -> None:
        for stamp in [each for each in self.stamps if each != but]:
            self._discard(_stamp_name(stamp))
            self.stamps.remove(stamp)

    def _mark(self, name: str) -> None:
        self._volume.disk.open(os.path.join(self._volume.path, name), create=True).close()
        self._volume.sync_directory(self._volume.path)

    def _discard(self, name: str) -> None:
        self._volume.disk.discard(os.path.join(self._volume.path, name))
