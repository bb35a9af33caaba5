"""Cipher suites, and how far a dated key store lowers what is asked of peers."""

import ssl
import subprocess
from contextlib import suppress

import pytest
from klamm.broker.config import ConfigError
from klamm.broker.config.keys.security import LinkKeys
from klamm.broker.security import tls
from klamm.broker.security.stores import read_identity
from support.security import showing

NEWEST = "TLS_AES_256_GCM_SHA384"
OLDER = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"


def server(given, client_auth="none"):
    keys = LinkKeys([given])
    return tls.server_context(keys, read_identity(keys), client_auth)


def lax_client(newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = newest
    context.set_ciphers("@SECLEVEL=0:ALL")
    return context


def suite_between(server_context, client_context):
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    ours, theirs = server_context.wrap_bio(there, back, True), client_context.wrap_bio(back, there)
    for end in (theirs, ours) * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ours.cipher()[0]


@pytest.mark.parametrize(
    ("suites", "agreed"),
    [
        (NEWEST, NEWEST),
        (f"{OLDER},{NEWEST},TLS_UNHEARD_OF", NEWEST),
        (OLDER, "ECDHE-ECDSA-AES128-GCM-SHA256"),
        (f"TLS_AES_128_GCM_SHA256,{OLDER}", "ECDHE-ECDSA-AES128-GCM-SHA256"),
        ("TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA", "ECDHE-ECDSA-AES256-SHA"),
        ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305"),
    ],
)
def test_only_a_named_suite_is_used(suites, agreed):
    context = server(showing("broker") | {"ssl.cipher.suites": suites})
    assert suite_between(context, lax_client()) == agreed


def test_a_client_without_a_named_suite_is_refused():
    context = server(showing("broker") | {"ssl.cipher.suites": NEWEST})
    with pytest.raises(ssl.SSLError):
        suite_between(context, lax_client(ssl.TLSVersion.TLSv1_2))


@pytest.mark.parametrize("suites", ["TLS_AES_128_GCM_SHA256", "TLS_UNHEARD_OF"])
def test_a_list_that_cannot_be_offered_stops_the_start(suites):
    with pytest.raises(ConfigError, match="no suite"):
        server(showing("broker") | {"ssl.cipher.suites": suites})


@pytest.fixture
def issue(tmp_path):
    """With openssl, since the cryptography package signs with neither SHA-1 nor MD5."""

    def make(name, bits, digest):
        signer = [] if name == "ca" else ["-CA", "ca.pem", "-CAkey", "ca.pem"]
        request = f"req -x509 -nodes -subj /CN={name} -newkey rsa:{bits} -{digest} -keyout -"
        done = subprocess.run(
            ["openssl", *request.split(), *signer], cwd=tmp_path, check=True, capture_output=True
        )
        (tmp_path / f"{name}.pem").write_bytes(done.stdout)
        return str(tmp_path / f"{name}.pem")

    return make


@pytest.mark.parametrize(
    ("own", "served"),
    [
        ((2048, "sha256"), []),
        ((1024, "sha256"), [(1024, "sha256")]),
        ((1024, "sha1"), [(1024, "sha256"), (1024, "sha1")]),
    ],
)
def test_a_dated_key_store_admits_no_more_than_java_does(issue, own, served):
    given = {"ssl.truststore.location": issue("ca", 2048, "sha256")}
    context = server(given | {"ssl.keystore.location": issue("broker", *own)}, "required")
    admitted = []
    for peer in ((1024, "sha256"), (1024, "sha1"), (1024, "md5"), (768, "sha256")):
        client = lax_client()
        client.load_cert_chain(issue("peer", *peer))
        with suppress(ssl.SSLError):
            suite_between(context, client)
            admitted.append(peer)
    assert admitted == served
