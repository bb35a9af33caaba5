"""Avro's logical types, as the strings that people read: dates, times, decimals and UUIDs."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal, Inexact
from typing import Any
from uuid import UUID

from .types import Type

_EPOCH = datetime(1970, 1, 1)
_MILLISECOND, _MICROSECOND = timedelta(milliseconds=1), timedelta(microseconds=1)
_MAX_DIGITS = 1000

# By the underlying type and the logical one: what the number counts, and in what unit.
_TIMES = {
    ("int", "date"): ("date", timedelta(days=1)),
    ("int", "time-millis"): ("time", _MILLISECOND),
    ("long", "time-micros"): ("time", _MICROSECOND),
    ("long", "timestamp-millis"): ("utc", _MILLISECOND),
    ("long", "timestamp-micros"): ("utc", _MICROSECOND),
    ("long", "local-timestamp-millis"): ("local", _MILLISECOND),
    ("long", "local-timestamp-micros"): ("local", _MICROSECOND),
}


def shown(type: Type, raw: Any) -> Any:
    """The readable form of an underlying value, or that value if it has none."""
    logical = str(type.properties.get("logicalType"))
    if (type.kind, logical) in _TIMES:
        return _shown_time(raw, *_TIMES[type.kind, logical])
    if _is_decimal(type) and len(raw) <= _MAX_DIGITS:
        unscaled = int.from_bytes(raw, signed=True)
        return f"{Decimal(f'{unscaled}e-{_scale(type)}'):f}"
    if logical == "uuid" and type.size == 16:
        return str(UUID(bytes=raw))
    return raw


def underlying(type: Type, value: Any) -> Any:
    """The reverse of `shown`, which takes Python's own objects too. Raises ValueError."""
    logical = str(type.properties.get("logicalType"))
    if (type.kind, logical) in _TIMES and isinstance(value, str | date | time):
        text = value if isinstance(value, str) else value.isoformat()
        return _time_number(text, *_TIMES[type.kind, logical])
    if _is_decimal(type) and isinstance(value, str | int | float | Decimal):
        return _decimal_bytes(type, str(value))
    if logical == "uuid" and isinstance(value, str | UUID):
        uuid = UUID(str(value))
        return uuid.bytes if type.size == 16 else str(value)
    return value


def _shown_time(number: int, counts: str, unit: timedelta) -> str | int:
    try:
        moment = _EPOCH + number * unit
    except OverflowError:
        return number
    digits = "milliseconds" if unit == _MILLISECOND else "microseconds"
    if counts == "date":
        return moment.date().isoformat()
    if counts == "time":
        return moment.time().isoformat(digits) if moment.date() == _EPOCH.date() else number
    return moment.isoformat("T", digits) + ("Z" if counts == "utc" else "")


def _time_number(text: str, counts: str, unit: timedelta) -> int:
    if counts == "time":
        moment = datetime.combine(_EPOCH, time.fromisoformat(text))
    elif counts == "date":
        moment = datetime.combine(date.fromisoformat(text), time())
    else:
        moment = datetime.fromisoformat(text)
    if counts == "utc":
        if moment.tzinfo is None:
            raise ValueError("it needs a time zone, such as Z")
        return (moment - _EPOCH.replace(tzinfo=UTC)) // unit
    if moment.tzinfo is not None:
        raise ValueError("it must have no time zone")
    return (moment - _EPOCH) // unit


def _scale(type: Type) -> Any:
    return type.properties.get("scale", 0)


def _is_decimal(type: Type) -> bool:
    """Avro says to ignore a logical type that is declared wrongly."""
    precision, scale = type.properties.get("precision"), _scale(type)
    return (
        type.properties.get("logicalType") == "decimal"
        and type.kind in ("bytes", "fixed")
        and precision.__class__ is scale.__class__ is int
        and 0 <= scale <= precision <= _MAX_DIGITS
        and precision != 0
    )


def _decimal_bytes(type: Type, text: str) -> bytes:
    precision, scale = type.properties["precision"], _scale(type)
    context = Context(prec=precision)
    context.traps[Inexact] = True
    try:
        unscaled = int(Decimal(text).scaleb(scale, context).quantize(1, context=context))
        size = type.size or max(unscaled, ~unscaled).bit_length() // 8 + 1
        return unscaled.to_bytes(size, signed=True)
    except ArithmeticError:
        raise ValueError(f"it may have {precision} digits, {scale} after the point") from None
