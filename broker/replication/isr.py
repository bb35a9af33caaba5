"""Takes the ISR changes that leaders want to the metadata log."""

from functools import partial

import trio

from ...protocol.errors import KafkaError
from ..metadata.image import Image
from ..metadata.isr import change_isr
from ..metadata.records import Decision, Record
from .followers import IsrProposal
from .replica import Replica, Shared

_CHANGES_PER_ENTRY = 500
_RETRY_SECONDS = 0.2


async def propose_isr_changes(shared: Shared) -> None:
    while True:
        proposals = {
            replica: replica.followers.proposal
            for replica in await shared.to_propose.take(_CHANGES_PER_ENTRY)
            if replica.followers and replica.followers.proposal
        }
        if not proposals:
            continue
        try:
            await shared.cluster.propose(partial(_decide, shared.cluster.node_id, proposals))
        except KafkaError:
            # They may have been accepted, so they stay pending until a retry finds out (KIP-497).
            await trio.sleep(_RETRY_SECONDS)
            for replica in proposals:
                shared.to_propose.add(replica)
        else:
            for replica, proposal in proposals.items():
                replica.proposal_settled(proposal)


def _decide(leader: int, proposals: dict[Replica, IsrProposal], image: Image) -> Decision[None]:
    records: list[Record] = []
    for replica, proposal in proposals.items():
        try:
            records += change_isr(
                image,
                replica.topic_id,
                replica.index,
                leader,
                proposal.leader_epoch,
                proposal.partition_epoch,
                proposal.members,
            ).records
        except KafkaError:
            continue  # It was made from an older state. The leader decides again from this one.
    return Decision(None, records)
