"""SASL, on whole simulated brokers."""

import logging
import struct
from functools import partial

import pytest
import trio
from klamm.broker.config import ConfigError, Settings
from klamm.broker.host.transport import send_all
from klamm.broker.metadata.encoding import decode_snapshot, encode_snapshot
from klamm.broker.security import scram
from klamm.broker.security.exchange import LoginFailed
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_user_scram_credentials as alter
from klamm.protocol.messages import describe_configs as configs
from klamm.protocol.messages import describe_user_scram_credentials as describe
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.messages.sasl_authenticate import SASL_AUTHENTICATE, SaslAuthenticateRequest
from klamm.protocol.messages.sasl_handshake import SASL_HANDSHAKE, SaslHandshakeRequest
from support.security import ACLS_ON, PASSWORDS, WITH_PASSWORDS, as_user, jaas, protected
from support.simulated import simulated

SASL = protected("SASL_PLAINTEXT")


async def shake(client, mechanism, version=1):
    request = SaslHandshakeRequest(mechanism=mechanism)
    return await client.request(SASL_HANDSHAKE, request, version)


async def show(client, token):
    return await client.request(SASL_AUTHENTICATE, SaslAuthenticateRequest(auth_bytes=token))


def plain(user):
    return f"\0{user}\0{PASSWORDS[user]}".encode()


async def is_served(client):
    try:
        return bool((await client.request(METADATA, MetadataRequest(topics=[]))).brokers)
    except ConnectionError:
        return False


def principals(broker):
    return [each.caller.principal for each in broker.node.server.connections]


@pytest.mark.parametrize("mechanism", WITH_PASSWORDS)
@simulated(settings=SASL)
async def test_only_the_right_password_logs_in(cluster, mechanism):
    broker = cluster.brokers[1]
    assert await is_served(await broker.connect(properties=as_user("alice", mechanism)))
    assert principals(broker) == ["User:alice"]
    refusals = set()
    for user in ("alice", "nobody"):
        started = trio.current_time()
        with pytest.raises(LoginFailed, match="Authentication failed") as refusal:
            await broker.connect(properties=as_user(user, mechanism, password="wrong"))
        assert trio.current_time() - started >= 0.1
        refusals.add(str(refusal.value))
    assert len(refusals) == 1


@simulated(settings=SASL)
async def test_requests_sent_right_behind_the_login_share_its_fate(cluster):
    for token, served in [(plain("alice"), True), (b"\0alice\0no", False)]:
        client = await cluster.brokers[1].connect()
        frames = [
            SASL_HANDSHAKE.encode_request(1, 1, "x", SaslHandshakeRequest(mechanism="PLAIN")),
            SASL_AUTHENTICATE.encode_request(1, 2, "x", SaslAuthenticateRequest(auth_bytes=token)),
            METADATA.encode_request(1, 3, "x", MetadataRequest()),
        ]
        await send_all(client._transport, b"".join(frames))
        await client.receive(SASL_HANDSHAKE, 1, 1)
        await client.receive(SASL_AUTHENTICATE, 1, 2)
        if served:
            assert (await client.receive(METADATA, 1, 3)).brokers
        else:
            with pytest.raises(ConnectionError):
                await client.receive(METADATA, 1, 3)


@pytest.mark.parametrize("password", [PASSWORDS["bob"], "wrong"])
@simulated(settings=SASL)
async def test_after_handshake_version_0_tokens_are_bare_frames(cluster, password):
    async def ask(token):
        await send_all(client._transport, struct.pack(">i", len(token)) + token)
        await client._fill(length := memoryview(bytearray(4)))
        await client._fill(reply := memoryview(bytearray(int.from_bytes(length))))
        return bytes(reply)

    client = await cluster.brokers[1].connect()
    assert not (await shake(client, "SCRAM-SHA-256", 0)).error_code
    if password == "wrong":
        with pytest.raises(ConnectionError):
            await scram.prove("SCRAM-SHA-256", "bob", password, ask)
    else:
        await scram.prove("SCRAM-SHA-256", "bob", password, ask)
        assert await is_served(client)


async def test_an_unknown_user_has_the_same_salt_in_every_process(monkeypatch):
    stored = {"u": scram.new_credential("SCRAM-SHA-256", "pw")}

    async def salt(user, process):
        monkeypatch.setattr(scram, "_PROCESS_KEY", process)
        exchange = scram.ScramExchange("SCRAM-SHA-256", stored.get, stored.values())
        return (await exchange.step(b"n,,n=%s,r=own" % user))[0].split(b",")[1]

    assert await salt(b"x", b"one") == await salt(b"x", b"other") != await salt(b"y", b"one")


