"""The schema registry as any one broker offers it."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from ....protocol.errors import ErrorCode, KafkaError
from ...cluster.cluster import Cluster
from ...cluster.peers import Peers
from ...host import Host
from ...metadata.image import SCHEMAS_TOPIC
from ...replication.replicas import Replicas
from ..groups.coordinator import OFFSETS_TOPIC, GroupCoordinator
from ..leaders import UNREACHABLE, Leaders
from ..machine import Turn
from ..runtime import Runtime
from .calls import REGISTRY_CALL, Call, RegistryCallRequest, RegistryCallResponse
from .errors import Code, RegistryError
from .operations import OPERATIONS, Leader
from .rights import Allows, Rights
from .state import Schemas
from .validation import Validator

if TYPE_CHECKING:
    from ..groups.state import Groups

log = logging.getLogger(__name__)

_PARTITION = SCHEMAS_TOPIC, 0
_PATIENCE_SECONDS = 15.0
_FIRST_PAUSE_SECONDS, _LAST_PAUSE_SECONDS = 0.002, 0.25
_PASSING = UNREACHABLE | {ErrorCode.REQUEST_TIMED_OUT}
#: The one call that each broker answers for itself.
_OTHER_REGISTRIES = Call("other_registries")
# Confluent's registry and Karapace choose their writer in a group of this type.
_REGISTRY_PROTOCOL = "sr"
# MirrorMaker's workers share their tasks in a group SOURCE-mm2 of the cluster that they write to.
_MIRROR_PROTOCOL, _MIRROR_SUFFIX = "connect", "-mm2"


class SchemaService:
    def __init__(
        self,
        host: Host,
        cluster: Cluster,
        replicas: Replicas,
        peers: Peers,
        groups: GroupCoordinator,
        allows: Allows | None,
        take_over: Callable[[bytes | None], Awaitable[None]],
    ) -> None:
        """`take_over` gets the id of the topic that was found to be free, if there is one."""
        self._cluster = cluster
        self._groups = groups
        self._allows = allows
        self._take_over = take_over
        self._replicas = replicas
        self._leaders = Leaders(cluster, peers)
        self._leader = Leader(host.workers)
        self._new_runtime = partial(
            Runtime[Schemas], SCHEMAS_TOPIC, Schemas, host, cluster, replicas
        )
        self._runtime = self._new_runtime()
        self._has_stopped = False
        self.validator = Validator(
            host.workers, self.ask, lambda: cluster.image.has_registry, self._local_end
        )

    async def run(self) -> None:
        """The runtime reads and writes `_schemas` only while the topic is the registry's."""
        self._has_stopped = False
        try:
            while True:
                await self._cluster.wait_for(lambda image: image.has_registry)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._runtime.run)
                    await self._cluster.wait_for(lambda image: not image.has_registry)
                    nursery.cancel_scope.cancel()
                self._runtime = self._new_runtime()
        finally:
            self._has_stopped = True

    def _local_end(self) -> int:
        replica = self._replicas.get(*_PARTITION)
        return replica.log.end_offset if replica else -1

    async def ask(self, call: Call) -> Any:
        """The answer as the API gives it, from whichever broker leads. Raises RegistryError.

        The first call takes `_schemas` over, so code that only looks tests `image.has_registry`.
        """
        deadline, pause = trio.current_time() + _PATIENCE_SECONDS, _FIRST_PAUSE_SECONDS
        repeatable = OPERATIONS[call.operation].repeatable
        if not repeatable:
            await self.ask(Call("mode"))  # Waits out an election, since the call gets one try.
        while not self._has_stopped:
            try:
                if not self._cluster.image.has_registry:
                    await self._claim_topic()
                if self._leaders.of(_PARTITION) == self._cluster.node_id:
                    return await self._answer(call)
                with trio.move_on_at(deadline):
                    return await self._ask_leader(_PARTITION, call)
                raise KafkaError(ErrorCode.REQUEST_TIMED_OUT)
            except RegistryError:
                raise
            except KafkaError as error:
                if error.code not in _PASSING:
                    text = f"The registry cannot use {SCHEMAS_TOPIC}: {error}"
                    raise RegistryError(Code.STORE_ERROR, text) from error
                if not repeatable or trio.current_time() + pause >= deadline:
                    text = f"The leader of {SCHEMAS_TOPIC} did not answer: {error}."
                    raise RegistryError(
                        Code.TIMED_OUT, f"{text} A change may have been made or not."
                    ) from error
            await trio.sleep(pause)
            pause = min(2 * pause, _LAST_PAUSE_SECONDS)
        raise RegistryError(Code.STORE_ERROR, "The broker has stopped.")

    async def _ask_leader(self, partition: tuple[str, int], call: Call) -> Any:
        request = RegistryCallRequest(call=msgspec.msgpack.encode(call))
        response = await self._leaders.request(partition, REGISTRY_CALL, request, 0)
        if response.error_code:
            raise KafkaError(response.error_code)
        result = msgspec.json.decode(response.result)
        if response.refusal:
            raise RegistryError(Code(response.refusal), result)
        return result

    async def answer_peer(self, request: RegistryCallRequest) -> RegistryCallResponse:
        try:
            call = msgspec.msgpack.decode(request.call, type=Call)
        except msgspec.DecodeError as error:
            raise KafkaError(ErrorCode.INVALID_REQUEST) from error
        try:
            if call == _OTHER_REGISTRIES:
                result = await self._registries_here()
            elif call.operation in OPERATIONS:
                result = await self._answer(call)
            else:
                raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
        except RegistryError as error:
            return RegistryCallResponse(
                refusal=error.number, result=msgspec.json.encode(error.text)
            )
        return RegistryCallResponse(result=msgspec.json.encode(result))

    async def _answer(self, call: Call) -> Any:
        if not self._cluster.image.has_registry:  # This broker has yet to hear of it.
            raise KafkaError(ErrorCode.NOT_COORDINATOR)
        shard = await self._runtime.shard(0)
        return await self._leader.answer(shard, call, Rights(call.user, self._allows))

    # Taking the topic over

    async def _claim_topic(self) -> None:
        topic = self._cluster.image.topics.get(SCHEMAS_TOPIC)
        try:
            if topic and (others := await self._other_registries()):
                who = "MirrorMaker" if others[0].endswith(_MIRROR_SUFFIX) else "Another registry"
                raise KafkaError(
                    ErrorCode.POLICY_VIOLATION,
                    f"{who} is running, in the group {others[0]!r}. Stop it first.",
                )
            await self._take_over(topic.id if topic else None)
        except KafkaError as error:
            if error.code in _PASSING:
                raise
            text = f"The registry cannot take over {SCHEMAS_TOPIC}. {error.message or error}"
            log.warning("%s", text)
            raise RegistryError(Code.STORE_ERROR, text) from error

    async def _other_registries(self) -> list[str]:
        """The groups of running registries and mirrors. Raises unless all coordinators answer."""
        offsets = self._cluster.image.topics.get(OFFSETS_TOPIC)
        by_leader = {it.leader: at for at, it in enumerate(offsets.partitions)} if offsets else {}
        found: list[str] = []
        for leader, index in by_leader.items():
            if leader == self._cluster.node_id:
                found += await self._registries_here()
            else:
                found += await self._ask_leader((OFFSETS_TOPIC, index), _OTHER_REGISTRIES)
        return found

    async def _registries_here(self) -> list[str]:
        return [name for each in await self._groups.ask_all(_registry_groups) for name in each]


def _registry_groups(groups: "Groups", turn: Turn) -> list[str]:
    return [
        group.id
        for group in groups.groups.values()
        if group.state != "Empty"
        if group.protocol_type == _REGISTRY_PROTOCOL
        or (group.protocol_type == _MIRROR_PROTOCOL and group.id.endswith(_MIRROR_SUFFIX))
    ]
