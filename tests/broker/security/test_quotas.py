"""Quotas, on virtual time."""

import pytest
import trio
from klamm.broker.api.caller import Caller
from klamm.broker.api.fetch.read import Read
from klamm.broker.api.router import Route
from klamm.broker.config import Settings
from klamm.broker.host.transport import send_all
from klamm.broker.metadata.encoding import decode_snapshot, encode_snapshot
from klamm.broker.metadata.image import Image
from klamm.broker.security.quotas import Quotas
from klamm.broker.server.throttle import Throttle
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_client_quotas as alter
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.metadata import METADATA, MetadataRequest, MetadataRequestTopic
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.messages.share_fetch import SHARE_FETCH, ShareFetchRequest
from klamm.protocol.records import Record, build_batch
from msgspec.structs import replace
from support.simulated import fetch_request, produce_request, simulated


async def limit(cluster, key, rate, name=None, kind="client-id"):
    entry = alter.EntryData(
        entity=[alter.EntityData(entity_type=kind, entity_name=name)],
        ops=[alter.OpData(key=key, value=rate or 0, remove=rate is None)],
    )
    request = alter.AlterClientQuotasRequest(entries=[entry])
    return (await cluster.request(alter.ALTER_CLIENT_QUOTAS, request)).entries[0].error_code


async def produce(cluster, client):
    batch = build_batch([Record(None, bytes(10_000))], cluster.now())
    return (await client.request(PRODUCE, produce_request("t", batch), 12)).throttle_time_ms


@simulated()
async def test_a_producer_is_told_to_wait_and_is_held_to_its_rate_if_it_does_not(cluster):
    await cluster.create_topic("t")
    await limit(cluster, "producer_byte_rate", 10_000, "greedy")
    assert decode_snapshot(encode_snapshot(cluster.image)) == cluster.image
    greedy, other = [await cluster.brokers[1].connect(name) for name in ("greedy", "other")]
    started = trio.current_time()
    pauses = [await produce(cluster, greedy) for _ in range(40)]
    assert pauses[:9] == [0] * 9
    assert 950 < pauses[-1] < 1050
    assert 29 < trio.current_time() - started < 30.5
    assert [await produce(cluster, other) for _ in range(20)] == [0] * 20
    await limit(cluster, "producer_byte_rate", None, "greedy")
    assert await produce(cluster, greedy) == 0


