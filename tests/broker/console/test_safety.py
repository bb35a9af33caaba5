"""Who gets in, and what stops the start."""

import base64
import json
import time

import pytest
import trio
from klamm.broker.client.client import ClusterClient
from klamm.broker.config import ConfigError, Settings
from klamm.broker.console.port import ConsolePort
from klamm.broker.security.credentials import Credentials
from klamm.protocol.messages.create_acls import CREATE_ACLS, CreateAclsRequest
from support.console import ConsoleProcess
from support.process import run_klamm
from support.security import ACLS_ON, acl, key_set, token

ADMIN, ALICE = ("admin", "admin-s3cret"), ("alice", "alice-s3cret")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ],
)
def test_other_sites_are_refused(shared_console, headers):
    assert shared_console.get("/", **headers).status == 403
    assert shared_console.request("POST", "/api/reset", **headers).status == 403


def test_pages_carry_a_strict_policy(console):
    policy = console.get("/", Origin=console.url).headers["content-security-policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_a_port_in_use_stops_the_start(console):
    result = run_klamm("serve", "--ephemeral", "--port", 0, "--http-port", console.http_port)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "in use" in result.stderr


def test_a_durable_broker_times_its_syncs_and_refuses_control(tmp_path):
    with ConsoleProcess("--data-dir", tmp_path, "--http-name", "klamm.example") as console:
        console.produce("orders", "a")
        assert console.call("reset").status == 403
        metrics = console.get("/metrics", Host="klamm.example").body
        assert "klamm_sync_seconds_count" in metrics
        assert "klamm_sync_seconds_count 0.0" not in metrics


@pytest.mark.parametrize(
    ("host", "words"), [("127.0.0.1", "requires a certificate"), ("0.0.0.0", "is encrypted")]
)
def test_it_is_never_the_weaker_way_in(host, words):
    settings = Settings({"listeners": "SSL://127.0.0.1:0", "ssl.client.auth": "required"})
    with pytest.raises(ConfigError, match=words):
        ConsolePort(settings, host, 0, (), sandbox=False)


@pytest.mark.parametrize(
    ("mechanism", "module"), [("PLAIN", "plain.Plain"), ("SCRAM-SHA-256", "scram.Scram")]
)
def test_logins_and_acls_apply(mechanism, module):
    users = " ".join(f'user_{name}="{password}"' for name, password in (ADMIN, ALICE))
    jaas = f"org.apache.kafka.common.security.{module}LoginModule required {users};"
    settings = ACLS_ON | {
        "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
        "sasl.enabled.mechanisms": mechanism,
        f"listener.name.sasl_plaintext.{mechanism.lower()}.sasl.jaas.config": jaas,
    }
    overrides = [f"--override={name}={text}" for name, text in settings.items()]

    async def grant(port):
        given = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism}
        given |= {"sasl.username": ADMIN[0], "sasl.password": ADMIN[1]}
        with ClusterClient([("127.0.0.1", port)], Credentials.from_properties(given), 60) as remote:
            request = CreateAclsRequest(creations=[acl("alice", "READ", "orders")])
            await remote.request(None, CREATE_ACLS, request)

    with ConsoleProcess("--ephemeral", "--topic=orders", "--topic=wages", *overrides) as console:
        trio.run(grant, console.port)
        for login in (None, ("alice", "wrong"), ("nobody", "x")):
            assert console.get("/", login=login).status == 401
        assert console.get("/metrics", Authorization="Basic !").status == 401
        assert console.submit("/topics/orders/records", ADMIN, value="tea").status == 303
        assert "tea" in console.get("/topics/orders/records", login=ALICE).text
        for path in ("/", "/brokers"):
            assert "wages" in console.get(path, login=ADMIN).text
            assert "wages" not in console.get(path, login=ALICE).text
        hidden = ("/topics/wages", "/topics/wages/records", "/topics/absent", "/group?id=g")
        hidden += ("/topics/wages/records.jsonl", "/topics/wages/records/0-0.value")
        hidden += ("/topics/wages/records?part=tail", "/topics/wages/records?part=state")
        for source in ("orders", "wages"):  # She may not write to one, nor read the other.
            assert (
                console.submit(f"/topics/{source}/records/again", ALICE, record="0-0").status == 403
            )
        for path in (*hidden, "/clients", "/metrics", "/api/errors"):
            assert console.get(path, login=ALICE).status == 403, path
        forms = ("/topics", "/topics/orders/records", "/topics/orders/delete", "/group/reset?id=g")
        for path in (*forms, "/api/reset"):
            reply = console.submit(path, ALICE, name="new", confirm="orders", topic="orders")
            assert reply.status == 403, path
        for action in ("stop", "start"):  # An outage locks nobody out.
            body = json.dumps({"action": action})
            assert console.request("POST", "/api/brokers/1", body, ADMIN).status == 200
            for login, status in ((ADMIN, 200), (ALICE, 403)):
                # Another spelling of the scheme, so that no recent login is taken for it.
                proof = base64.b64encode(":".join(login).encode()).decode()
                assert console.get("/metrics", Authorization=f"BASIC {proof}").status == status


def test_a_token_logs_in(tmp_path):
    (keys := tmp_path / "keys.json").write_text(key_set("first"))
    overrides = (
        "--override=listeners=SASL_PLAINTEXT://127.0.0.1:0",
        "--override=sasl.enabled.mechanisms=OAUTHBEARER",
        f"--override=sasl.oauthbearer.jwks.endpoint.url={keys.as_uri()}",
        "--override=sasl.oauthbearer.expected.audience=kafka",
    )
    now = int(time.time())
    with ConsoleProcess("--ephemeral", *overrides) as console:
        for shown, status in [
            (token("alice", now), 200),
            (token("alice", now - 7200), 401),
            (token("alice", now, signer="other"), 401),
        ]:
            assert console.get("/", Authorization=f"Bearer {shown}").status == status
