"""Stores and listeners that change while brokers run."""

import pytest
import trio
from klamm.broker.cluster.connection import BrokerConnection
from klamm.broker.config import ConfigError
from klamm.broker.controller.peer_watch import UNREACHABLE_SECONDS
from klamm.broker.security.credentials import Credentials
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import incremental_alter_configs as altering
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from support.security import as_user, authority, jaas, protected, showing, trusting
from support.simulated import PORT, simulated

OWN = "listener.name.plaintext."
WAY_OUT = "ignore.stored.listener.changes"
TLS = {"security.protocol": "SSL"}


async def alter(broker, values, properties=None, name=None):
    configs = [
        altering.AlterableConfig(name=key, config_operation=int(text is None), value=text)
        for key, text in values.items()
    ]
    name = str(broker.id) if name is None else name
    resource = altering.AlterConfigsResource(resource_type=4, resource_name=name, configs=configs)
    request = altering.IncrementalAlterConfigsRequest(resources=[resource])
    with await broker.connect(properties=properties) as client:
        response = await client.request(altering.INCREMENTAL_ALTER_CONFIGS, request)
    return response.responses[0].error_code


def own(settings):
    return {OWN + name: text for name, text in settings.items()}


@simulated(brokers=2, settings=protected("SSL") | {"ssl.client.auth": "required"})
async def test_a_cluster_moves_to_a_new_authority_in_the_right_order_only(cluster):
    pems = (authority(name).cert_pem.bytes().decode() for name in ("trusted", "next"))
    both = {"ssl.truststore.certificates": "".join(pems)}
    old, new = (TLS | trusting(name) | showing("alice", name) for name in ("trusted", "next"))
    first, second = cluster.brokers.values()
    kept = await first.connect(properties=old)
    assert await alter(first, own(showing("broker", "next")), old) is ErrorCode.INVALID_REQUEST
    for broker in (first, second):
        assert not await alter(broker, own(both), old)
    assert await alter(first, own(showing("other", "next")), old) is ErrorCode.INVALID_REQUEST
    for broker in (first, second):
        assert not await alter(broker, own(showing("broker", "next")), old)
    for broker in (first, second):
        assert not await alter(broker, own(trusting("next")), new)
    await kept.request(METADATA, MetadataRequest())
    assert "PRIVATE KEY" not in repr(cluster.image)

    await second.restart()
    for broker, peer in ((first, 2), (second, 1)):
        with pytest.raises(OSError):
            await broker.connect(properties=old)
        with await broker.services.peers.connect(peer) as client:
            await client.request(METADATA, MetadataRequest())

    await trio.sleep(2 * UNREACHABLE_SECONDS)
    assert not any(each.unreachable_from for each in cluster.image.brokers.values())
    await second.crash()
    await cluster.until(lambda: not first.image.is_live(2), timeout=1)  # Its session takes 6 s.


def one_more(broker):
    started = broker.services.settings.static["listeners"]
    return {
        "listeners": f"{started},MORE://{broker.name}:{PORT + 1}",
        "listener.security.protocol.map": "MORE:SASL_PLAINTEXT",
        "listener.name.more.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.more.plain.sasl.jaas.config": jaas("PLAIN", user_bob="bob-s3cret"),
    }


async def connect_to_it(cluster, broker):
    credentials = Credentials.from_properties(as_user("bob"))
    network = cluster.network.interface("client")
    return await BrokerConnection.connect(network, broker.name, PORT + 1, "test", credentials)


@simulated(brokers=2)
async def test_an_added_listener_is_advertised_survives_a_restart_and_can_be_removed(cluster):
    for broker in cluster.brokers.values():
        assert not await alter(broker, one_more(broker))
    assert "s3cret" not in repr(cluster.image)
    await broker.restart()
    client = await connect_to_it(cluster, broker)
    told = await client.request(METADATA, MetadataRequest())
    assert [each.port for each in told.brokers] == [PORT + 1] * 2
    changed = {"listener.name.more.plain.sasl.jaas.config": jaas("PLAIN", user_eve="x")}
    assert await alter(broker, changed) is ErrorCode.INVALID_REQUEST

    assert not await alter(broker, dict.fromkeys(one_more(broker)))
    assert list(broker.image.brokers[broker.id].endpoints) == ["PLAINTEXT"]
    for attempt in (client.request(METADATA, MetadataRequest()), connect_to_it(cluster, broker)):
        with pytest.raises(OSError):
            await attempt


