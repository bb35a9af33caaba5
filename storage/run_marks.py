"""The empty files that tell a start how the runs before it ended."""

import os
from contextlib import suppress

from .volume import Volume

# One of these exists from a start to a clean stop.
_RUNNING, _RUNNING_UNSYNCED = ".running", ".running-unsynced"
_LOSS_UNREPORTED = ".loss-unreported"


class RunMarks:
    def __init__(self, volume: Volume, names: list[str], logs_are_missing: bool) -> None:
        """Reads them from the `names` in the data directory, and marks this run as begun."""
        self._volume = volume
        self.crashed = _RUNNING in names or _RUNNING_UNSYNCED in names
        self.unreported_loss = (
            logs_are_missing or _RUNNING_UNSYNCED in names or _LOSS_UNREPORTED in names
        )
        if self.unreported_loss:
            self._mark(_LOSS_UNREPORTED)
        self._mark(_RUNNING if volume.syncs_before_ack else _RUNNING_UNSYNCED)
        if volume.syncs_before_ack and _RUNNING_UNSYNCED in names:
            self._discard(_RUNNING_UNSYNCED)

    def loss_reported(self) -> None:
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

    def _mark(self, name: str) -> None:
        self._volume.disk.open(os.path.join(self._volume.path, name), create=True).close()
        self._volume.sync_directory(self._volume.path)

    def _discard(self, name: str) -> None:
        self._volume.disk.discard(os.path.join(self._volume.path, name))
