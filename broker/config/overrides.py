"""What topic and group settings share: each overrides defaults that come from the broker."""

from collections.abc import Mapping
from typing import Any, ClassVar

from .keys.broker import BrokerKeys
from .table import Table, like
from .values import ConfigError


def from_broker(name: str, **changes: Any) -> Any:
    """Declares a setting that follows the broker setting `name` until it is overridden."""
    return like(BrokerKeys, name, **changes)


class Overrides(Table):
    """The settings of one topic or group. Those with equal overrides share one object."""

    KIND: ClassVar[str]

    def __init__(self, broker: BrokerKeys, overrides: Mapping[str, str]) -> None:
        self.overrides = dict(overrides)
        self.refresh(broker)

    def refresh(self, broker: BrokerKeys) -> None:
        """Works out every value anew, in place. What is stored holds, even if out of range."""
        for name, key in self.KEYS.items():
            if name in self.overrides:
                setattr(self, key.attribute, key.read(self.overrides[name], checked=False))
            elif key.broker_key:
                setattr(self, key.attribute, broker.value_of(key.broker_key))

    def described(self, name: str) -> Any:
        """The value that DescribeConfigs shows."""
        return self.value_of(name)

    def check(self, broker: BrokerKeys) -> None:
        """Raises ConfigError for overrides that must not be stored."""
        for name, text in self.overrides.items():
            if name not in self.KEYS:
                raise ConfigError(f"Unknown {self.KIND} config name: {name[:200]!r}")
            self.KEYS[name].read(text)