@simulated(brokers=2)
async def test_consumers_are_throttled_and_followers_are_not(cluster):
    await cluster.create_topic("t", replicas=2)
    await limit(cluster, "consumer_byte_rate", 2500)
    with trio.fail_after(2):
        for _ in range(20):
            await cluster.produce("t", bytes(10_000))
    client = await (await cluster.leader("t")).connect()
    replies = [await client.request(FETCH, fetch_request("t", 0), 12) for _ in range(5)]
    assert [fetched(each) // 10_000 for each in replies] == [2, 0, 2, 0, 2]
    assert [round(each.throttle_time_ms / 1000) for each in replies] == [0, 6, 0, 8, 0]


def fetched(reply):
    return sum(len(each.records) for topic in reply.responses for each in topic.partitions)


@simulated()
async def test_a_withheld_fetch_loses_nothing_and_a_new_connection_gains_nothing(cluster):
    async def fetch(client, offset, **session):
        return await client.request(FETCH, replace(fetch_request("t", offset), **session), 12)

    await cluster.create_topic("t")
    await limit(cluster, "consumer_byte_rate", 500)
    for _ in range(2):
        await cluster.produce("t", bytes(10_000))  # Twice what can be saved up.
    broker = cluster.brokers[1]
    client = await broker.connect()
    first = await fetch(client, 0, session_epoch=0)
    assert fetched(first) > 10_000
    other = await fetch(await broker.connect(), 1, session_epoch=0)
    assert (other.responses, other.session_id, other.throttle_time_ms > 0) == ([], 0, True)
    assert list(broker.services.fetch_sessions._sessions) == [first.session_id]

    held = await fetch(client, 1, session_id=first.session_id, session_epoch=1)
    assert (held.responses, held.session_id) == ([], first.session_id)
    last = await fetch(client, 1, session_id=first.session_id, session_epoch=2, topics=[])
    assert fetched(last) > 10_000


@simulated()
async def test_a_share_fetch_past_its_quota_acquires_nothing(cluster):
    await limit(cluster, "consumer_byte_rate", 500)
    caller = Caller(cluster.brokers[1].services, "PLAINTEXT", ("broker", 1), ("client", 1))
    route = Route(lambda *_: ShareFetchRequest(max_bytes=10**6), None, None, None)
    for spent, allowed in ((0, 5000), (6000, 0)):
        caller.quota("consumer_byte_rate").spend(spent, trio.current_time())
        measured = Throttle().measured(caller, route, SHARE_FETCH.key, 0)
        assert measured.decode(b"", 0).max_bytes == allowed


@pytest.mark.parametrize(
    ("key", "rate"),
    [
        ("connection_creation_rate", 5),
        ("request_percentage", 0),
        *(("producer_byte_rate", r) for r in (-1, 0.5, float("nan"))),
    ],
)
@simulated()
async def test_a_quota_that_would_not_be_enforced_is_refused(cluster, key, rate):
    assert await limit(cluster, key, rate) is ErrorCode.INVALID_REQUEST
    assert not cluster.image.quotas


def test_the_most_specific_quota_counts_and_decides_who_shares_it():
    user, client = ("user", "alice"), ("client-id", "app")
    any_user, any_client = ("user", None), ("client-id", None)
    order = [(client, user), (any_client, user), (user,), (client, any_user)]
    order += [(any_client, any_user), (any_user,), (client,), (any_client,)]
    for first, entity in enumerate(order):
        table = {each: {"key": rank + 1.0} for rank, each in enumerate(order) if rank >= first}
        quotas = Quotas(Settings({}), Image(quotas=table))
        bucket = quotas.bucket("key", "alice", "app", 0)
        assert bucket.rate == first + 1
        assert (quotas.bucket("key", "alice", "other", 0) is bucket) == (
            "client-id" not in dict(entity)
        )
        assert (quotas.bucket("key", "bob", "app", 0) is bucket) == ("user" not in dict(entity))


@simulated()
async def test_request_time_leaves_out_waits_and_a_debt_is_forgotten(cluster):
    await cluster.create_topic("t")
    await limit(cluster, "request_percentage", 50, "patient")
    await limit(cluster, "request_percentage", 1e-9, "greedy")
    patient, greedy = [await cluster.brokers[1].connect(name) for name in ("patient", "greedy")]
    waiting = fetch_request("t", 0, max_wait_ms=20_000, min_bytes=1)
    assert (await patient.request(FETCH, waiting, 12)).throttle_time_ms == 0
    started = trio.current_time()
    assert [await produce(cluster, greedy) for _ in range(5)] == [1000] * 5
    assert 4 <= trio.current_time() - started < 5.5
    await limit(cluster, "request_percentage", 50, "greedy")
    await trio.sleep(2)
    assert await produce(cluster, greedy) == 0


@simulated(settings={"num.partitions": "30"})
async def test_topics_made_on_demand_count_as_mutations(cluster):
    await limit(cluster, "controller_mutation_rate", 1)
    request = MetadataRequest(topics=[MetadataRequestTopic(name=name) for name in "ab"])
    for pause, made in ((0, ["a"]), (10, ["a"]), (10, ["a", "b"])):
        await trio.sleep(pause)
        await cluster.request(METADATA, request)
        assert list(cluster.image.topics) == made


async def is_served(cluster):
    try:
        await (await cluster.brokers[1].connect()).request(API_VERSIONS, ApiVersionsRequest(), 0)
    except OSError:
        return False
    return True


@pytest.mark.parametrize("prefix", ["", "listener.name.plaintext."])
def test_connections_past_the_brokers_rate_wait(prefix):
    @simulated(settings={f"{prefix}max.connection.creation.rate": "2"})
    async def check(cluster):
        started = trio.current_time()
        assert all([await is_served(cluster) for _ in range(40)])
        assert 9 < trio.current_time() - started < 11

    check()


@simulated(settings={"listener.name.plaintext.max.connections": "2"})
async def test_a_listener_may_have_its_own_limit_on_connections(cluster):
    assert [await is_served(cluster) for _ in range(3)] == [True, True, False]


@simulated()
async def test_an_address_past_its_rate_is_held_and_closed_at_no_cost_to_requests(cluster):
    await limit(cluster, "connection_creation_rate", 1, kind="ip")
    assert not cluster.brokers[1].services.quotas.table
    assert [await is_served(cluster) for _ in range(12)] == [True] * 10 + [False, True]


@simulated(settings={"connections.max.idle.ms": "5000"})
async def test_a_connection_that_works_off_its_backlog_under_a_quota_is_not_idle(cluster):
    await cluster.create_topic("t")
    await limit(cluster, "producer_byte_rate", 1000)
    client = await cluster.brokers[1].connect()
    request = produce_request("t", build_batch([Record(None, bytes(1000))], cluster.now()), acks=0)
    frames = [PRODUCE.encode_request(12, number, "test", request) for number in range(60)]
    await send_all(client._transport, b"".join(frames))

    await cluster.until(lambda: cluster.brokers[1].replica("t").log.end_offset == 60)


@simulated()
async def test_the_looks_of_a_waiting_fetch_count_as_request_time(cluster, monkeypatch):
    spent = 0.0

    def slow_look(read, first, look=Read.look):
        nonlocal spent
        spent += 0 if first else 60
        return look(read, first)

    monkeypatch.setattr(Read, "look", slow_look)
    monkeypatch.setattr("klamm.broker.server.throttle.perf_counter", lambda: spent)
    await cluster.create_topic("t")
    await limit(cluster, "request_percentage", 10)
    poll = fetch_request("t", 0, min_bytes=1, max_wait_ms=500)
    assert (await cluster.request(FETCH, poll, 12)).throttle_time_ms
