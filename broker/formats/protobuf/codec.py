"""A Protobuf payload: the indexes that say which message of the file it is, and the message."""

import inspect
import json
import math
from contextlib import suppress
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.message import DecodeError, EncodeError, Message

from ..errors import DataError
from ..json_text import brief, dump_value
from ..limits import MAX_DECODED_FIELDS, MAX_NESTING
from .linking import Linker
from .tree import join, nested_messages

# Shows a zero or an empty string too. Version 5 of `protobuf` renamed it.
_WITH_DEFAULTS = "always_print_fields_with_no_presence"
if _WITH_DEFAULTS not in inspect.signature(json_format.MessageToDict).parameters:
    _WITH_DEFAULTS = "including_default_value_fields"


def encode(linker: Linker, value: Any, message_name: str | None) -> bytes:
    indexes = [0] if message_name is None else _indexes_of(linker.file, message_name)
    message = _empty_message(linker, indexes)
    value = json.loads(dump_value(_spelled_out(value)))
    if not isinstance(value, dict):
        raise DataError(f"{message.DESCRIPTOR.name}: {brief(value)} is not a JSON object")
    try:
        json_format.ParseDict(value, message, descriptor_pool=linker.pool)
        body: bytes = message.SerializeToString(deterministic=True)
    except (json_format.Error, EncodeError, TypeError, ValueError) as error:
        raise DataError(" ".join(str(error).split())) from None
    # The first message, which is the usual one, is written as an empty list.
    numbers = [0] if indexes == [0] else [len(indexes), *indexes]
    return b"".join(map(_zigzag, numbers)) + body


def decode(linker: Linker, payload: bytes) -> Any:
    count, position = _read_zigzag(payload, 0)
    if not 0 <= count <= MAX_NESTING:
        raise DataError("The payload does not start with Protobuf's message indexes")
    indexes = []
    for _ in range(count):
        index, position = _read_zigzag(payload, position)
        indexes.append(index)
    message = _empty_message(linker, indexes or [0])
    try:
        message.ParseFromString(payload[position:])
        _check_size(message, linker.pool)
        return json_format.MessageToDict(
            message,
            preserving_proto_field_name=True,
            descriptor_pool=linker.pool,
            **{_WITH_DEFAULTS: True},
        )
    except DataError:
        raise
    except (json_format.Error, DecodeError, TypeError, ValueError) as error:
        raise DataError(f"The payload is not a {message.DESCRIPTOR.full_name}: {error}") from None


def _check_size(root: Any, pool: Any) -> None:
    """Two bytes can be an empty message, whose JSON shows every field that it could have."""
    shown, waiting = 0, [root]
    while waiting:
        message = waiting.pop()
        shown += len(message.DESCRIPTOR.fields)
        if shown > MAX_DECODED_FIELDS:
            raise DataError(f"As JSON, the payload has over {MAX_DECODED_FIELDS:,} fields")
        for field, value in message.ListFields():
            if field.message_type is None:
                continue
            if not field.message_type.GetOptions().map_entry:
                waiting += [value] if isinstance(value, Message) else value
            elif field.message_type.fields_by_name["value"].message_type:
                waiting += value.values()
        if message.DESCRIPTOR.full_name == "google.protobuf.Any":
            with suppress(KeyError, AttributeError):  # json_format then says what is wrong
                packed = pool.FindMessageTypeByName(message.type_url.rpartition("/")[2])
                waiting.append(message_factory.GetMessageClass(packed).FromString(message.value))


def _spelled_out(value: Any) -> Any:
    """JSON has no number for NaN or infinity, so Protobuf takes their names."""
    if isinstance(value, dict):
        return {key: _spelled_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelled_out(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _indexes_of(file: Any, message_name: str) -> list[int]:
    indexes, parent = [], file
    for part in message_name.lstrip(".").removeprefix(f"{file.package}.").split("."):
        names = [message.name for message in nested_messages(parent)]
        if part not in names:
            raise DataError(f"The schema has no message {message_name}")
        indexes.append(names.index(part))
        parent = nested_messages(parent)[indexes[-1]]
    return indexes


def _empty_message(linker: Linker, indexes: list[int]) -> Any:
    name, parent = linker.file.package, linker.file
    for index in indexes:
        if not 0 <= index < len(nested_messages(parent)):
            raise DataError(f"The schema has no message at the indexes {indexes}")
        parent = nested_messages(parent)[index]
        name = join(name, parent.name)
    return message_factory.GetMessageClass(linker.pool.FindMessageTypeByName(name))()


def _zigzag(index: int) -> bytes:
    rest, written = index * 2, bytearray()
    while rest > 0x7F:
        written.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*written, rest])


def _read_zigzag(payload: bytes, start: int) -> tuple[int, int]:
    number = 0
    for count, byte in enumerate(payload[start : start + 5]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number >> 1 ^ -(number & 1), start + count + 1
    raise DataError("The payload does not start with Protobuf's message indexes")
