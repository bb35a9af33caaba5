"""Tells the settings of a lone KRaft node, which we can serve, from those of one among several.

Ignoring a quorum would turn one cluster into unrelated brokers, each with part of the data.
"""

from collections.abc import Mapping

from .keys.broker import BrokerKeys
from .listeners import LOOPBACK, read_addresses
from .values import ConfigError, split_list

QUORUM_KEYS = ("process.roles", "controller.quorum.voters", "controller.quorum.bootstrap.servers")


def refuse_quorum(keys: BrokerKeys, given: Mapping[str, str]) -> None:
    if keys.zookeeper_connect is None and (sign := _sign_of_other_nodes(keys, given)):
        raise ConfigError(
            f"{sign}, and Klamm has no KRaft quorum. Remove that setting; for a cluster, run"
            " `klamm serve --brokers 3` or give every broker the same zookeeper.connect"
        )


def _sign_of_other_nodes(keys: BrokerKeys, given: Mapping[str, str]) -> str | None:
    roles, voters, servers = (
        [item for item in split_list(given.get(name, "")) if item] for name in QUORUM_KEYS
    )
    if len(voters) > 1:
        return f"controller.quorum.voters names {len(voters)} nodes"
    if len(servers) > 1:
        return f"controller.quorum.bootstrap.servers names {len(servers)} nodes"
    if roles and {role.lower() for role in roles} != {"broker", "controller"}:
        return f"process.roles={','.join(roles)!r} leaves a role to another node"
    if voters and voters[0].partition("@")[0].strip() != str(keys.node_id):
        return f"controller.quorum.voters names {voters[0]!r}, which is not node {keys.node_id}"
    if servers and not voters and not _is_own_address(keys, servers[0]):
        return (
            f"controller.quorum.bootstrap.servers names {servers[0]!r}, which is no listener here"
        )
    return None


def _is_own_address(keys: BrokerKeys, server: str) -> bool:
    own = [
        *read_addresses("listeners", keys.listeners).values(),
        *read_addresses("advertised.listeners", keys.advertised_listeners or ()).values(),
    ]
    host, _, port = server.rpartition("://")[2].rpartition(":")
    hosts = {*LOOPBACK, *(address.host for address in own)}
    return host.strip("[]") in hosts and port in {str(address.port) for address in own}
