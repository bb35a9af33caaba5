"""Spoils one field of a valid request."""

import random
from collections.abc import Iterator

from klamm.protocol import layout
from klamm.protocol.messages import add_partitions_to_txn, alter_configs, incremental_alter_configs
from klamm.protocol.types import NO_UUID

from ..identities import MADE_UP_PRODUCERS
from ..messages import fields_of

#: A wrong value here would start a race with a timer, or make the caller a follower. A wrong
#: isolation level makes Kafka throw or not, by whether it gets as far as a log.
_NEVER = {
    *("timeout_ms", "max_wait_ms", "rebalance_timeout_ms", "retention_time_ms", "commit_timestamp"),
    *("replica_id", "replica_state", "replica_directory_id", "high_watermark", "records"),
    "isolation_level",
}
#: Kafka never answers a request that has one of these twice, or of the last, none.
_LEFT_AS_LISTED = (
    alter_configs.AlterConfigsResource,
    incremental_alter_configs.AlterConfigsResource,
    add_partitions_to_txn.AddPartitionsToTxnTransaction,
)
_WRONG_NUMBERS = {
    "session_timeout_ms": (-1, 0, 2**31 - 1),
    "transaction_timeout_ms": (-1, 0, 2**31 - 1),
    "max_bytes": (0, 1, 200),
    "max_records": (-1, 0, 1, 2, 7),
    "session_id": (0, 12345),
    "producer_id": (-1, MADE_UP_PRODUCERS),
    "v3_and_below_producer_id": (-1, MADE_UP_PRODUCERS),
    "producer_id_filters": (-1, MADE_UP_PRODUCERS),
    "duration_filter": (-2, 2**40),
}


def spoil(shape: layout.Composite, request: dict, rng: random.Random, scope: str, keep) -> None:
    """Changes `request` in place, but none of the fields in `keep`, nor what is inside them."""
    if places := list(_places(shape, request, _NEVER | set(keep))):
        holder, key, name, inner = rng.choice(places)
        holder[key] = rng.choice(_wrong_values(name, inner, holder[key], rng, scope))


def _places(shape: layout.Composite, struct: dict, keep: set[str]) -> Iterator[tuple]:
    for field in fields_of(shape):
        if field.name in keep:
            continue
        value, inner = struct[field.name], field.shape
        if isinstance(inner, layout.Composite):
            yield from _places(inner, value, keep) if value else ()
            continue
        yield struct, field.name, field.name, inner
        for index, item in enumerate(value if isinstance(value, list) else ()):
            if isinstance(inner.item, layout.Composite):
                yield from _places(inner.item, item, keep)
            else:
                yield value, index, field.name, inner.item


def _wrong_values(name: str, shape: layout.Shape, value, rng: random.Random, scope: str):
    null = [None] if getattr(shape, "nullable", False) else []
    match shape:
        case layout.Text():
            return [*null, "", f"{scope}-unknown", f"{scope} not/valid"]
        case layout.Blob():
            return [*null, b"", b"\xff\xffnonsense"]
        case layout.Array():
            if getattr(shape.item, "cls", None) in _LEFT_AS_LISTED:
                return [value]
            return [*null, [], [*value, *value[:1]] if value else []]
        case layout.Fixed("?"):
            return [not value]
        case layout.Fixed("16s"):
            return [NO_UUID, rng.randbytes(16)]
        case layout.Fixed("d"):
            return [-1.0, 0.0, 0.5, 1e30]
    near = [value - 1, value + 1] if abs(value) < 100 else []
    return _WRONG_NUMBERS.get(name, [-2, -1, 0, 7, *near])
