"""Logins, and the text that an operator writes."""

import functools
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import trio
from klamm.broker.config import ConfigError, Settings, load_settings
from klamm.broker.config.describe import describe_broker_configs
from klamm.broker.config.keys.security import LinkKeys
from klamm.broker.config.values import write_value
from klamm.broker.security import jaas, plain, scram
from klamm.broker.security.exchange import LoginFailed
from klamm.broker.security.oauth import OAuthExchange, TokenVerifier
from klamm.broker.security.subjects import SubjectRules
from support import security

from .damage import garbled

_NOW = 1_800_000_000
_SCRAM = "SCRAM-SHA-256"
_EXAMPLES = {
    "listeners": "A://[::1]:9092,SSL://:9093",
    "advertised.listeners": "PLAINTEXT://host:9092",
    "listener.security.protocol.map": "A:SASL_SSL",
    "controller.quorum.voters": "1@localhost:9093",
    "process.roles": "broker,controller",
    "create.topics": "a:1:1:compact,b",
    "max.connections.per.ip.overrides": "127.0.0.1:5,[::1]:6",
    "listener.name.a.plain.sasl.jaas.config": "a required;",
    "listener.name.plaintext.max.connections": "5",
    "port": "9092",
    "advertised.host.name": "host",
}


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="klamm-fuzz-")


@functools.cache
def _secrets():
    path = Path(_folder().name, "keys.json")
    path.write_text(security.key_set("first"))
    given = {"sasl.oauthbearer.jwks.endpoint.url": path.as_uri()}
    tokens = TokenVerifier(LinkKeys([given]), SimpleNamespace(now=lambda: _NOW * 1000), "A")
    trio.run(tokens.read_keys)
    return tokens, security.token("alice", _NOW, aud=None), scram.new_credential(_SCRAM, "pw")


def sasl(random):
    """One message of a login is damaged, in either direction. Nobody gets in as another."""
    tokens, token, credential = _secrets()
    exchange, prove = random.choice(
        [
            (plain.PlainExchange({"alice": "pw"}), functools.partial(plain.prove, "alice", "pw")),
            (
                scram.ScramExchange(_SCRAM, {"alice": credential}.get),
                functools.partial(scram.prove, _SCRAM, "alice", "pw"),
            ),
            (
                OAuthExchange(tokens),
                lambda ask: ask(f"n,,\x01auth=Bearer {token}\x01\x01".encode()),
            ),
        ]
    )
    fates = [True, False, False, False]
    if isinstance(exchange, scram.ScramExchange):
        random.shuffle(fates)

    def carry(message):
        return garbled(message.decode(), random).encode() if fates.pop(0) else message

    async def ask(message):
        reply, identity = await exchange.step(carry(message))
        assert identity is None or identity.user == "alice"
        return carry(reply)

    with suppress(LoginFailed):
        trio.run(prove, ask)


def jaas_text(random):
    entry = security.jaas("PLAIN", username="a", password='s3cret\\"', user_b="s3cret")
    for read, text in (
        (jaas.read_entries, entry),
        (lambda text: jaas.read_sections(text, "file"), f"/* a */ A {{ {entry} }}; // b\nB {{}};"),
    ):
        try:
            read(garbled(text, random))
        except ConfigError as error:
            assert "s3cret" not in str(error)


def settings(random):
    keys = random.sample(list(Settings.KEYS.values()), 2)
    given = {key.name: write_value(key.default) or "1" for key in keys}
    given |= random.sample(list(_EXAMPLES.items()), 2)
    name = random.choice(list(given))
    given[name] = garbled(given[name], random)
    text = "".join(f"{name}={value}\n" for name, value in given.items())
    path = Path(_folder().name, "server.properties")
    path.write_text(garbled(text, random) if random.random() < 0.3 else text)
    variables = {f"KAFKA_{name.upper().replace('.', '_')}": text for name, text in given.items()}
    with suppress(ConfigError):
        loaded = load_settings(*random.choice([(str(path), {}), (None, variables)]), {})
        # What was accepted can be used.
        assert loaded.listener_limit("PLAINTEXT", "max.connections") >= 0
        describe_broker_configs(loaded)
    with suppress(ConfigError):
        SubjectRules(garbled("RULE:^CN=(.*?),O=(a)$/$1@$2/L,DEFAULT", random)).user("CN=x,O=a")
