"""Named listeners: where the broker listens, and which address it gives out for each."""

import re
from collections.abc import Iterable

import msgspec

from .keys.network import SECURITY_PROTOCOLS, NetworkKeys
from .values import ConfigError, split_list

_ADDRESS = r"([\w-]+)://(?:\[([0-9A-Za-z:.%_-]+)\]|([\w.:%-]*)):([0-9]{1,5})"
EVERY_INTERFACE = ("", "0.0.0.0", "::")
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Address(msgspec.Struct, frozen=True):
    """One entry of `listeners` or `advertised.listeners`. An IPv6 host has no brackets."""

    name: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.name}://{host}:{self.port}"


class Listener(msgspec.Struct, frozen=True):
    """A listener for clients and brokers. An empty host binds every interface."""

    name: str
    host: str
    port: int
    security_protocol: str
    advertised_host: str | None = None
    advertised_port: int | None = None


def read_addresses(key: str, entries: Iterable[str]) -> dict[str, Address]:
    """The entries of the setting `key`, by listener name."""
    addresses: dict[str, Address] = {}
    for entry in filter(None, entries):
        match = re.fullmatch(_ADDRESS, entry, re.ASCII)
        if not match or int(match[4]) > 65535:
            raise ConfigError(f"{key} has {entry!r}, which is not of the form NAME://HOST:PORT")
        address = Address(match[1].upper(), match[2] or match[3], int(match[4]))
        if address.name in addresses:
            raise ConfigError(f"{key} has two entries named {address.name}")
        addresses[address.name] = address
    return addresses


def client_listeners(keys: NetworkKeys) -> list[Listener]:
    """Every listener but those of a KRaft controller."""
    bound = read_addresses("listeners", keys.listeners)
    advertised = read_addresses("advertised.listeners", keys.advertised_listeners or ())
    protocols = protocols_by_name(keys.listener_security_protocol_map)
    for name in keys.controller_listener_names:
        bound.pop(name.upper(), None)
        advertised.pop(name.upper(), None)
    for name, address in advertised.items():
        if name not in bound:
            raise ConfigError(f"advertised.listeners has {name}, which is not among listeners")
        if address.host and address.host in EVERY_INTERFACE:
            raise ConfigError(f"advertised.listeners has {address}, which no client can reach")
    if not bound:
        raise ConfigError("listeners has no entry for clients")
    listeners = []
    for name, address in bound.items():
        if name not in protocols:
            raise ConfigError(
                f"listener.security.protocol.map has no entry for {name}, such as {name}:PLAINTEXT"
            )
        told = advertised.get(name, Address(name, "", 0))
        protocol = protocols[name]
        listeners.append(
            Listener(
                name, address.host, address.port, protocol, told.host or None, told.port or None
            )
        )
    return listeners


def inter_broker_listener(keys: NetworkKeys, listeners: list[Listener]) -> str:
    """The name of the listener that brokers use among themselves."""
    names = [listener.name for listener in listeners]
    if keys.inter_broker_listener_name is None:
        protocol = keys.security_inter_broker_protocol
        return protocol if protocol in names else names[0]
    name = keys.inter_broker_listener_name.upper()
    if name not in names:
        raise ConfigError(f"inter.broker.listener.name is {name!r}, which is not among listeners")
    return name


def protocols_by_name(text: str) -> dict[str, str]:
    """What `listener.security.protocol.map` says, beside the protocols' own names."""
    protocols = {protocol: protocol for protocol in SECURITY_PROTOCOLS}
    for entry in filter(None, split_list(text)):
        name, _, protocol = (part.strip() for part in entry.upper().rpartition(":"))
        if not name or protocol not in SECURITY_PROTOCOLS:
            raise ConfigError(
                f"listener.security.protocol.map has {entry!r}, which is not NAME:PROTOCOL"
                f" with one of {', '.join(SECURITY_PROTOCOLS)}"
            )
        protocols[name] = protocol
    return protocols
