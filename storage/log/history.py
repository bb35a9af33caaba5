"""What a log knows only by having seen every batch: its producers and its leader epochs."""

from ...protocol.checksum import crc32c
from ...protocol.records import BatchHeader
from ..disk import Buffer
from ..folder import EPOCHS_FILE, SNAPSHOT, Folder
from ..segment.segment import Segment
from ..segment.summary import SavedHistory
from .epochs import Epochs
from .producers import Producers


class History:
    __slots__ = ("epochs", "producers")

    def __init__(self, epochs: Epochs, producers: Producers) -> None:
        self.epochs = epochs
        self.producers = producers

    def add(self, segment: Segment, header: BatchHeader, batch: Buffer, now: int) -> None:
        """Takes in a batch at the log's end: the same whether it is new, copied or recovered."""
        segment.add(header, now)
        if header.leader_epoch != self.epochs.latest:
            self.epochs.assign(header.leader_epoch, header.base_offset)
        if header.producer_id >= 0 and (aborted := self.producers.add(header, batch)):
            segment.aborted.append(aborted)

    def capture(self, end_offset: int, high_watermark: int) -> tuple[SavedHistory, bytes]:
        """What to put in the summary, and the snapshot file."""
        snapshot = self.producers.encode()
        unreplicated = [each for each in self.producers.unreplicated if each[1] >= high_watermark]
        epochs_crc = crc32c(self.epochs.encode(end_offset))
        return SavedHistory(crc32c(snapshot), epochs_crc, unreplicated), snapshot

    @classmethod
    def after(cls, segment: Segment) -> "History | None":
        """As of the end of a segment's summary, unless its files are missing or damaged."""
        folder, saved, end = segment.folder, segment.history, segment.end_offset
        if saved is None:
            return None
        snapshot = folder.read_derived(folder.file(end, SNAPSHOT)) if saved.snapshot_crc else b""
        try:
            epochs = Epochs.decode(folder.read_derived(folder.named(EPOCHS_FILE)))
            producers = Producers.decode(snapshot, folder.volume.max_producers)
        except ValueError:
            return None
        if (crc32c(snapshot), crc32c(epochs.encode(end))) != (saved.snapshot_crc, saved.epochs_crc):
            return None
        epochs.truncate_to(end)
        producers.unreplicated = list(saved.unreplicated)
        return cls(epochs, producers)

    @classmethod
    def before(cls, folder: Folder, base_offset: int) -> "History":
        """As of the first segment's start. Producers outlive their deleted records (KIP-360)."""
        snapshot = folder.read_derived(folder.file(base_offset, SNAPSHOT)) if base_offset else b""
        try:
            return cls(Epochs(), Producers.decode(snapshot, folder.volume.max_producers))
        except ValueError:
            return cls(Epochs(), Producers(folder.volume.max_producers))
