"""OAUTHBEARER. The only server that these tests ask is their own, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import jwt
import pytest
import trio
from klamm.broker.config import ConfigError
from klamm.broker.config.keys.security import LinkKeys
from klamm.broker.security.exchange import LoginFailed
from klamm.broker.security.oauth import OAuthExchange, TokenSource, TokenVerifier
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from support.security import jaas, key_set, protected, token
from support.simulated import simulated

NOW = 1_800_000_000
CLOCK = SimpleNamespace(now=lambda: NOW * 1000)


def settings_for(url):
    return {
        "sasl.oauthbearer.jwks.endpoint.url": url,
        "sasl.oauthbearer.expected.audience": "other,kafka",
        "sasl.oauthbearer.expected.issuer": "us",
    }


async def verifier(url):
    tokens = TokenVerifier(LinkKeys([settings_for(url)]), CLOCK, "A")
    await tokens.read_keys()
    return tokens


@pytest.fixture
def keys(tmp_path):
    path = tmp_path / "keys.json"
    path.write_text(key_set("first"))
    return path


@pytest.fixture
def issuer():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            self.send_response(200 if self.path == "/keys?v=1" else 302)
            self.send_header("Location", "/keys?v=1")
            self.end_headers()
            self.wfile.write(key_set("first").encode())

        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            seen.append((self.headers["Authorization"], form))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token("app", NOW)}).encode())

    seen = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", seen=seen)
        server.shutdown()


async def test_only_a_signed_current_token_for_us_is_taken(keys):
    tokens = await verifier(keys.as_uri())
    identity = await tokens.verify(token("alice", NOW))
    assert (identity.user, identity.expires_at) == ("alice", (NOW + 3600) * 1000)
    claims = jwt.decode(token("alice", NOW), options={"verify_signature": False})
    for bad in (
        token("alice", NOW, signer="second"),
        token("alice", NOW, key="second"),
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, keys.read_text()[10:], "HS256", {"kid": "first"}),
        *(token("alice", NOW, exp=end) for end in (NOW - 31, None, "soon", float("nan"))),
        token("alice", NOW, nbf=NOW + 31),
        *(token("alice", NOW, aud=audience) for audience in ("them", None)),
        *(token("alice", NOW, iss=name) for name in ("them", "u", None)),
        *(token(user, NOW) for user in (None, " ", 7)),
        "",
    ):
        with pytest.raises(LoginFailed):
            await tokens.verify(bad)


async def test_an_unknown_key_has_the_set_read_again_but_not_often(keys, autojump_clock):
    tokens = await verifier(keys.as_uri())
    keys.write_text(key_set("second"))
    with pytest.raises(LoginFailed):
        await tokens.verify(token("alice", NOW, key="second"))
    await trio.sleep(11)
    assert (await tokens.verify(token("alice", NOW, key="second"))).user == "alice"
    with pytest.raises(LoginFailed):
        await tokens.verify(token("alice", NOW))
    keys.unlink()
    await trio.sleep(4000)
    assert (await tokens.verify(token("alice", NOW, key="second"))).user == "alice"


async def test_keys_and_tokens_come_over_http_and_no_redirect_is_followed(issuer):
    with pytest.raises(ConfigError, match="status 302"):
        await verifier(f"{issuer.url}/moved")
    exchange, users = OAuthExchange(await verifier(f"{issuer.url}/keys?v=1")), []

    async def ask(message):
        reply, identity = await exchange.step(message)
        users.append(identity.user)
        return reply

    endpoint = LinkKeys([{"sasl.oauthbearer.token.endpoint.url": f"{issuer.url}/token"}])
    await TokenSource(endpoint, {"clientId": "a", "clientSecret": "b", "scope": "c"}).prove(ask)
    assert users == ["app"]
    posted = ("Basic YTpi", b"grant_type=client_credentials&scope=c")
    assert issuer.seen == ["/moved", "/keys?v=1", posted]


def test_a_login_ends_with_its_token(keys, tmp_path):
    held = tmp_path / "token"
    properties = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url": held.as_uri(),
    }
    settings = settings_for(keys.as_uri()) | {"sasl.enabled.mechanisms": "OAUTHBEARER"}

    @simulated(settings=protected("SASL_PLAINTEXT") | settings)
    async def scenario(cluster):
        now = cluster.now() // 1000
        held.write_text(token("alice", now, exp=now + 100))
        client = await cluster.brokers[1].connect(properties=properties)
        held.write_text(token("alice", now, exp=now + 200))
        await trio.sleep(150)
        assert (await client.request(METADATA, MetadataRequest())).brokers
        await trio.sleep(100)
        with pytest.raises(LoginFailed, match="invalid_token"):
            await client.request(METADATA, MetadataRequest())

    scenario()


UNSIGNED = protected("SASL_PLAINTEXT", "OAUTHBEARER") | {
    "sasl.enabled.mechanisms": "OAUTHBEARER",
    "listener.name.plaintext.oauthbearer.sasl.jaas.config": jaas(
        "OAUTHBEARER", unsecuredLoginStringClaim_sub="admin", unsecuredLoginLifetimeSeconds=10**9
    ),
}


def test_brokers_log_in_with_unsigned_tokens_and_warn_of_them(caplog):
    @simulated(brokers=2, settings=UNSIGNED)
    async def scenario(cluster):
        await cluster.brokers[1].services.peers.request(2, METADATA, MetadataRequest())

    scenario()
    assert "anyone can log in as any user" in caplog.text


@pytest.mark.parametrize(
    "sign",
    [
        "sasl.oauthbearer.expected.audience",
        "sasl.oauthbearer.expected.issuer",
        "sasl.oauthbearer.token.endpoint.url",
        "sasl.oauthbearer.jwks.endpoint.url",
        "listener.name.plaintext.oauthbearer.sasl.server.callback.handler.class",
        "listener.name.misspelt.oauthbearer.sasl.server.callback.handler.class",
        "listener.name.misspelt.sasl.oauthbearer.jwks.endpoint.url",
    ],
)
def test_unsigned_tokens_are_no_fallback_for_a_listener_that_was_meant_to_verify(sign, tmp_path):
    handler = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
    text = handler if sign.endswith("class") else (tmp_path / "absent").as_uri()
    with pytest.RaisesGroup(ConfigError, flatten_subgroups=True, allow_unwrapped=True):
        simulated(settings=UNSIGNED | {sign: text})(lambda cluster: None)()
