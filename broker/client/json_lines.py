"""Records as lines of JSON. What `consume --json` prints, `produce --json` takes unchanged."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, UnsetType

from ...protocol.records import Record


class _Binary(msgspec.Struct, forbid_unknown_fields=True):
    """Bytes that are not UTF-8."""

    base64: bytes


_Data = str | _Binary | None


class _Place(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    topic: str | UnsetType = UNSET
    partition: int | UnsetType = UNSET
    offset: int | UnsetType = UNSET
    timestamp: Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)] = -1


class _Line(_Place, kw_only=True):
    key: _Data
    value: _Data
    headers: list[tuple[str, _Data]]
    decoded_key: Any = UNSET
    decoded_value: Any = UNSET
    #: "aborted" or "unknown", in a download from the console.
    transaction: str | UnsetType = UNSET


class _GivenLine(_Place, kw_only=True):
    """As `_Line`, or as people write it: with any JSON as a key or value, and headers by name."""

    key: msgspec.Raw = msgspec.Raw(b"null")
    value: msgspec.Raw
    headers: list[tuple[str, msgspec.Raw]] | dict[str, msgspec.Raw] | None = None
    # Ignored, as the place is. The bytes above are what `produce` writes.
    decoded_key: Any = None
    decoded_value: Any = None
    transaction: Any = None


_LINE_DECODER = msgspec.json.Decoder(_GivenLine)
_FIELDS_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
_DATA_DECODER = msgspec.json.Decoder(_Data)


def encode_record(topic: str | None, partition: int, record: Record, **decoded: Any) -> bytes:
    """Without a topic, the offset is left out too."""
    return to_json(
        _Line(
            topic=UNSET if topic is None else topic,
            partition=partition,
            offset=UNSET if topic is None else record.offset,
            timestamp=record.timestamp,
            key=as_data(record.key),
            value=as_data(record.value),
            headers=[(name, as_data(value)) for name, value in record.headers],
            **decoded,
        )
    )


def decode_record(text: bytes) -> Record:
    """Raises ValueError."""
    return decode_placed(text)[1]


def decode_placed(text: bytes) -> tuple[int | None, Record]:
    """With the partition, if the line names one."""
    try:
        line = _LINE_DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f'{error}. Each line is one object, as {{"key": ..., "value": ...}}'
        ) from None
    given = line.headers.items() if isinstance(line.headers, dict) else line.headers or ()
    headers = [(name, _as_bytes(value)) for name, value in given]
    record = Record(_as_bytes(line.key), _as_bytes(line.value), headers, line.timestamp)
    return None if line.partition is UNSET else line.partition, record


def to_json(value: object) -> bytes:
    encoded = msgspec.json.encode(value)
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    import json  # Unlike msgspec, it escapes the control characters above ASCII too.

    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def as_data(raw: bytes | None) -> _Data:
    try:
        return None if raw is None else raw.decode()
    except UnicodeDecodeError:
        return _Binary(raw or b"")


def _as_bytes(raw: msgspec.Raw) -> bytes | None:
    """A string stands for its text. Other JSON is stored as it was written."""
    text = bytes(raw)
    is_binary = text.startswith(b"{") and _FIELDS_DECODER.decode(text).keys() == {"base64"}
    if not (is_binary or text.startswith((b'"', b"null"))):
        return text
    data: _Data = _DATA_DECODER.decode(text)
    if isinstance(data, _Binary):
        return data.base64
    return None if data is None else data.encode()
