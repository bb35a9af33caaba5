"""Which settings of listeners the admin API may change, and what a broker's settings are then."""

from collections.abc import Mapping

import msgspec

from .keys.security import LISTENER_LIMITS, LinkKeys, under
from .listeners import Listener
from .protection import without_listener
from .settings import Settings
from .table import Key
from .values import ConfigError

_OF_ALL_LISTENERS = ("listeners", "listener.security.protocol.map")
# None names a URL or a JAAS file: the admin API must not have the broker fetch or parse those.
_OF_A_NEW_LISTENER = ("connections.max.reauth.ms", "ssl.principal.mapping.rules")
#: These alone can change while a listener runs.
_OF_STORES = ("ssl.keystore.", "ssl.truststore.", "ssl.key.password")


def listeners_key(name: str) -> Key | None:
    """The declaration of a `listener.name.NAME.KEY` that the admin API may set."""
    plain = without_listener(name)
    key = Settings.KEYS.get(plain)
    if key is None or plain == name:
        return None
    may_change = plain in (*LISTENER_LIMITS, *_OF_A_NEW_LISTENER)
    if may_change or (key.dynamic and plain in LinkKeys.KEYS):
        return msgspec.structs.replace(key, name=name, dynamic=True)
    return None


def of_listeners(configs: Mapping[str, str]) -> dict[str, str]:
    """Those dynamic settings that open listeners or protect them."""
    return {
        name: text
        for name, text in configs.items()
        if name in _OF_ALL_LISTENERS
        or (listeners_key(name) and without_listener(name) not in LISTENER_LIMITS)
    }


def check_placement(cluster_wide: Mapping[str, str], per_broker: Mapping[str, str]) -> None:
    for name in of_listeners(cluster_wide):
        raise ConfigError(f"{name[:200]!r} can be changed only for one broker")
    for name in (*cluster_wide, *per_broker):
        if name in LinkKeys.KEYS:
            raise ConfigError(f"{name} can be changed only as listener.name.NAME.{name}")


def check_transition(started: Settings, old: Settings, new: Settings) -> None:
    """`started` is what the broker was started with; the others have dynamic settings on top."""
    before, after = by_name(old), by_name(new)
    if lost := sorted(by_name(started).keys() - after.keys()):
        raise ConfigError(f"listeners must keep {lost[0]}, which the broker was started with")
    for name in sorted(before.keys() & after.keys()):
        if (_socket(before[name]), _fixed(old, name)) != (_socket(after[name]), _fixed(new, name)):
            raise ConfigError(
                f"Only the stores and limits of the listener {name} can change while it runs."
                " Restart the broker, or add a new listener."
            )


def by_name(settings: Settings) -> dict[str, Listener]:
    return {each.name: each for each in settings.client_listeners}


def _socket(listener: Listener) -> tuple[str, int, str]:
    return listener.host, listener.port, listener.security_protocol


def _fixed(settings: Settings, listener: str) -> dict[str, str]:
    own = under(f"listener.name.{listener}.", settings.given)
    return {name: text for name, text in own.items() if not name.startswith(_OF_STORES)}
