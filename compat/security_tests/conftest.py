"""One protected broker of each kind. The tests set it up through its plaintext listener."""

import contextlib
import time

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from harness.admin import admin_client, create_topic
from harness.brokers import Cluster
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.acl import ResourceType
from klamm.protocol.messages.create_acls import CREATE_ACLS, CreateAclsRequest
from klamm.protocol.messages.describe_acls import DESCRIBE_ACLS, DescribeAclsRequest
from support import security
from support.security import PASSWORDS, WITH_PASSWORDS, acl, jaas

_VALIDATOR = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
LISTENERS = {name: name for name in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")} | {
    "UNSIGNED": "SASL_PLAINTEXT"
}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A folder with `ca.pem`, the key set, and each user's `.pem` and `.token`."""
    folder = tmp_path_factory.mktemp("security")
    security.authority("trusted").cert_pem.write_to_path(folder / "ca.pem")
    (folder / "keys.json").write_text(security.key_set("first"))
    for user, issuer, signer in (("alice", "trusted", None), ("forged", "stranger", "second")):
        own = security.showing("alice", issuer)
        pem = own["ssl.keystore.key"] + own["ssl.keystore.certificate.chain"]
        (folder / f"{user}.pem").write_text(pem)
        token = security.token("alice", int(time.time()), signer=signer)
        (folder / f"{user}.token").write_text(token)
    return folder


@pytest.fixture(scope="session")
def guarded(kind, files):
    """Alice may use the topics and groups whose names begin with hers. Bob may do nothing."""
    key_set = (files / "keys.json").as_uri()
    settings = (
        security.sasl_settings("SASL_PLAINTEXT")
        | security.sasl_settings("SASL_SSL")
        | security.ACLS_ON
        | {
            "super.users": "User:ANONYMOUS;User:admin",
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": security.write_pkcs12(
                files / "broker.p12", "broker", "secret"
            ),
            "ssl.keystore.password": "secret",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": files / "ca.pem",
            "ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^CN=(.*?),OU=tests,O=klamm$/$1/L,DEFAULT",
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": ",".join(
                (*WITH_PASSWORDS, "OAUTHBEARER")
            ),
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": jaas(
                "OAUTHBEARER", unsecuredLoginStringClaim_sub="unused"
            ),
            "listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class": _VALIDATOR,
            "listener.name.sasl_ssl.plain.connections.max.reauth.ms": 1500,
            "listener.name.sasl_ssl.sasl.oauthbearer.jwks.endpoint.url": key_set,
            "listener.name.sasl_ssl.sasl.oauthbearer.expected.audience": "kafka",
            "listener.name.sasl_ssl.sasl.oauthbearer.expected.issuer": "us",
            "listener.name.unsigned.sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.unsigned.oauthbearer.sasl.jaas.config": jaas(
                "OAUTHBEARER",
                unsecuredLoginStringClaim_sub="unused",
                unsecuredValidatorRequiredScope="read",
            ),
        }
    )
    allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={key_set}"
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JDK_JAVA_OPTIONS", allowed)
            cluster = stack.enter_context(Cluster(kind, 1, settings, listeners=LISTENERS))
        _admit_alice(cluster)
        yield cluster


def _admit_alice(cluster):
    with admin_client(cluster) as admin:
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            info, password = ScramCredentialInfo(mechanism, 4096), PASSWORDS["alice"].encode()
            change = UserScramCredentialUpsertion("alice", info, password, b"salt")
            admin.alter_user_scram_credentials([change])["alice"].result(60)
    kinds = (ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID)
    acls = [acl("alice", "ALL", "alice", each, prefix=True) for each in kinds]
    hers = DescribeAclsRequest(
        resource_type_filter=1,
        resource_name_filter="alice",
        pattern_type_filter=1,
        principal_filter=None,
        host_filter=None,
        operation=1,
        permission_type=1,
    )
    with Wire(cluster.node()) as wire:
        wire.call(CREATE_ACLS, CreateAclsRequest(creations=acls))
        wait_until(lambda: len(wire.call(DESCRIBE_ACLS, hers).resources) == len(acls))
    for name in ("alice-topic", "private"):
        create_topic(cluster, name=name)
