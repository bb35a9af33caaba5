"""What became of the transactions that were open where a log has lost offsets.

Their markers may have been lost too. Without its marker, a transaction would take the outcome of
its producer's next one. So a repair writes the marker again where other files prove the outcome,
and otherwise asks.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from enum import Enum
from typing import NamedTuple

from ...protocol.checksum import crc32c
from ...protocol.errors import KafkaError
from ...protocol.records import BatchHeader, read_header, read_marker, stamp
from ..errors import Damage, DataDirectoryError
from ..folder import LOG, SNAPSHOT, TXN_INDEX
from ..log.history import History
from ..log.producers import Producer, Producers
from ..log.recovery_point import read_summaries
from ..segment.aborted import Aborted, decode_aborted, encode_aborted
from ..segment.scan import read_batches
from .check import SegmentFinding
from .journaled import JournaledSegments

_NEVER = sys.maxsize


class Outcome(Enum):
    COMMIT = "is committed"
    ABORT = "is aborted"
    GO_ON = "goes on past them"


class _Proof(NamedTuple):
    """What the files say about one transaction."""

    outcome: Outcome | None = None
    marker: int | None = None
    """The offset of the marker that gives it that outcome."""
    ended_by: int = _NEVER


class UnknownOutcomes(DataDirectoryError):
    def __init__(self, transactions: Mapping[str, str]) -> None:
        super().__init__(f"The outcome of {len(transactions)} transaction(s) is unknown.")
        self.transactions = transactions
        """A sentence about each, by its name."""


class LostMarkers:
    """Works out one log's from its `findings`, and changes nothing.

    A transaction's name is its partition and its last batch before the loss, as in `orders-0@17`.
    An outcome that is `given` counts only where the files prove none.
    """

    def __init__(
        self,
        findings: Sequence[SegmentFinding],
        given: Mapping[str, Outcome],
        segments: JournaledSegments,
    ) -> None:
        self._segments = segments
        self.markers: dict[int, bytearray] = {}
        """Those to write, by offset."""
        self.settled: dict[str, str] = {}
        self.unknown: dict[str, str] = {}
        """These two hold a sentence about each transaction, by its name."""
        self._folder = folder = findings[0].folder
        self._given = given
        self._gaps = [gap for finding in findings for gap in finding.gaps]
        listing = folder.listing()
        by_base = {finding.base_offset: finding for finding in findings}
        batches = list(self._transactional_batches(listing[LOG], by_base))
        self._data: dict[int, list[int]] = defaultdict(list)
        self._commits: dict[int, dict[int, bool]] = defaultdict(dict)
        """Whether each marker that is left commits, by producer and offset."""
        for header, marker in batches:
            if not marker:
                self._data[header.producer_id].append(header.base_offset)
                continue
            with suppress(KafkaError):  # A control batch of another kind.
                self._commits[header.producer_id][header.base_offset] = read_marker(marker)[0]
        self._read_derived_files(listing)

        producers = History.before(folder, min([*listing[LOG], *by_base])).producers
        steps: list[tuple[BatchHeader, bytes] | range] = [*batches, *self._gaps]
        for step in sorted(steps, key=_first_offset):
            if isinstance(step, range):
                self._settle(step, producers)
            else:
                producers.add(*step)

    def _transactional_batches(
        self, bases: list[int], findings: Mapping[int, SegmentFinding]
    ) -> Iterator[tuple[BatchHeader, bytes]]:
        """The header of each sound one, with its bytes if it is a marker."""
        end_offset = 0
        for base in bases:
            path = self._folder.file(base, LOG)
            # What the findings do not name is a torn tail, or lies among deleted records.
            with closing(self._segments.open(path)) as file, suppress(Damage):
                size = file.size()
                for start, end in findings[base].sound(size) if base in findings else [(0, size)]:
                    for _, header, batch in read_batches(file, path, start, end):
                        if header.base_offset < end_offset:
                            continue  # The cleaner has merged it into an earlier segment.
                        end_offset = header.last_offset + 1
                        if header.is_transactional and header.count:
                            yield header, bytes(batch) if header.is_control else b""

    def _read_derived_files(self, listing: dict[str, list[int]]) -> None:
        folder = self._folder
        indexes = {
            base: decode_aborted(folder.read_derived(folder.file(base, TXN_INDEX)))
            for base in listing[TXN_INDEX]
        }
        self._aborts: dict[int, list[Aborted]] = defaultdict(list)
        for index in indexes.values():
            for each in index:
                # A summary may not vouch for it, so it counts only if it fits the log.
                is_left = self._commits[each.producer_id].get(each.last_offset) is False
                is_lost = any(each.last_offset in gap for gap in self._gaps)
                if each.first_offset >= 0 and (is_left or is_lost):
                    self._aborts[each.producer_id].append(each)
        self._aborts_known: list[range] = []
        """The offsets among which every abort is listed."""
        self._open_at: dict[int, dict[int, int]] = {}
        """At the offset of each snapshot, each open transaction's first offset by producer."""
        for base, summary in sorted(read_summaries(folder, listing).items()):
            if crc32c(encode_aborted(indexes.get(base, ()))) == summary.aborted_crc:
                known, start = self._aborts_known, base
                if known and known[-1].stop == base:
                    start = known.pop().start
                known.append(range(start, summary.end_offset))
            if saved := summary.history:
                path = folder.file(summary.end_offset, SNAPSHOT)
                snapshot = folder.read_derived(path) if saved.snapshot_crc else b""
                if crc32c(snapshot) == saved.snapshot_crc:
                    with suppress(ValueError):
                        open_ = Producers.decode(snapshot, _NEVER).in_transactions()
                        starts = {each.id: each.transaction_start for each in open_}
                        self._open_at[summary.end_offset] = starts

    def _settle(self, gap: range, producers: Producers) -> None:
        found = [(each, self._prove(each, gap)) for each in producers.in_transactions()]
        # Markers whose offsets are known take them first, and then those that cannot wait.
        found.sort(key=lambda each: (each[1].marker is None, self._deadline(each[0], each[1], gap)))
        for producer, proof in found:
            earlier = (each for each in reversed(self._data[producer.id]) if each < gap.start)
            name = f"{self._folder.name}@{next(earlier, producer.transaction_start)}"
            about = (
                f"Transaction {name}, which producer {producer.id} began at offset "
                f"{producer.transaction_start}, was open where offsets {gap[0]} to {gap[-1]} "
                "are lost"
            )
            outcome, offset = proof.outcome or self._given.get(name), proof.marker
            if outcome in (Outcome.COMMIT, Outcome.ABORT) and offset is None:
                offset = next((each for each in gap if each not in self.markers), None)
                if offset is None:
                    deadline = self._deadline(producer, proof, gap)
                    if any(gap.start < later.start < deadline for later in self._gaps):
                        continue
                    outcome, about = None, f"{about}, and other markers take them all"
            if outcome is None:
                self.unknown.setdefault(name, f"{about}.")
                continue
            source = "as other files show" if proof.outcome else "as you said"
            self.settled[name] = f"{about}. It {outcome.value}, {source}, and may lack records."
            if offset is not None and offset in gap:
                marker = producer.marker(producer.last_timestamp, commit=outcome is Outcome.COMMIT)
                stamp(marker, offset, -1)
                self.markers[offset] = marker
                producers.add(read_header(marker), marker)

    def _deadline(self, producer: Producer, proof: _Proof, gap: range) -> int:
        """The offset that a lost marker must come before."""
        batches = (*self._data[producer.id], *self._commits[producer.id])
        return min([proof.ended_by, *(offset for offset in batches if offset >= gap.stop)])

    def _prove(self, producer: Producer, gap: range) -> _Proof:
        start = producer.transaction_start
        commits = self._commits[producer.id]
        marker = next((offset for offset in commits if offset >= gap.stop), _NEVER)
        ended_by = marker
        for abort in self._aborts[producer.id]:
            if abort.last_offset >= gap.start:
                if abort.first_offset <= start and abort.last_offset <= marker:
                    return _Proof(Outcome.ABORT, abort.last_offset)
                ended_by = min(ended_by, abort.first_offset)
        for offset, starts in self._open_at.items():
            if offset >= gap.stop:
                if starts.get(producer.id, offset) <= start:
                    return _Proof(Outcome.GO_ON)
                ended_by = min(ended_by, starts.get(producer.id, offset))

        # It has ended by then, so it is committed if no abort can have gone unlisted.
        for later in self._gaps:
            if gap.start <= later.start < ended_by and not any(
                later[0] in known and later[-1] in known for known in self._aborts_known
            ):
                return _Proof(ended_by=ended_by)
        if ended_by == marker:
            return _Proof(Outcome.COMMIT, marker) if commits.get(marker) else _Proof()
        if any(gap.stop <= offset < ended_by for offset in self._data[producer.id]):
            return _Proof(Outcome.GO_ON)  # A marker for all of those goes into a later gap.
        return _Proof(Outcome.COMMIT, ended_by=ended_by)


def _first_offset(step: tuple[BatchHeader, bytes] | range) -> int:
    return step.start if isinstance(step, range) else step[0].base_offset
