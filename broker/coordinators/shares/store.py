"""Reaches the share coordinator of each partition, on this broker or on another."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import trio

from ....protocol.errors import ErrorCode, KafkaError
from ...cluster.cluster import Cluster
from ...config import Settings
from ..groups.partitions import IdPartition
from ..leaders import UNREACHABLE, Leaders
from .coordinator import STATE_TOPIC, Data, Result, ShareCoordinator, StateCall, unnested

_RETRY_S = 0.05
_UNAVAILABLE = KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, "No share coordinator answered.")

#: Creates the internal topic of that name.
TopicMaker = Callable[[str], Awaitable[object]]


class StateStore:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        leaders: Leaders,
        coordinator: ShareCoordinator,
        create_topic: TopicMaker,
    ) -> None:
        self._settings = settings
        self._create_topic = create_topic
        self._cluster = cluster
        self._leaders = leaders
        self._coordinator = coordinator

    async def ask(
        self, call: StateCall[Data, Result], group_id: str, items: Mapping[IdPartition, Data]
    ) -> dict[IdPartition, Result]:
        """Follows coordinators that move. COORDINATOR_NOT_AVAILABLE leaves the outcome unknown."""
        results: dict[IdPartition, Result] = {}
        deadline = trio.current_time() + self._settings.share_coordinator_write_timeout_ms / 1000
        unanswered = items
        while unanswered and trio.current_time() < deadline:
            await self._ask_once(call, group_id, unanswered, results, deadline)
            if len(results) == len(items):
                return results
            unanswered = {key: data for key, data in items.items() if key not in results}
            await trio.sleep(_RETRY_S)
        return {key: results.get(key) or call.refusal(key, _UNAVAILABLE) for key in items}

    async def _ask_once(
        self,
        call: StateCall[Any, Any],
        group_id: str,
        items: Mapping[IdPartition, Any],
        results: dict[IdPartition, Any],
        deadline: float,
    ) -> None:
        async def ask_node(node: int | None, index: int, share: Mapping[IdPartition, Any]) -> None:
            answers: dict[IdPartition, Any] = {}
            if node == self._cluster.node_id:  # It bounds its own waits.
                answers = await self._coordinator.answer(call, group_id, share)
            else:
                with trio.move_on_at(deadline), suppress(KafkaError):
                    request = call.request(group_id, share)
                    response = await self._leaders.request((STATE_TOPIC, index), call.api, request)
                    answers = unnested(response.results)
            results.update(
                {key: each for key, each in answers.items() if each.error_code not in UNREACHABLE}
            )

        if STATE_TOPIC not in self._cluster.image.topics:
            with trio.move_on_at(deadline), suppress(KafkaError):
                await self._create_topic(STATE_TOPIC)
        by_node: dict[int | None, tuple[int, dict[IdPartition, Any]]] = {}
        for partition, data in items.items():
            index = self._coordinator.index_of(group_id, partition)
            node = self._leaders.of((STATE_TOPIC, index))
            by_node.setdefault(node, (index, {}))[1][partition] = data
        if len(by_node) == 1:  # The usual case, which needs no extra task.
            await ask_node(node, *by_node[node])
            return
        async with trio.open_nursery() as nursery:
            for node, (index, share) in by_node.items():
                nursery.start_soon(ask_node, node, index, share)