@pytest.mark.parametrize(
    ("nonce", "accepted"), [("{own}{full}", True), ("x{full}", False), ("{own}", False)]
)
async def test_scram_takes_only_its_own_nonce_or_old_librdkafkas(nonce, accepted):
    mechanism = "SCRAM-SHA-256"
    credential = scram.new_credential(mechanism, "pw")
    exchange = scram.ScramExchange(mechanism, {"u": credential}.get)
    challenge = (await exchange.step(b"n,,n=u,r=own"))[0].decode()
    final = "c=biws,r=" + nonce.format(own="own", full=challenge.split(",")[0][2:])
    salted = scram.salted_password(mechanism, "pw", credential.salt, 4096)
    sign = partial(scram.hmac.digest, digest="sha256")
    signature = sign(credential.stored_key, f"n=u,r=own,{challenge},{final}".encode())
    message = f"{final},p={scram._base64(scram._xor(sign(salted, b'Client Key'), signature))}"
    if accepted:
        assert (await exchange.step(message.encode()))[1].user == "u"
    else:
        with pytest.raises(LoginFailed, match="nonce"):
            await exchange.step(message.encode())


@simulated(settings=SASL)
async def test_before_a_login_frames_are_small_and_time_is_short(cluster):
    large, slow = [await cluster.brokers[1].connect() for _ in range(2)]
    await send_all(large._transport, struct.pack(">i", 512 * 1024 + 1))
    await trio.sleep(1)
    assert (large.still_open(), slow.still_open()) == (False, True)
    await trio.sleep(60)
    assert not slow.still_open()


@simulated(settings=SASL)
async def test_unread_replies_do_not_stretch_the_time_for_a_login(cluster):
    deaf = await cluster.brokers[1].connect()
    frames = API_VERSIONS.encode_request(0, 1, "x", ApiVersionsRequest()) * 3000
    await send_all(deaf._transport, frames)
    await trio.sleep(30)
    [connection] = cluster.brokers[1].node.server.connections
    assert connection._outbox.size
    await trio.sleep(31)
    assert not cluster.brokers[1].node.server.connections


@simulated(settings=SASL)
async def test_a_login_that_came_in_pieces_is_not_taken_for_a_stalled_request(cluster):
    client = await cluster.brokers[1].connect()
    await shake(client, "PLAIN")
    request = SaslAuthenticateRequest(auth_bytes=plain("bob"))
    frame = SASL_AUTHENTICATE.encode_request(1, 9, "x", request)
    for part in (frame[:9], frame[9:]):
        await send_all(client._transport, part)
        await trio.sleep(1)
    await client.receive(SASL_AUTHENTICATE, 1, 9)
    await trio.sleep(120)
    assert await is_served(client)


@simulated(settings=SASL | {"listener.name.plaintext.plain.connections.max.reauth.ms": "5000"})
async def test_a_login_runs_out_unless_the_same_user_renews_it(cluster):
    async def log_in(client, user):
        await shake(client, "PLAIN")
        return await show(client, plain(user))

    broker = cluster.brokers[1]
    lapsed, renewed, swapped, halfway = clients = [await broker.connect() for _ in range(4)]
    for client in clients:
        assert (await log_in(client, "alice")).session_lifetime_ms == 5000
    await shake(halfway, "PLAIN")
    assert not await is_served(halfway)
    by_itself = await broker.connect(properties=as_user("bob"))
    await trio.sleep(6)

    assert not (await log_in(renewed, "alice")).error_code
    assert (await log_in(swapped, "admin")).error_code is ErrorCode.SASL_AUTHENTICATION_FAILED
    served = [await is_served(each) for each in (lapsed, renewed, swapped, by_itself)]
    assert served == [False, True, False, True]


@simulated(settings=SASL | {"connections.max.reauth.ms": "60000"})
async def test_a_login_is_renewed_at_most_once_a_second(cluster):
    client, codes = await cluster.brokers[1].connect(properties=as_user("alice")), []
    for pause in (0, 0.9, 0.2):
        await trio.sleep(pause)
        codes.append((await shake(client, "PLAIN")).error_code)
        if not codes[-1]:
            assert not (await show(client, plain("alice"))).error_code
        assert await is_served(client)
    assert codes == [ErrorCode.NONE, ErrorCode.ILLEGAL_SASL_STATE, ErrorCode.NONE]


@simulated(settings=SASL)
async def test_scram_users_are_kept_salted_and_beat_those_of_the_settings(cluster):
    broker, mechanism = cluster.brokers[1], "SCRAM-SHA-512"
    salted = scram.salted_password(mechanism, "new", b"salt", 8192)
    users = ("alice", "a,b=c")
    upsert = partial(alter.ScramCredentialUpsertion, mechanism=2, iterations=8192, salt=b"salt")
    request = alter.AlterUserScramCredentialsRequest(
        upsertions=[upsert(name=user, salted_password=salted) for user in users]
    )
    with await broker.connect(properties=as_user("admin")) as admin:
        await admin.request(alter.ALTER_USER_SCRAM_CREDENTIALS, request)
    snapshot = encode_snapshot(broker.image)
    assert salted not in snapshot
    assert decode_snapshot(snapshot) == broker.image
    await broker.restart()

    for user in users:
        client = await broker.connect(properties=as_user(user, mechanism, password="new"))
    with pytest.raises(LoginFailed):
        await broker.connect(properties=as_user("alice", mechanism))
    deletion = alter.ScramCredentialDeletion(name="a,b=c", mechanism=2)
    request = alter.AlterUserScramCredentialsRequest(deletions=[deletion])
    await client.request(alter.ALTER_USER_SCRAM_CREDENTIALS, request)
    with pytest.raises(LoginFailed):
        await broker.connect(properties=as_user("a,b=c", mechanism, password="new"))
    # That would bring back the password of her JAAS entry.
    request.deletions[0].name = "alice"
    [refused] = (await client.request(alter.ALTER_USER_SCRAM_CREDENTIALS, request)).results
    assert refused.error_code is ErrorCode.POLICY_VIOLATION
    request = describe.DescribeUserScramCredentialsRequest(users=None)
    [left] = (await client.request(describe.DESCRIBE_USER_SCRAM_CREDENTIALS, request)).results
    assert (left.user, left.credential_infos[0].iterations) == ("alice", 8192)