@simulated()
async def test_the_admin_api_refuses_a_placeholder_as_a_password(cluster):
    broker = cluster.brokers[1]
    entry = {"listener.name.more.plain.sasl.jaas.config": jaas("PLAIN", user_eve="${env:HOME}")}
    assert await alter(broker, one_more(broker) | entry) is ErrorCode.INVALID_REQUEST
    assert not await alter(broker, one_more(broker))


async def assert_stays_down(cluster, broker, cause):
    epoch = cluster.image.brokers[broker.id].epoch
    with pytest.raises(ExceptionGroup) as failure:
        await broker.start()
    assert failure.group_contains(ConfigError, match=f"{cause}.*{WAY_OUT}")
    assert cluster.image.brokers[broker.id].epoch == epoch
    broker.node = None


@simulated(brokers=2, settings=protected("SSL") | {"ssl.client.auth": "required"})
async def test_a_narrowed_trust_store_never_widens_by_itself(cluster, tmp_path):
    narrow = trusting()["ssl.truststore.certificates"]
    wide = narrow + trusting("shut out")["ssl.truststore.certificates"]
    insider, outsider = (TLS | trusting() | showing("bob", by) for by in ("trusted", "shut out"))
    broker, store = cluster.brokers[2], tmp_path / "ca.pem"
    broker.settings["ssl.truststore.certificates"] = wide
    await broker.restart()
    await broker.connect(properties=outsider)
    store.write_text(narrow)
    assert not await alter(broker, own({"ssl.truststore.location": str(store)}), insider)
    with pytest.raises(OSError):
        await broker.connect(properties=outsider)

    await broker.stop()
    store.unlink()
    await assert_stays_down(cluster, broker, "ca.pem")
    store.write_text(narrow)
    await broker.start()
    await broker.connect(properties=insider)
    with pytest.raises(OSError):
        await broker.connect(properties=outsider)


@simulated()
async def test_a_change_that_is_stored_and_not_in_force_is_no_success(cluster, monkeypatch):
    async def passes(per_broker):
        """As when the port is taken just after the check."""

    broker = cluster.brokers[1]
    monkeypatch.setattr(broker.services.listeners(), "check", passes)
    broker.services.host.network.listen(broker.name, PORT + 1)
    assert await alter(broker, one_more(broker)) is ErrorCode.INVALID_CONFIG


@simulated(brokers=2)
async def test_a_broker_that_has_lost_its_key_can_be_given_the_secret_again(cluster, caplog):
    broker = cluster.brokers[2]
    assert not await alter(broker, one_more(broker))
    await broker.stop()
    broker.wipe()
    await assert_stays_down(cluster, broker, "settings-key")
    broker.settings[WAY_OUT] = "true"
    await broker.start()
    assert "not in force: 'listener" in caplog.text
    with pytest.raises(OSError):
        await connect_to_it(cluster, broker)
    assert not await alter(broker, one_more(broker))
    await connect_to_it(cluster, broker)
    del broker.settings[WAY_OUT]
    await broker.restart()
    await connect_to_it(cluster, broker)


@simulated(settings=protected("SSL"))
async def test_what_could_not_take_effect_is_refused_and_not_stored(cluster, tmp_path):
    cluster.properties, broker = TLS | trusting(), cluster.brokers[1]
    started = broker.services.settings.static["listeners"]
    for values in (
        own({"ssl.keystore.key": "junk"}),
        own({"ssl.client.auth": "required"}),
        {f"listener.name.typo.{name}": text for name, text in trusting().items()},
        own({"sasl.oauthbearer.jwks.endpoint.url": tmp_path.as_uri()}),
        {"ssl.keystore.location": str(tmp_path)},
        {"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT"},
        {"listeners": started.replace("PLAINTEXT", "SSL")},
        {"listeners": f"{started},{started.replace('PLAINTEXT', 'SSL')}"},
        {"listeners": f"{started},SASL_SSL://{broker.name}:{PORT + 1}"},
    ):
        assert await alter(broker, values) is ErrorCode.INVALID_REQUEST, values
    assert await alter(broker, own(showing("broker")), name="") is ErrorCode.INVALID_REQUEST
    await trio.sleep(5)
    assert not cluster.image.configs
