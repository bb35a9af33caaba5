"""A plausible request for any API, made from its declaration, and what a reply gives away."""

import msgspec
from klamm.protocol.errors import ErrorCode
from klamm.protocol.layout import Array, Blob, Composite, Fixed, Text, layout_of

# Values that get a request past the checks which come before that of the right.
_VALUES = {
    "acks": 1,
    "iterations": 4096,
    "max_bytes": 1000,
    "mechanism": 1,
    "operation": 3,
    "partition_max_bytes": 1000,
    "pattern_type_filter": 3,
    "permission_type": 3,
    "resource_type": 2,
    "resource_type_filter": 2,
    "timeout_ms": 1000,
}
_LEFT_ALONE = ("cluster_id", "cursor", "forgotten_topics_data", "states_filter", "types_filter")


def probe(api, version, name, topic_id):
    """Every list has one item, every text is `name`, and every id is `topic_id`."""

    def fill(shape):
        match shape:
            case Composite():
                fields = {each.name: each.shape for each in shape.fields}
                by_name = any(isinstance(fields.get(each), Text) for each in ("name", "topic"))
                values = {
                    field: _VALUES[field]
                    if field in _VALUES and isinstance(inner, Fixed)
                    else fill(inner)
                    for field, inner in fields.items()
                    if field not in _LEFT_ALONE and not (field == "topic_id" and by_name)
                }
                needed = {f.name: 0 for f in msgspec.structs.fields(shape.cls) if f.required}
                return shape.cls(**needed | {f: v for f, v in values.items() if v is not None})
            case Array():
                return [fill(shape.item) or 0]
            case Text():
                return name
            case Blob():
                return b"?"
            case Fixed(format="16s"):
                return topic_id
        return None

    return fill(layout_of(api.request, version))


def error_codes(value):
    """The errors anywhere in a reply."""
    if isinstance(value, ErrorCode):
        return {value} - {ErrorCode.NONE}
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    return set().union(*map(error_codes, value)) if isinstance(value, list | tuple) else set()
