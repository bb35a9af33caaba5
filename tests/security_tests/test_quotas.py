"""Byte-rate quotas, on virtual time."""

import pytest
import trio
from klamm.broker.config import Settings
from klamm.broker.metadata.encoding import decode_snapshot, encode_snapshot
from klamm.broker.metadata.image import Image
from klamm.broker.security.quotas import Quotas
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_client_quotas as alter
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from support.simulated import fetch_request, produce_request, simulated


async def limit(cluster, key, rate, client_id=None):
    entry = alter.EntryData(
        entity=[alter.EntityData(entity_type="client-id", entity_name=client_id)],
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
    replies = [await client.request(FETCH, fetch_request("t", 0), 12) for _ in range(3)]
    assert [len(each.responses[0].partitions[0].records) // 10_000 for each in replies] == [2] * 3
    assert [round(each.throttle_time_ms / 1000) for each in replies] == [0, 6, 8]


@pytest.mark.parametrize(
    ("key", "rate"),
    [("request_percentage", 5), *(("producer_byte_rate", r) for r in (-1, 0.5, float("nan")))],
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
