"""For topics that ask for it: whether records carry the id of a schema of the topic's subject."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple
from uuid import UUID

import trio

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.records import Record, iter_records, read_header
from ....protocol.validation import InvalidRecords
from ...config import TopicSettings
from ...host.workers import Pool, Workers
from .calls import Call
from .errors import RegistryError

# A deletion that another broker has made takes effect here within this time.
_TRUST_SECONDS = 1.0
_MOST_KEPT = 10_000
_MOST_IN_A_BATCH = 1000
_MOST_RECORDS_ON_THE_LOOP = 1000
_ID_BYTES, _GUID_BYTES = 5, 17


class Claim(NamedTuple):
    """What a record says of its key or its value."""

    subject: str
    #: A zero byte and an id, or a one and a GUID.
    prefix: bytes


#: With the index of the first record that makes each.
Claims = dict[Claim, int]


def _claims_in(batch: memoryview, topic: str, config: TopicSettings) -> Claims:
    """Of a valid batch. Raises InvalidRecords. A null key or value needs no schema."""
    wanted = config.confluent_key_schema_validation, config.confluent_value_schema_validation
    parts = [part for part, is_on in zip(("key", "value"), wanted, strict=True) if is_on]
    first: dict[tuple[str, bytes], int] = {}
    for index, record in enumerate(iter_records(batch)):
        for part in parts:
            data = record.key if part == "key" else record.value
            if data is not None:
                first.setdefault((part, _prefix(record, part, data)), index)
        if len(first) > _MOST_IN_A_BATCH:
            raise _invalid(index, f"A batch may name up to {_MOST_IN_A_BATCH} schemas.")
    for (part, prefix), index in first.items():
        if (prefix[:1], len(prefix)) not in ((b"\0", _ID_BYTES), (b"\1", _GUID_BYTES)):
            raise _invalid(index, f"The record's {part} has no schema id.")
    return {Claim(f"{topic}-{part}", prefix): index for (part, prefix), index in first.items()}


def _prefix(record: Record, part: str, data: bytes) -> bytes:
    for name, value in record.headers:  # As deserializers do, the last header has the last word.
        if value and name == f"__{part}_schema_id":
            data = value
    return data[: _GUID_BYTES if data[:1] == b"\1" else _ID_BYTES]


def _invalid(index: int, reason: str) -> InvalidRecords:
    return InvalidRecords(ErrorCode.INVALID_RECORD, reason, [(index, reason)])


class Validator:
    def __init__(
        self,
        workers: Workers,
        ask: Callable[[Call], Awaitable[object]],
        has_registry: Callable[[], bool],
        local_end: Callable[[], int],
    ) -> None:
        """`local_end` is where this broker's copy of `_schemas` ends, if it has one."""
        self._workers = workers
        self._ask = ask
        self._has_registry = has_registry
        self._local_end = local_end
        # Until when each is trusted, and at which end of the local copy.
        self._confirmed: dict[Claim, tuple[float, int]] = {}

    def knows(self, batch: memoryview, topic: str, config: TopicSettings) -> bool:
        """Whether `confirm` would pass a valid batch without asking. Raises INVALID_RECORD."""
        is_light = read_header(batch).count <= _MOST_RECORDS_ON_THE_LOOP
        return is_light and not self._unconfirmed(_claims_in(batch, topic, config))

    def _unconfirmed(self, claims: Claims) -> Claims:
        now, end, doubted = trio.current_time(), self._local_end(), {}
        for claim, index in claims.items():
            until, at = self._confirmed.get(claim, (0.0, None))
            if at != end or now >= until:
                doubted[claim] = index
        return doubted

    async def confirm(self, batch: memoryview, topic: str, config: TopicSettings) -> None:
        """Raises INVALID_RECORD, or an error that producers retry if the registry is away."""
        claims = await self._workers.run(Pool.CPU, partial(_claims_in, batch, topic, config))
        for claim, index in self._unconfirmed(claims).items():
            if not self._has_registry():  # To ask would take the topic from another registry.
                raise _invalid(index, "The built-in schema registry has no schemas.")
            subject, prefix = claim
            if len(prefix) == _ID_BYTES:
                call = Call("is_registered", subject, id=int.from_bytes(prefix[1:]))
            else:
                call = Call("is_registered", subject, guid=str(UUID(bytes=prefix[1:])))
            stamp = trio.current_time() + _TRUST_SECONDS, self._local_end()
            try:
                is_registered = await self._ask(call)
            except RegistryError as error:
                raise KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, error.text) from error
            if not is_registered:
                name = call.guid or call.id
                raise _invalid(index, f"The schema {name} is not registered under {subject}.")
            if len(self._confirmed) >= _MOST_KEPT:
                self._confirmed.clear()
            self._confirmed[claim] = stamp
