"""Every operation of the registry, the right that it needs, and how the leader runs it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import trio
from msgspec.structs import replace
from outcome import Outcome

from ....protocol.acl import Operation as Right
from ....protocol.errors import ErrorCode, KafkaError
from ...host import Pool
from ...host.workers import Workers
from ..machine import Turn
from ..shard import Shard
from . import configuring, deleting, reading, registering
from .calls import Call
from .checks import Checker, schema_faults
from .errors import Code, RegistryError
from .records import Version
from .rights import Rights
from .state import Schemas
from .subjects import check_subject, context_of, is_kept

T = TypeVar("T")

Command = Callable[[Schemas, Turn, Call, Rights], T]
Steps = Callable[["Leader", Shard[Schemas], Call, Rights], Awaitable[Any]]

# The other threads of the pool stay free for producers' batches.
_CHECKS_AT_ONCE = 2


class Leader:
    """Answers calls on the broker that leads `_schemas`."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._checking = trio.Semaphore(_CHECKS_AT_ONCE)
        # Registrations under one subject take turns, or each would force the others to be checked
        # again.
        self._turns: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()

    async def answer(self, shard: Shard[Schemas], call: Call, rights: Rights) -> Any:
        """Returns or refuses once all that the answer rests on is committed."""
        operation = OPERATIONS[call.operation]
        # A kept schema has the rights of its old subjects, which `show` checks.
        if operation.right and not (call.operation == "version" and is_kept(call.subject)):
            rights.check(operation.right, call.subject)
        if operation.follows_alias:
            call = replace(call, subject=shard.state.unaliased(call.subject))
        try:
            result = await operation.steps(self, shard, call, rights)
        except RegistryError:
            await shard.committed()
            raise
        await shard.committed()
        return result

    async def _in_thread(self, shard: Shard[Schemas], work: Callable[..., T], *args: Any) -> T:
        """A stopped broker's threads report nothing more, so the wait ends with the term."""
        sender, receiver = trio.open_memory_channel[Outcome[T]](1)
        results: list[Outcome[T]] = []

        async def run() -> None:
            async with self._checking:
                self._workers.submit(Pool.CPU, partial(work, *args), sender.send_nowait)
                results.append(await receiver.receive())

        await shard.until_closed(run)
        if not results:
            raise KafkaError(ErrorCode.NOT_COORDINATOR)
        return results[0].unwrap()

    async def show(
        self, shard: Shard[Schemas], version: Version, call: Call, rights: Rights
    ) -> Any:
        if version.kept_from and not rights.sees_version(version):
            rights.check(Right.DESCRIBE, version.subject)
        shown = reading.shown(version, call)
        if call.options.fetch_max_id:
            shown["maxId"] = shard.state.highest_ids[context_of(version.subject)]
        if format := call.options.format.strip():
            reached = shard.state.reached_from([version])
            with schema_faults():
                shown["schema"] = await self._in_thread(
                    shard, lambda: Checker(reached).parse(version).formatted(format)
                )
        return shown

    async def register(self, shard: Shard[Schemas], call: Call, rights: Rights) -> Any:
        check_subject(call.subject)
        asked, stored = registering.submitted(call), None
        async with self._turns.setdefault(call.subject, trio.Lock()):
            while stored is None:
                basis = shard.execute(registering.basis_of, asked, rights, False)
                verdict = await self._in_thread(shard, registering.judge, basis, call)
                stored = shard.execute(registering.store, asked, rights, basis, verdict)
        return await self.show(shard, stored, call, rights)

    async def look_up(self, shard: Shard[Schemas], call: Call, rights: Rights) -> Any:
        state, asked = shard.state, registering.submitted(call)
        for subject in filter(state.subjects.__contains__, state.namesakes(call.subject)):
            try:
                there = replace(asked, subject=subject)
                basis = shard.execute(registering.basis_of, there, rights, True)
                if found := await self._in_thread(shard, registering.look_up, basis, call):
                    return await self.show(shard, found, call, rights)
            except RegistryError:
                if subject == call.subject:  # In another context its references may mean nothing.
                    raise
        raise state.missing(call.subject, call.options.deleted)

    async def test(self, shard: Shard[Schemas], call: Call, rights: Rights) -> Any:
        try:
            basis = shard.execute(registering.basis_of, registering.submitted(call), rights, False)
            messages = await self._in_thread(shard, registering.test, basis, call)
        except RegistryError as error:
            if not (call.options.verbose and error.number is Code.INVALID_SCHEMA):
                raise
            messages = [error.text]
        verdict = {"is_compatible": not messages}
        return verdict | {"messages": messages} if call.options.verbose else verdict


