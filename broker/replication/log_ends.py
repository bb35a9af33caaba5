"""What replicas tell each other of their logs, so that one which has lost records finds out.

Kafka has no request for this: it passes only between our brokers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

import trio
from msgspec import Struct

from ...protocol.api import Api
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.types import Int32, Int64, Uuid
from ...storage.log.log import Log
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from ..metadata.formats import format_read_by
from .replica import Replica

PATIENCE_SECONDS = 1.0
_PARTITIONS_AT_ONCE = 2000


class AskedPartition(Struct, kw_only=True):
    topic_id: Uuid
    index: Int32


class EpochStart(Struct, kw_only=True):
    epoch: Int32
    offset: Int64


class LogEnd(Struct, kw_only=True):
    broker_epoch: Int64 = -1  # stays -1 if the replica is not there, or is offline
    leader_epoch: Int32 = -1  # the latest that the replica has heard of
    start_offset: Int64 = 0
    high_watermark: Int64 = 0
    end_offset: Int64 = 0
    unconfirmed: bool = False
    epochs: list[EpochStart] = []

    def epoch_ends(self) -> dict[int, int]:
        """Where each leader epoch ends, oldest first."""
        ends = [each.offset for each in self.epochs[1:]] + [self.end_offset]
        return {each.epoch: end for each, end in zip(self.epochs, ends, strict=False)}


class LogEndsRequest(Struct, kw_only=True):
    partitions: list[AskedPartition] = []


class LogEndsResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    logs: list[LogEnd] = []  # in the order asked


LOG_ENDS = Api(20_001, LogEndsRequest, LogEndsResponse, versions=range(1), flexible_from=0)


def log_end_of(replica: Replica | None, broker_epoch: int) -> LogEnd:
    if replica is None or not replica.usable:
        return LogEnd()
    log = replica.log
    return LogEnd(
        broker_epoch=broker_epoch,
        leader_epoch=replica.leader_epoch,
        start_offset=log.start_offset,
        high_watermark=log.high_watermark,
        end_offset=log.end_offset,
        unconfirmed=replica.unconfirmed,
        epochs=_epochs_of(log),
    )


def _epochs_of(log: Log) -> list[EpochStart]:
    return [EpochStart(epoch=e, offset=start) for e, start in log.epochs.before(log.end_offset)]


def shared_end(log: Log, theirs: LogEnd) -> int:
    """The offset at which the two logs part: the latest epoch in both ends there (KIP-279)."""
    ours = LogEnd(end_offset=log.end_offset, epochs=_epochs_of(log)).epoch_ends()
    shared = (min(end, ours[epoch]) for epoch, end in theirs.epoch_ends().items() if epoch in ours)
    return max(shared, default=0)


def most_complete(logs: Mapping[int, LogEnd]) -> int:
    """The broker whose log has the latest epoch, and goes furthest in it. The first wins a tie."""
    # A log that began afresh and has no records yet knows no epoch, so only its end counts.
    latest = max((log.epochs[-1].epoch for log in logs.values() if log.epochs), default=-1)

    def position(node: int) -> tuple[int, int]:
        log = logs[node]
        return log.epochs[-1].epoch if log.epochs else latest, log.end_offset

    return max(logs, key=position)


def can_answer(cluster: Cluster, node: int) -> bool:
    """The first release does not know the request."""
    return node in cluster.image.brokers and format_read_by(cluster.image, node) > 1


async def ask_for_log_ends(
    wanted: Mapping[Replica, Sequence[int]], cluster: Cluster, peers: Peers
) -> dict[Replica, dict[int, LogEnd]]:
    """Ask these brokers about each replica's partition. Those that do not answer are left out."""
    asked: dict[int, list[Replica]] = {}
    for replica, nodes in wanted.items():
        for node in nodes:
            if node != cluster.node_id and can_answer(cluster, node):
                asked.setdefault(node, []).append(replica)
    found: dict[Replica, dict[int, LogEnd]] = {replica: {} for replica in wanted}

    async def ask(node: int, replicas: list[Replica]) -> None:
        with suppress(OSError, KafkaError, trio.TooSlowError):
            for first in range(0, len(replicas), _PARTITIONS_AT_ONCE):
                some = replicas[first : first + _PARTITIONS_AT_ONCE]
                partitions = [AskedPartition(topic_id=r.topic_id, index=r.index) for r in some]
                request = LogEndsRequest(partitions=partitions)
                with trio.fail_after(PATIENCE_SECONDS):
                    response = await peers.request(node, LOG_ENDS, request, 0)
                for replica, log in zip(some, response.logs, strict=False):
                    if log.broker_epoch >= 0:
                        found[replica][node] = log

    async with trio.open_nursery() as nursery:
        for node, replicas in asked.items():
            nursery.start_soon(ask, node, replicas)
    return found
