"""Records as lines of JSON. What `consume --json` prints, `produce --json` takes unchanged."""

from typing import Annotated, Any

import msgspec

from ...protocol.records import Record
from .output import to_json


class _Binary(msgspec.Struct, forbid_unknown_fields=True):
    """Bytes that are not UTF-8."""

    base64: bytes


_Data = str | _Binary | None


class _Line(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    topic: str = ""
    partition: int = 0
    offset: int = 0
    timestamp: Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)] = -1
    key: _Data = None
    value: _Data
    headers: list[tuple[str, _Data]] = []
    # For reading only, as the place is. The bytes above are what `produce` writes.
    decoded_key: Any = msgspec.UNSET
    decoded_value: Any = msgspec.UNSET


_DECODER = msgspec.json.Decoder(_Line)


def encode_record(topic: str, partition: int, record: Record, **decoded: Any) -> bytes:
    return to_json(
        _Line(
            topic=topic,
            partition=partition,
            offset=record.offset,
            timestamp=record.timestamp,
            key=_as_data(record.key),
            value=_as_data(record.value),
            headers=[(name, _as_data(value)) for name, value in record.headers],
            **decoded,
        )
    )


def decode_record(text: bytes) -> Record:
    """Raises ValueError."""
    line = _DECODER.decode(text)
    headers = [(name, _as_bytes(value)) for name, value in line.headers]
    return Record(_as_bytes(line.key), _as_bytes(line.value), headers, line.timestamp)


def _as_data(raw: bytes | None) -> _Data:
    try:
        return None if raw is None else raw.decode()
    except UnicodeDecodeError:
        return _Binary(raw or b"")


def _as_bytes(data: _Data) -> bytes | None:
    if isinstance(data, _Binary):
        return data.base64
    return None if data is None else data.encode()
