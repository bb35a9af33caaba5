"""How the registry is started, and who gets in."""

import base64
import json
import ssl
import sys
import urllib.request

import pytest
import trio
from klamm import LocalCluster
from klamm.broker.client.client import ClusterClient
from klamm.broker.security.credentials import Credentials
from klamm.protocol.messages.create_acls import CREATE_ACLS, CreateAclsRequest
from support.process import ServeProcess, clean_environment, run_klamm
from support.registry import TEXT, Registry, record, reference, refusal
from support.security import ACLS_ON, PASSWORDS, acl, as_user, protected

ORDER = record(id=TEXT)


def test_serve_opens_the_port_and_a_port_in_use_stops_the_start():
    with ServeProcess("--ephemeral", "--registry-port", 0) as broker:
        url = broker.process.stdout.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        assert Registry(url).register("s", ORDER) == 1
        port = url.rpartition(":")[2]
        second = run_klamm("serve", "--ephemeral", "--port", 0, "--registry-port", port)
        assert second.returncode == 1 and "schema registry cannot listen" in second.stderr
        assert (broker.stop(), broker.log()) == (0, "")


def test_run_names_its_registry_unless_another_is_named():
    variable = "import os; url = os.environ['SCHEMA_REGISTRY_URL']"
    listing = f"{variable}; import urllib.request as u; print(u.urlopen(url + '/subjects').read())"
    environment = clean_environment() | {"SCHEMA_REGISTRY_URL": ""}
    assert run_klamm("run", sys.executable, "-c", listing, env=environment).stdout == "b'[]'\n"
    environment["SCHEMA_REGISTRY_URL"] = "theirs"
    echo = f"{variable}; print(url)"
    assert run_klamm("run", sys.executable, "-c", echo, env=environment).stdout == "theirs\n"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Origin": "http://other.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_other_sites_are_refused(registry, headers):
    assert refusal(Registry(registry.url, **headers).register, "s", ORDER) == 40301
    assert registry.get("/subjects") == []


def test_a_body_past_the_limit_is_refused(registry):
    body = b" " * (4 * 1024 * 1024 + 1)
    assert refusal(registry.request, "POST", "/subjects/s/versions", body) == 42209


def test_with_a_tls_listener_it_serves_https_and_asks_for_a_login():
    with LocalCluster(secure=True) as cluster:
        settings = cluster.schema_registry_settings()
        assert settings["url"].startswith("https://")
        context = ssl.create_default_context(cafile=settings["ssl.ca.location"])
        request = urllib.request.Request(f"{settings['url']}/subjects")
        with pytest.raises(OSError, match="401"):
            urllib.request.urlopen(request, context=context)
        with pytest.raises(OSError):  # It survives a client that does not speak TLS.
            urllib.request.urlopen(request.full_url.replace("https", "http"))
        proof = base64.b64encode(settings["basic.auth.user.info"].encode()).decode()
        request.add_header("Authorization", f"Basic {proof}")
        assert json.load(urllib.request.urlopen(request, context=context)) == []


@pytest.mark.parametrize("brokers", [1, 2])
def test_a_subject_has_its_topics_rights_and_any_other_the_clusters(brokers):
    async def grant():
        address = "127.0.0.1", int(cluster.bootstrap_servers.rpartition(":")[2])
        with ClusterClient([address], Credentials.from_properties(as_user("admin")), 60) as client:
            rights = [acl("alice", "WRITE", "orders"), acl("bob", "READ", "orders")]
            rights.append(acl("alice", "ALTER_CONFIGS", "orders"))
            await client.request(None, CREATE_ACLS, CreateAclsRequest(creations=rights))

    with LocalCluster(brokers, settings=ACLS_ON | protected("SASL_PLAINTEXT")) as cluster:
        url = cluster.schema_registry_url
        admin, alice, bob = (Registry(url, login) for login in PASSWORDS.items())
        trio.run(grant)
        wages = admin.post("/subjects/wages-value/versions", record("Wage"))
        admin.register("shared", record("Shared"))
        if brokers > 1:  # So that the rights are checked on another broker than the login.
            cluster.faults.move_leader("_schemas", to=2)
        for stranger in (Registry(url), Registry(url, ("alice", "wrong"))):
            assert refusal(stranger.get, "/subjects") == 40101
        id = alice.register("orders-value", ORDER)
        alice.put("/config/orders-value", compatibility="FULL")
        admin.register("wages-key", ORDER)
        assert bob.get("/subjects") == bob.get(f"/schemas/ids/{id}/subjects") == ["orders-value"]
        assert [each["id"] for each in bob.get("/schemas")] == [id]
        assert bob.post("/subjects/orders-value", ORDER)["id"] == id
        assert refusal(bob.register, "orders-key", ORDER) == 40301
        assert refusal(bob.put, "/config/orders-value", compatibility="NONE") == 40301
        hidden = ["/subjects/wages-value/versions", "/subjects/absent-value/versions/1", "/config"]
        hidden += [
            "/subjects/shared/versions/1",
            "/schemas/ids/1",
            f"/schemas/guids/{wages['guid']}",
        ]
        assert {refusal(alice.get, path) for path in hidden} == {40301}
        assert refusal(alice.delete, "/subjects/orders-value") == 40301
        assert refusal(alice.register, "orders", ORDER) == 40301
        assert refusal(alice.put, "/config/orders-key", alias="wages-value") == 40301
        assert refusal(alice.put, "/mode/orders-key", mode="IMPORT") == 40301
        peeking = [reference("Wage", "wages-value")]
        assert refusal(alice.register, "orders-key", '"Wage"', references=peeking) == 42201
        cluster.reset()
        assert bob.get(f"/schemas/ids/{id}")["schema"] == ORDER
        assert refusal(bob.get, "/schemas/ids/1") == 40301
        assert refusal(bob.get, "/subjects/__kept/versions/1") == 40301
