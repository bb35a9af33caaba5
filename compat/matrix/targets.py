"""The brokers on trial: ones that we start, or someone else's."""

import contextlib
import shlex
import subprocess
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from harness import java
from harness.admin import admin_client
from harness.brokers import KAFKA, KLAMM, OLD_KAFKA, Cluster
from harness.names import LOOPBACK
from support import security

TITLES = {
    KLAMM: "Klamm",
    OLD_KAFKA: f"Kafka {java.OLD_KAFKA_VERSION}",
    KAFKA: f"Kafka {java.KAFKA_VERSION}",
}
MECHANISMS = security.WITH_PASSWORDS
TLS = "TLS"

_LISTENERS = {name: name for name in ("SASL_PLAINTEXT", "SASL_SSL")}
_USER = "alice"


class Endpoint(NamedTuple):
    bootstrap: str
    tls: bool = False
    ca_file: str | None = None
    mechanism: str | None = None
    user: str | None = None
    password: str | None = None


class Switch(NamedTuple):
    """Each takes a broker's id."""

    stop: Callable[[int], object]
    start: Callable[[int], object]


class Target(NamedTuple):
    title: str
    endpoint: Endpoint
    logins: Mapping[str, Endpoint]  # by mechanism, and under TLS one that is encrypted
    switch: Switch | None


@contextlib.contextmanager
def started(kind: str) -> Iterator[Target]:
    """Three brokers, with a listener for each way to log in."""
    settings = {"min.insync.replicas": 2} | security.showing("broker")
    # Kafka's own timing: with the harness's, a busy machine has it fence healthy brokers.
    settings |= {"broker.session.timeout.ms": None, "broker.heartbeat.interval.ms": None}
    for listener in _LISTENERS:
        settings |= security.sasl_settings(listener)
    with Cluster(kind, 3, settings, listeners=_LISTENERS) as cluster:
        password = security.PASSWORDS[_USER]
        _add_scram_user(cluster, password)
        ca_file = cluster.directory / "ca.pem"
        security.authority("trusted").cert_pem.write_to_path(ca_file)

        def login(listener: str, mechanism: str, **more) -> Endpoint:
            addresses = ",".join(f"{LOOPBACK}:{node.ports[listener]}" for node in cluster.nodes)
            return Endpoint(addresses, mechanism=mechanism, user=_USER, password=password, **more)

        logins = {mechanism: login("SASL_PLAINTEXT", mechanism) for mechanism in MECHANISMS}
        logins[TLS] = login("SASL_SSL", "PLAIN", tls=True, ca_file=str(ca_file))
        switch = Switch(lambda node_id: cluster.node(node_id).kill(), lambda _: cluster.start())
        yield Target(TITLES[kind], Endpoint(cluster.bootstrap), logins, switch)


def _add_scram_user(cluster: Cluster, password: str) -> None:
    with admin_client(cluster) as admin:
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            info = ScramCredentialInfo(mechanism, 4096)
            change = UserScramCredentialUpsertion(_USER, info, password.encode(), b"salt")
            admin.alter_user_scram_credentials([change])[_USER].result(60)


def given(endpoint: Endpoint, stop: str | None, start: str | None) -> Target:
    """`stop` and `start` are commands, in which `{id}` stands for a broker's id."""

    def runner(command: str) -> Callable[[int], object]:
        # Not the harness's `run`: a broker that this starts must outlive us.
        return lambda node_id: subprocess.run(
            shlex.split(command.replace("{id}", str(node_id))),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            check=True,
            timeout=300,
        )

    ways = (endpoint.mechanism, TLS if endpoint.tls else None)
    logins = {way: endpoint for way in ways if way}
    switch = Switch(runner(stop), runner(start)) if stop and start else None
    return Target(endpoint.bootstrap, endpoint, logins, switch)
