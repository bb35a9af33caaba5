"""For topics that ask for it: whether records carry the id of a schema of the topic's subject."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import trio

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.records import iter_records, read_header
from ....protocol.validation import InvalidRecords
from ...config import TopicSettings
from ...formats.framing import PARTS, unframe
from ...host.workers import Pool, Workers
from .calls import Call
from .errors import RegistryError

# A deletion that another broker has made takes effect here within this time.
_TRUST_SECONDS = 1.0
_MOST_KEPT = 10_000
_MOST_IN_A_BATCH = 1000
_MOST_RECORDS_ON_THE_LOOP = 1000


class Claim(NamedTuple):
    """What a record says of its key or its value."""

    subject: str
    #: An id or a GUID.
    schema: int | str


#: With the index of the first record that makes each.
Claims = dict[Claim, int]


def _claims_in(batch: memoryview, topic: str, config: TopicSettings) -> Claims:
    """Of a valid batch. Raises InvalidRecords. A null key or value needs no schema."""
    wanted = config.confluent_key_schema_validation, config.confluent_value_schema_validation
    parts = [part for part, is_on in zip(PARTS, wanted, strict=True) if is_on]
    claims: Claims = {}
    for index, record in enumerate(iter_records(batch)):
        for part in parts:
            data = record.key if part == "key" else record.value
            if data is None:
                continue
            if (framed := unframe(data, record.headers, part)) is None:
                raise _invalid(index, f"The record's {part} has no schema id.")
            claims.setdefault(Claim(f"{topic}-{part}", framed.schema), index)
        if len(claims) > _MOST_IN_A_BATCH:
            raise _invalid(index, f"A batch may name up to {_MOST_IN_A_BATCH} schemas.")
    return claims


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
            # Asking would make this broker take `_schemas` over from another registry.
            if not self._has_registry():
                raise _invalid(index, "The built-in schema registry has no schemas.")
            subject, name = claim
            if isinstance(name, int):
                call = Call("is_registered", subject, id=name)
            else:
                call = Call("is_registered", subject, guid=name)
            stamp = trio.current_time() + _TRUST_SECONDS, self._local_end()
            try:
                is_registered = await self._ask(call)
            except RegistryError as error:
                raise KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, error.text) from error
            if not is_registered:
                raise _invalid(index, f"The schema {name} is not registered under {subject}.")
            if len(self._confirmed) >= _MOST_KEPT:
                self._confirmed.clear()
            self._confirmed[claim] = stamp
