"""Settings that follow from others: ids under two names, and listeners given in older ways."""

from collections.abc import Mapping

import msgspec

from .keys.broker import BrokerKeys
from .listeners import EVERY_INTERFACE, LOOPBACK, read_addresses
from .values import ConfigError, split_list

ID_KEYS = ("node.id", "broker.id")
OLDER_KEYS = ("host.name", "port", "advertised.host.name", "advertised.port")


def implied_settings(given: Mapping[str, str]) -> dict[str, str]:
    """What to add to `given`, so that the rest of the broker meets one spelling."""
    return _ids(given) | _listeners(given)


def listeners_behind(advertised: str) -> str:
    """As in Kafka's images: each advertised port, on every interface."""
    addresses = read_addresses("advertised.listeners", split_list(advertised)).values()
    return ",".join(str(msgspec.structs.replace(address, host="")) for address in addresses)


def _ids(given: Mapping[str, str]) -> dict[str, str]:
    ids = {BrokerKeys.KEYS[name].read(given[name]) for name in ID_KEYS if name in given}
    if not ids:
        return {}
    if ids == {-1} and "zookeeper.connect" in given:
        if given.get("broker.id.generation.enable", "").lower() == "false":
            raise ConfigError("broker.id is -1, but broker.id.generation.enable is false")
        return {}  # `klamm serve` asks ZooKeeper for one.
    ids = ids - {-1} or {BrokerKeys.node_id}
    if len(ids) > 1:
        raise ConfigError("node.id and broker.id differ: they are two names for one setting")
    return dict.fromkeys(ID_KEYS, str(ids.pop()))


def _listeners(given: Mapping[str, str]) -> dict[str, str]:
    implied = {}
    host, port = given.get("advertised.host.name"), given.get("advertised.port")
    if "listeners" not in given:
        if "advertised.listeners" not in given and given.keys().isdisjoint(OLDER_KEYS):
            return {}
        told = split_list(given.get("advertised.listeners", ""))
        hosts = [each.host for each in read_addresses("advertised.listeners", told).values()]
        # To advertise an address that others use is to ask for Kafka's default, every interface.
        local = set(hosts or [host or "localhost"]) <= set(LOOPBACK)
        bind = given.get("host.name", "127.0.0.1" if local else "")
        implied["listeners"] = f"PLAINTEXT://{bind}:{given.get('port', 9092)}"
    if (host or port) and "advertised.listeners" not in given:
        bound = read_addresses("listeners", split_list({**given, **implied}["listeners"]))
        implied["advertised.listeners"] = ",".join(
            f"{each.name}://{host or ('' if each.host in EVERY_INTERFACE else each.host)}"
            f":{port or each.port}"
            for each in bound.values()
        )
    return implied