def test_users_come_from_a_jaas_file(tmp_path):
    path = tmp_path / "jaas.conf"
    path.write_text(
        f"KafkaServer {{ {jaas('PLAIN', user_alice='general')} }}; // not this one\n"
        f"plaintext.KafkaServer {{ /* its own */\n {jaas('PLAIN', user_alice='own')}\n}};"
    )
    settings = {
        "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "java.security.auth.login.config": str(path),
    }

    @simulated(settings=settings)
    async def scenario(cluster):
        await cluster.brokers[1].connect(properties=as_user("alice", password="own"))
        with pytest.raises(LoginFailed):
            await cluster.brokers[1].connect(properties=as_user("alice", password="general"))

    scenario()


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"sasl.enabled.mechanisms": ""}, "needs sasl.enabled.mechanisms"),
        ({"sasl.enabled.mechanisms": "PLAIN,GSSAPI"}, "GSSAPI"),
        ({"sasl.enabled.mechanisms": "OAUTHBEARER"}, "no unsigned token"),
        ({"listener.name.plaintext.plain.sasl.jaas.config": ""}, "needs username and password"),
        ({"listener.name.plaintext.plain.sasl.jaas.config": 'a required b="s3cret'}, "not valid"),
        ({"listener.name.plaintext.plain.sasl.server.callback.handler.class": "a.B"}, "a.B"),
        ({"sasl.mechanism.inter.broker.protocol": ""}, "inter.broker.protocol must be"),
        ({"listener.security.protocol.map": "PLAINTEXT:SASL_SSL"}, "needs ssl.keystore"),
    ],
)
def test_incomplete_settings_stop_the_start(changes, complaint):
    with pytest.RaisesGroup(
        pytest.RaisesExc(ConfigError, match=complaint, check=lambda e: "s3cret" not in str(e)),
        flatten_subgroups=True,
    ):
        simulated(settings=SASL | changes, zookeeper=True)(lambda cluster: None)()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("ssl.client.auth", "required"),
        ("ssl.truststore.location", "narrow.pem"),
        ("sasl.enabled.mechanisms", "PLAIN"),
        ("plain.connections.max.reauth.ms", "1000"),
        ("oauthbearer.sasl.oauthbearer.expected.issuer", "us"),
    ],
)
def test_protection_for_a_listener_that_is_not_there_stops_the_start(key, value):
    given = SASL | {"controller.listener.names": "CONTROLLER"}
    for listener in ("plaintext", "PLAINTEXT", "controller"):
        Settings(given | {f"listener.name.{listener}.{key}": value})
    with pytest.raises(ConfigError, match="names none of the listeners"):
        Settings(given | {f"listener.name.ssl.{key}": value})


@pytest.mark.parametrize("key", ["ssl.keystore.password", "max.connections"])
def test_other_settings_for_a_listener_that_is_not_there_are_named(key, caplog):
    given = {f"listener.name.{listener}.{key}": "1234" for listener in ("plaintext", "typo")}
    Settings(SASL | given).warn_of_idle_keys()
    assert caplog.messages == [f"Ignoring 'listener.name.typo.{key}': no listener has that name"]


@simulated(brokers=2, settings=protected("SASL_SSL", "SCRAM-SHA-256") | ACLS_ON)
async def test_no_secret_is_logged_described_or_kept_in_zookeeper(cluster, caplog):
    caplog.set_level(logging.DEBUG)
    broker = cluster.brokers[1]
    for mechanism in WITH_PASSWORDS:
        with pytest.raises(LoginFailed):
            await broker.connect(properties=as_user("bob", mechanism, "SASL_SSL", "a-s3cret"))
    admin = await broker.connect(properties=as_user("admin", protocol="SASL_SSL"))
    asked = configs.DescribeConfigsResource(
        resource_type=4, resource_name="1", configuration_keys=None
    )
    request = configs.DescribeConfigsRequest(resources=[asked], include_synonyms=True)
    described = repr(await admin.request(configs.DESCRIBE_CONFIGS, request))

    assert "ssl.keystore.key" in described
    assert "login failed" in caplog.text
    for text in (described, caplog.text, repr(cluster.image)):
        assert "s3cret" not in text
        assert "PRIVATE KEY" not in text
