"""Tables of settings: a class declares each key once, with its type, default and description.

    class Example(Table):
        num_partitions = integer(1, "Partitions of a new topic.", POSITIVE)

The attribute is Kafka's key with `_` for `.`. To a reader and to mypy it is a plain value; the
declaration is kept in `Example.KEYS["num.partitions"]`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar, cast

import msgspec

from .values import Check, ConfigError, ValueType, read_value

T = TypeVar("T")


class Key(msgspec.Struct):
    """One setting's declaration."""

    type: ValueType
    default: Any
    description: str
    check: Check | None = None
    name: str = ""
    attribute: str = ""
    dynamic: bool = False
    """The admin API may change it while the broker runs."""
    internal: bool = False
    """Described only where it has been set."""
    synonyms: tuple[tuple[str, int], ...] = ()
    """The keys that stand in while this one is unset, each with the factor to this one's unit."""
    broker_key: str | None = None
    """For a topic or group setting, the broker setting that gives its default."""

    @property
    def sensitive(self) -> bool:
        return self.type is ValueType.PASSWORD

    def read(self, text: str, *, checked: bool = True) -> Any:
        """The value that `text` spells. Raises ConfigError."""
        try:
            value = read_value(self.type, text)
            if value == "" and self.default is None:
                return None
            if checked and self.check:
                self.check(value)
        except ValueError as error:
            shown = "" if self.sensitive else f" {text[:100]!r}"
            message = f"Invalid value{shown} for configuration {self.name}: it {error}"
            raise ConfigError(message) from None
        return value


class Table:
    """Collects its subclasses' declarations, and leaves each default as a class attribute."""

    KEYS: ClassVar[dict[str, Key]] = {}

    def __init_subclass__(cls) -> None:
        keys = {n: key for base in cls.__bases__ for n, key in getattr(base, "KEYS", {}).items()}
        own = {name: key for name, key in vars(cls).items() if isinstance(key, Key)}
        for attribute, key in own.items():
            key.attribute, key.name = attribute, attribute.replace("_", ".")
            keys[key.name] = key
        cls.KEYS = keys
        for attribute, key in own.items():
            setattr(cls, attribute, cls.resolve(key, ()))

    def value_of(self, name: str) -> Any:
        return getattr(self, self.KEYS[name].attribute)

    @classmethod
    def resolve(cls, key: Key, layers: Sequence[Mapping[str, str]]) -> Any:
        """The value of `key` under `layers`, the strongest first.

        As in Kafka, a key set in any layer beats its synonyms in all of them.
        """
        names = ((key.name, 1), *key.synonyms)
        for name, factor in names:
            for layer in layers:
                if name in layer:
                    return _scaled(cls.KEYS[name].read(layer[name]), factor)
        for name, factor in names:
            if cls.KEYS[name].default is not None:
                return _scaled(cls.KEYS[name].default, factor)
        return None


def _scaled(value: Any, factor: int) -> Any:
    # A negative duration means "no limit" in every unit.
    return value if factor == 1 else max(value * factor, -1)


def flag(default: bool, description: str) -> bool:
    return cast(bool, Key(ValueType.BOOLEAN, default, description))


def short(default: int, description: str, check: Check | None = None) -> int:
    return cast(int, Key(ValueType.SHORT, default, description, check))


def integer(default: int, description: str, check: Check | None = None) -> int:
    return cast(int, Key(ValueType.INT, default, description, check))


def long(default: int, description: str, check: Check | None = None) -> int:
    return cast(int, Key(ValueType.LONG, default, description, check))


def double(default: float, description: str, check: Check | None = None) -> float:
    return cast(float, Key(ValueType.DOUBLE, default, description, check))


def text(default: str, description: str, check: Check | None = None) -> str:
    return cast(str, Key(ValueType.STRING, default, description, check))


def items(default: str, description: str, check: Check | None = None) -> tuple[str, ...]:
    key = Key(ValueType.LIST, read_value(ValueType.LIST, default), description, check)
    return cast(tuple[str, ...], key)


def password(description: str) -> str | None:
    return cast(str | None, Key(ValueType.PASSWORD, None, description))


def _changed(declared: T, **changes: Any) -> T:
    return cast(T, msgspec.structs.replace(cast(Key, declared), **changes))


def unset(declared: T) -> T | None:
    """The same declaration with no default."""
    return _changed(declared, default=None)


def dynamic(declared: T) -> T:
    return _changed(declared, dynamic=True)


def internal(declared: T) -> T:
    return _changed(declared, internal=True)


def or_else(declared: T, synonyms: Mapping[str, int]) -> T:
    """A key with no default of its own, whose attribute falls back on `synonyms`."""
    return _changed(declared, default=None, synonyms=tuple(synonyms.items()))


def like(table: type[Table], name: str, **changes: Any) -> Any:
    """A topic or group setting that follows the broker setting `name` and is declared like it."""
    key = table.KEYS[name]
    inherited = {"default": table.resolve(key, ()), "synonyms": (), "broker_key": name}
    return _changed(key, **(inherited | changes))