def _at_once(command: Command[object]) -> Steps:
    async def steps(leader: Leader, shard: Shard[Schemas], call: Call, rights: Rights) -> Any:
        return shard.execute(command, call, rights)

    return steps


def _showing(find: Command[Version]) -> Steps:
    def steps(leader: Leader, shard: Shard[Schemas], call: Call, rights: Rights) -> Awaitable[Any]:
        return leader.show(shard, shard.execute(find, call, rights), call, rights)

    return steps


class RegistryOperation(NamedTuple):
    steps: Steps
    #: On the call's subject. With None, the steps check each thing that they show.
    right: Right | None
    follows_alias: bool = True
    #: Whether a second try is harmless, when the fate of the first is unknown.
    repeatable: bool = True


_SEE, _DELETE, _CONFIGURE = Right.DESCRIBE, Right.DELETE, Right.ALTER_CONFIGS

OPERATIONS = {
    "subjects": RegistryOperation(_at_once(reading.subjects), None),
    "schemas": RegistryOperation(_at_once(reading.schemas), None),
    "contexts": RegistryOperation(_at_once(reading.contexts), _SEE),
    "versions": RegistryOperation(_at_once(reading.versions), _SEE),
    "version": RegistryOperation(_showing(reading.version), _SEE),
    "latest_with_metadata": RegistryOperation(_showing(reading.latest_with_metadata), _SEE),
    "referenced_by": RegistryOperation(_at_once(reading.referenced_by), _SEE),
    "by_id": RegistryOperation(_showing(reading.by_id), None),
    "by_guid": RegistryOperation(_showing(reading.by_guid), None),
    "versions_of_id": RegistryOperation(_at_once(reading.versions_of_id), None),
    "subjects_of_id": RegistryOperation(_at_once(reading.subjects_of_id), None),
    "ids_of_guid": RegistryOperation(_at_once(reading.ids_of_guid), None),
    "is_registered": RegistryOperation(_at_once(reading.is_registered), _SEE),
    "look_up": RegistryOperation(Leader.look_up, _SEE),
    "test": RegistryOperation(Leader.test, _SEE),
    "register": RegistryOperation(Leader.register, Right.WRITE),
    "delete_version": RegistryOperation(
        _at_once(deleting.delete_version), _DELETE, repeatable=False
    ),
    "delete_subject": RegistryOperation(
        _at_once(deleting.delete_subject), _DELETE, repeatable=False
    ),
    "delete_context": RegistryOperation(_at_once(deleting.delete_context), _DELETE),
    "reset": RegistryOperation(_at_once(deleting.reset), _DELETE),
    "config": RegistryOperation(_at_once(configuring.config), _SEE, False),
    "set_config": RegistryOperation(_at_once(configuring.set_config), _CONFIGURE, False),
    "delete_config": RegistryOperation(
        _at_once(configuring.delete_config), _CONFIGURE, False, False
    ),
    "mode": RegistryOperation(_at_once(configuring.mode), _SEE, False),
    "set_mode": RegistryOperation(_at_once(configuring.set_mode), _CONFIGURE, False),
    "delete_mode": RegistryOperation(_at_once(configuring.delete_mode), _CONFIGURE, False, False),
}
