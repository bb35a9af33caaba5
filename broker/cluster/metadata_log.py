"""This broker's copy of the metadata log: it follows the store, and commits proposals to it."""

from collections import deque
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, TypeVar

import outcome
import trio
from msgspec.structs import replace

from ...protocol.errors import ErrorCode, KafkaError
from ..host.workers import Pool, Workers
from ..metadata.apply import Draft, apply
from ..metadata.encoding import (
    UnreadableMetadata,
    decode_entry,
    decode_snapshot,
    encode_entry,
    encode_snapshot,
)
from ..metadata.formats import check_format
from ..metadata.image import Image
from ..metadata.records import BrokerRegistered, BrokersFenced, Decision, Record
from .store import MAX_ENTRY_BYTES, ClusterError, OutcomeUnknown, Store

Reply = TypeVar("Reply")

# A snapshot is due when replaying the log costs this much. An entry costs 1, and a record that
# passes over all partitions costs more. An image larger than the usual size takes longer to save,
# so there the entries cost less in proportion.
SNAPSHOT_COST = 500
_BROKER_RECORD_COST = 50
_USUAL_SIZE = 10_000
_SHARED_ENTRY_BYTES = MAX_ENTRY_BYTES // 8


class _Proposal:
    def __init__(self, decide: Callable[[Image], Decision[Any]]) -> None:
        self.decide = decide
        self.result: outcome.Outcome[Any] | None = None  # final once `done` is set
        self.done = trio.Event()
        self.abandoned = False


class MetadataLog:
    """One task calls `catch_up` and `commit`; any may `propose`."""

    def __init__(self, store: Store, random: Random, publish: Callable[[Image], None]) -> None:
        self.image = Image()
        self._store = store
        self._random = random
        self._publish = publish
        self._queue: deque[_Proposal] = deque()
        self._replay_cost = 0.0

    @property
    def has_proposals(self) -> bool:
        return bool(self._queue)

    @property
    def snapshot_due(self) -> bool:
        return self._replay_cost >= SNAPSHOT_COST

    async def propose(self, decide: Callable[[Image], Decision[Reply]], seconds: float) -> Reply:
        proposal = _Proposal(decide)
        self._queue.append(proposal)
        self._store.changed.fire()
        try:
            with trio.move_on_after(seconds):
                await proposal.done.wait()
                assert proposal.result is not None
                reply: Reply = proposal.result.unwrap()
                return reply
        finally:
            if not proposal.done.is_set():
                proposal.abandoned = True
                if proposal in self._queue:
                    self._queue.remove(proposal)
        raise KafkaError(ErrorCode.REQUEST_TIMED_OUT, f"{self._store.location} did not answer.")

    async def catch_up(self, *, fresh: bool = False) -> bool:
        """Returns whether there was anything new."""
        tail = await self._store.read(self.image.index, fresh=fresh)
        if not tail.entries and tail.snapshot is None:
            return False
        try:
            draft = Draft(self.image if tail.snapshot is None else decode_snapshot(tail.snapshot))
            for entry in tail.entries:
                records = decode_entry(entry)
                draft.add_entry(records)
                self._count(records)
        except UnreadableMetadata as error:
            raise ClusterError(
                f"The metadata in {self._store.location} needs a newer Klamm: {error}."
            ) from error
        self._advance(draft.finish())
        return True

    async def commit(self) -> None:
        """Try once to commit the waiting proposals, as one entry. Those that lose wait on."""
        batch, records, image = self._decide()
        settled = False
        try:
            if not records:
                # A refusal, or "nothing to do", must not rest on a stale image.
                settled = not await self.catch_up(fresh=True)
            elif await self._store.append(image.index, self._encode(records)):
                settled = True
                self._count(records)
                self._advance(image)
            else:
                await self.catch_up(fresh=True)
        except OutcomeUnknown as error:
            settled = True
            for proposal in batch:
                proposal.result = outcome.Error(KafkaError(ErrorCode.REQUEST_TIMED_OUT, str(error)))
        finally:
            if settled:
                for proposal in batch:
                    proposal.done.set()
            else:
                self._queue.extendleft(each for each in reversed(batch) if not each.abandoned)

    async def save_snapshot(self, workers: Workers) -> None:
        cost, image = self._replay_cost, self.image
        snapshot = await workers.run(Pool.CPU, lambda: encode_snapshot(image))
        await self._store.save_snapshot(image.index, snapshot)
        self._replay_cost -= cost

    def _decide(self) -> tuple[list[_Proposal], list[Record], Image]:
        """Each proposal sees what those before it have decided."""
        batch: list[_Proposal] = []
        records: list[Record] = []
        image = self.image
        size = 0
        while self._queue:
            proposal = self._queue[0]
            try:
                decision = proposal.decide(image)
                if decision.records:
                    check_format(image, decision.records)
                    added = len(self._encode(decision.records))
                    if added > MAX_ENTRY_BYTES:
                        raise KafkaError(
                            ErrorCode.POLICY_VIOLATION,
                            "This is too large a change to make at once.",
                        )
                    if records and size + added > _SHARED_ENTRY_BYTES:
                        break
                    image = apply(replace(image, index=self.image.index), decision.records)
                    records += decision.records
                    size += added
                proposal.result = outcome.Value(decision.reply)
            except Exception as error:
                proposal.result = outcome.Error(error)
            batch.append(self._queue.popleft())
        return batch, records, image

    def _encode(self, records: Sequence[Record]) -> bytes:
        return encode_entry(self._random.getrandbits(63), records)

    def _count(self, records: Sequence[Record]) -> None:
        sweeps = sum(isinstance(record, BrokerRegistered | BrokersFenced) for record in records)
        size = len(self.image.topics) + len(self.image.configs) + len(self.image.acls)
        self._replay_cost += sweeps * _BROKER_RECORD_COST
        self._replay_cost += (1 + len(records) // 100) / max(1, size / _USUAL_SIZE)

    def _advance(self, image: Image) -> None:
        self.image = image
        self._publish(image)
