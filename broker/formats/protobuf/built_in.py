"""The imports that clients never upload, because Confluent's registry has them built in."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from .linking import Linker
from .parser import parse_source
from .tree import File, fields

# These come with the `protobuf` package.
_WELL_KNOWN = {
    f"google/protobuf/{name}.proto": f"google.protobuf.{name}_pb2"
    for name in (
        *("any", "api", "descriptor", "duration", "empty", "field_mask"),
        *("source_context", "struct", "timestamp", "type", "wrappers"),
    )
}


def _message(name: str, *fields: str) -> str:
    """Each argument is a type, a colon and the names of fields. They are numbered from 1."""
    typed = [each.split(":") for each in fields]
    declared = [f"{type} {name}" for type, names in typed for name in names.split()]
    body = "".join(f"{field} = {number};" for number, field in enumerate(declared, 1))
    return f"message {name} {{{body}}}"


def _enum(name: str, values: str) -> str:
    body = "".join(f"{value} = {number};" for number, value in enumerate(values.split()))
    return f"enum {name} {{{body}}}"


def _import(name: str) -> str:
    return f'import "google/protobuf/{name}.proto";'


def _meta_option(kind: str, name: str) -> str:
    return f"extend google.protobuf.{kind}Options {{ Meta {name}_meta = 1088; }}"


# The package that publishes Google's common types limits the version of `protobuf`, so their
# fields are listed here.
_DECLARED = {
    "confluent/meta": _import("descriptor")
    + _message(
        "Meta",
        "string:doc",
        "map<string, string>:params",
        "repeated string:tags",
        "repeated Rule:rules",
    )
    + _message("Rule", "string:name doc expr sql")
    + "".join(_meta_option(kind, kind.lower()) for kind in ("File", "Message", "Field", "Enum"))
    + _meta_option("EnumValue", "enum_value"),
    "confluent/type/decimal": _message("Decimal", "bytes:value", "uint32:precision", "int32:scale"),
    "confluent/type/variant": _message("Variant", "bytes:metadata value"),
    "google/type/calendar_period": _enum(
        "CalendarPeriod", "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR"
    ),
    "google/type/color": _import("wrappers")
    + _message("Color", "float:red green blue", "google.protobuf.FloatValue:alpha"),
    "google/type/date": _message("Date", "int32:year month day"),
    "google/type/datetime": _import("duration")
    + _message("DateTime", "int32:year month day hours minutes seconds nanos").removesuffix("}")
    + "oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }}"
    + _message("TimeZone", "string:id version"),
    "google/type/dayofweek": _enum(
        "DayOfWeek",
        "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
    ),
    "google/type/decimal": _message("Decimal", "string:value"),
    "google/type/expr": _message("Expr", "string:expression title description location"),
    "google/type/fraction": _message("Fraction", "int64:numerator denominator"),
    "google/type/interval": _import("timestamp")
    + _message("Interval", "google.protobuf.Timestamp:start_time end_time"),
    "google/type/latlng": _message("LatLng", "double:latitude longitude"),
    "google/type/money": _message("Money", "string:currency_code", "int64:units", "int32:nanos"),
    "google/type/month": _enum(
        "Month",
        "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER "
        "NOVEMBER DECEMBER",
    ),
    "google/type/phone_number": "message PhoneNumber {"
    + _message("ShortCode", "string:region_code number")
    + "oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; }",
    "google/type/postal_address": _message(
        "PostalAddress",
        "int32:revision",
        "string:region_code language_code postal_code sorting_code",
        "string:administrative_area locality sublocality",
        "repeated string:address_lines recipients",
        "string:organization",
    ),
    "google/type/quaternion": _message("Quaternion", "double:x y z w"),
    "google/type/timeofday": _message("TimeOfDay", "int32:hours minutes seconds nanos"),
}

BUILT_IN = frozenset([*_WELL_KNOWN, *(f"{name}.proto" for name in _DECLARED)])


@cache
def built_in(name: str) -> Any:
    """The descriptor of a name in BUILT_IN."""
    if name in _WELL_KNOWN:
        return File.FromString(import_module(_WELL_KNOWN[name]).DESCRIPTOR.serialized_pb)
    package = name.rpartition("/")[0].replace("/", ".")
    body = _DECLARED[name.removesuffix(".proto")]
    file = parse_source(f'syntax = "proto3"; package {package}; {body}')
    linker = Linker(file, {each: built_in(each) for each in file.dependency})
    linker.link()
    return file


def used_by(file: Any) -> Iterator[str]:
    """The built-in imports that define a type which the file names in full."""
    used = {name.lstrip(".") for _, f in fields(file) for name in (f.type_name, f.extendee)}
    for name in sorted(BUILT_IN):
        other = built_in(name)
        if any(
            f"{other.package}.{t.name}" in used for t in (*other.message_type, *other.enum_type)
        ):
            yield name
