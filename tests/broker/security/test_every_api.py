"""Walks the registry, so that a new handler is covered without an edit here."""

import msgspec
import pytest
import trio
from klamm.broker.api.families import FAMILIES
from klamm.broker.api.registry import handler_of
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.sasl_handshake import SASL_HANDSHAKE, SaslHandshakeRequest
from support.probes import error_codes, probe
from support.security import ACLS_ON, as_user, protected
from support.simulated import simulated

APIS = [handler_of(key).api for key in FAMILIES]
GUARDED = protected("SASL_PLAINTEXT") | ACLS_ON | {"offsets.topic.num.partitions": "1"}
# These need no right in Kafka either. The listings leave out what the caller may not see.
OPEN = {"ApiVersions", "SaslHandshake", "SaslAuthenticate", "DescribeCluster"}
OPEN |= {f"{verb}DelegationToken" for verb in ("Create", "Renew", "Expire", "Describe")}
#: Older versions of these are listed, and refused to everyone.
OLDEST_SERVED = {"OffsetFetch": 1}
LISTINGS = {"ListGroups", "ListTransactions"}


@pytest.mark.parametrize("shaken", [False, True])
@simulated(settings=GUARDED)
async def test_no_api_serves_a_client_that_has_not_logged_in(cluster, shaken):
    answered = set()
    for api in APIS:
        version = api.versions[-1]
        client = await cluster.brokers[1].connect()
        if shaken:
            await client.request(SASL_HANDSHAKE, SaslHandshakeRequest(mechanism="PLAIN"))
        try:
            await client.request(api, probe(api, version, "t", bytes(16)), version)
            answered.add(api.name)
        except ConnectionError:
            pass
    assert answered == ({"SaslAuthenticate"} if shaken else {"ApiVersions", "SaslHandshake"})


@simulated(settings=GUARDED)
async def test_no_api_serves_a_client_without_the_right_or_tells_it_what_exists(cluster):
    broker = cluster.brokers[1]
    cluster.properties = as_user("admin")
    topic = await cluster.create_topic("real")
    await cluster.create_topic("__consumer_offsets")
    await cluster.produce("real", b"x")
    await trio.sleep(1)
    assert not error_codes(
        await broker.request(OFFSET_COMMIT, probe(OFFSET_COMMIT, 2, "real", topic.id), 2)
    )
    before = broker.image, [each.log.end_offset for each in broker.services.replicas.all()]
    alice = await broker.connect(properties=as_user("alice"))

    faults = []
    for api in (each for each in APIS if each.name not in OPEN):
        # Both ends of each range: names gave way to ids, and single items to lists.
        oldest = max(api.versions[0], OLDEST_SERVED.get(api.name, 0))
        for version in {oldest, api.versions[-1]}:
            real, fake = [
                await alice.request(api, probe(api, version, name, topic.id), version)
                for name in ("real", "fake")
            ]
            codes = {code.name for code in error_codes(real)}
            if api.name in LISTINGS:
                real = msgspec.structs.replace(real, **dict.fromkeys(unknown_filters(real)))
                refused = "real" not in repr(real)
            else:
                refused = codes and all(code.endswith("_AUTHORIZATION_FAILED") for code in codes)
                refused = refused and shown(fake).replace("fake", "real") == shown(real)
            lacks_error_field = version < api.versions[-1] and real == api.response()
            if not refused and not lacks_error_field:
                faults.append(f"{api.name} v{version}: {real}")
    assert not faults, "\n".join(faults)
    assert before == (
        broker.image,
        [each.log.end_offset for each in broker.services.replicas.all()],
    )


def shown(reply):
    return msgspec.json.encode(reply).decode()


def unknown_filters(reply):
    """The fields that only repeat the request."""
    return [name for name in reply.__struct_fields__ if name.startswith("unknown_")]
