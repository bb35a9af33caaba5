"""A new certificate and a new listener, through the admin API."""

import socket
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12
from harness.names import LOOPBACK, free_port
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import describe_configs as describing
from klamm.protocol.messages import incremental_alter_configs as altering
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from support import security

BROKER = 4
LOCATION, PASSWORD = (f"listener.name.sasl_ssl.ssl.keystore.{n}" for n in ("location", "password"))


def alter(cluster, values, name="1"):
    configs = [altering.AlterableConfig(name=key, value=str(text)) for key, text in values.items()]
    resource = altering.AlterConfigsResource(
        resource_type=BROKER, resource_name=name, configs=configs
    )
    request = altering.IncrementalAlterConfigsRequest(resources=[resource])
    with Wire(cluster.node()) as wire:
        return wire.call(altering.INCREMENTAL_ALTER_CONFIGS, request).responses[0].error_code


def described(cluster):
    resource = describing.DescribeConfigsResource(resource_type=BROKER, resource_name="1")
    request = describing.DescribeConfigsRequest(resources=[resource])
    with Wire(cluster.node()) as wire:
        [result] = wire.call(describing.DESCRIBE_CONFIGS, request).results
    return {each.name: each.value for each in result.configs}


def issue(path, user="broker", hosts=security.HOSTS):
    """Writes a new key store, and returns its certificate."""
    leaf = security.authority("trusted").issue_cert(
        *hosts, common_name=user, organization_name="klamm", organization_unit_name="tests"
    )
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
    certificate = x509.load_pem_x509_certificate(leaf.cert_chain_pems[0].bytes())
    lock = serialization.BestAvailableEncryption(b"another")
    path.write_bytes(pkcs12.serialize_key_and_certificates(b"key", key, certificate, None, lock))
    return certificate


def shown(cluster):
    pem = ssl.get_server_certificate((LOOPBACK, cluster.node().ports["SASL_SSL"]))
    return x509.load_pem_x509_certificate(pem.encode())


def test_a_certificate_is_replaced_under_a_new_name_and_then_in_place(guarded, files):
    path = files / f"{guarded.kind}-next.p12"
    store = {LOCATION: path, PASSWORD: "another"}
    for unfit in ({"user": "other"}, {"hosts": security.HOSTS[1:]}):
        issue(path, **unfit)
        assert alter(guarded, store) is ErrorCode.INVALID_REQUEST
    second = issue(path)
    assert alter(guarded, store | {PASSWORD: "wrong"}) is ErrorCode.INVALID_REQUEST
    assert alter(guarded, store, name="") is ErrorCode.INVALID_REQUEST
    assert alter(guarded, {"ssl.keystore.location": path}) is ErrorCode.INVALID_REQUEST
    assert shown(guarded) != second

    assert not alter(guarded, store)
    wait_until(lambda: shown(guarded) == second)
    wait_until(lambda: described(guarded).get(LOCATION) == str(path), timeout=20)
    assert described(guarded)[PASSWORD] is None
    third = issue(path)
    assert not alter(guarded, {LOCATION: path})
    wait_until(lambda: shown(guarded) == third)


def test_a_listener_is_added_and_a_running_one_keeps_its_protection(guarded):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    node, now = guarded.node(), described(guarded)
    port, protocols = free_port(), "listener.security.protocol.map"
    more = {"listeners": f"{now['listeners']},MORE://{LOOPBACK}:{port}"}
    for refused in (
        more,
        {protocols: now[protocols].replace("SASL_SSL:SASL_SSL", "SASL_SSL:SSL")},
    ):
        assert alter(guarded, refused) is ErrorCode.INVALID_REQUEST
    assert not alter(guarded, more | {protocols: f"{now[protocols]},MORE:PLAINTEXT"})
    wait_until(is_open)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(node.ports, "MORE", port)
        with Wire(node, listener="MORE") as wire:
            assert wire.call(METADATA, MetadataRequest()).cluster_id
