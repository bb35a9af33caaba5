"""The built-in registry as a source of schemas, for what shows and writes records in a broker."""

from collections.abc import Sequence
from functools import partial

import msgspec
import trio

from ..api.services import Services
from ..coordinators.schemas.calls import Call, CallingUser, Options
from ..coordinators.schemas.errors import Code, RegistryError
from ..formats import SchemaError
from ..formats.catalog import Catalog, Registered
from ..formats.framing import PARTS
from ..host import Pool
from .records import Record

_NOT_FOUND = (Code.SUBJECT_NOT_FOUND, Code.VERSION_NOT_FOUND, Code.SCHEMA_NOT_FOUND)


def catalog_of(broker: Services, patience: float, user: CallingUser | None = None) -> Catalog:
    """For one look. It gives up on a registry that is silent for `patience` seconds.

    With a `user`, it has only what that user's ACLs allow.
    """
    return Catalog(_Source(broker, patience, user), partial(broker.host.workers.run, Pool.CPU))


async def attach_schemas(catalog: Catalog, records: Sequence[Record]) -> None:
    """So that `Record.json()` works on any thread, and after the cluster has stopped."""
    for record in records:
        await catalog.load(record.topic, [record])
        for part in PARTS:
            vars(record)[f"_{part}"] = catalog.find(record.topic, record, part)


class _Source:
    def __init__(self, broker: Services, patience: float, user: CallingUser | None) -> None:
        self._broker = broker
        self._patience = patience
        self._user = user
        self._is_silent = False

    async def by_id(self, id: int | str, subject: str) -> Registered | None:
        if isinstance(id, str):
            return await self._ask(Call("by_guid", guid=id, user=self._user))
        return await self._ask(Call("by_id", subject, id=id, user=self._user))

    async def version(
        self, subject: str, version: int | None = None, *, deleted: bool = False
    ) -> Registered | None:
        options = Options(deleted=deleted)
        return await self._ask(
            Call("version", subject, version or -1, options=options, user=self._user)
        )

    async def _ask(self, call: Call) -> Registered | None:
        if not self._broker.cluster.image.has_registry:  # Asking would take `_schemas` over.
            return None
        if not self._is_silent:
            with trio.move_on_after(self._patience):
                try:
                    answer = await self._broker.schemas().ask(call)
                except RegistryError as error:
                    if error.number in _NOT_FOUND:
                        return None
                    raise SchemaError(error.text) from None
                return msgspec.convert(answer, Registered, from_attributes=True)
        self._is_silent = True
        raise SchemaError("The registry does not answer.")
