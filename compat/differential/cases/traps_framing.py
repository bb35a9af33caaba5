"""Where frames, ApiVersions and Metadata are easy to get wrong."""

import struct

from harness.requests import batch, describe, values
from klamm.protocol.errors import ErrorCode as E

from ..messages import apis
from ..steps import NEWEST, await_each, new_topic, only_like_kafka, versions
from . import case

HELLO = {"client_software_name": "compat", "client_software_version": "1"}


def header(key, version):
    return struct.pack(">hhih", key, version, 7, 0)


@case
def a_parked_fetch_holds_up_later_requests(twin):
    topic = new_topic(twin)
    read = twin.send(apis.Fetch, topic.fetch_request({0: 0}, max_wait_ms=200, min_bytes=1), 12)
    write = twin.send(apis.Produce, topic.produce_request({0: batch(b"later")}), 9)
    assert values(twin.receive(apis.Fetch, 12, read).responses[0].partitions[0]) == []
    twin.receive(apis.Produce, 9, write)


@case
def an_unknown_key_a_wrong_version_or_a_bad_body_closes_the_connection(twin):
    for frame in (
        header(999, 0),
        header(-1, 0),
        header(apis.Metadata.key, 99) + bytes(10),
        header(apis.Metadata.key, 1),
        header(apis.Metadata.key, 1) + struct.pack(">ih", 1, 500),
        header(apis.Metadata.key, 9) + b"\0" + b"\xff" * 12,
    ):
        assert twin.send_frame(frame) is None


@case
def what_the_release_lacks_closes_the_connection(twin):
    """Each API that Klamm has beyond the release, in the versions next to the release's."""
    only_like_kafka(twin)
    for api in vars(apis).values():
        theirs = [version for key, version in twin.pair.kafka_serves if key == api.key]
        beside = {min(theirs) - 1, max(theirs) + 1} if theirs else {api.versions[0]}
        if api is not apis.ApiVersions and api.key < 1000:
            for version in sorted(beside.intersection(api.versions)):
                assert twin.call(api, {}, version) is None


@case
def the_client_id_keeps_its_fixed_length_prefix(twin):
    for client_id in (None, "", "é" * 200):
        for version in (8, 9):
            assert twin.another(client_id).ask(apis.Metadata, version, topics=[]).brokers


@case(releases=("3.9", "4.4"))
def a_nullable_struct_starts_with_a_byte(twin):
    name = new_topic(twin, 3).name
    fields = {"topics": [{"name": name}], "response_partition_limit": 2}
    first = twin.ask(apis.DescribeTopicPartitions, cursor=None, **fields)
    assert twin.ask(apis.DescribeTopicPartitions, cursor=first.next_cursor, **fields).topics


@case
def api_versions_has_a_plain_header_and_hides_features_that_may_be_off(twin):
    for version in versions(twin, apis.ApiVersions):
        assert twin.ask(apis.ApiVersions, version, **HELLO).api_keys


@case
def a_newer_client_learns_the_range_and_keeps_its_connection(twin):
    for version in (twin.version(apis.ApiVersions) + 1, 99):
        refusal = twin.send_frame(header(apis.ApiVersions.key, version) + b"\0\2a\2b\0")
        assert refusal.error_code == E.UNSUPPORTED_VERSION
        assert twin.ask(apis.Metadata, topics=[]).brokers


@case(releases=NEWEST)
def a_client_that_expects_another_broker_must_bootstrap_again(twin):
    own = twin.ask(apis.Metadata, topics=[]).cluster_id
    codes = [
        twin.ask(apis.ApiVersions, 5, cluster_id=cluster, node_id=node, **HELLO).error_code
        for cluster, node in ((own, 1), (own, 2), ("another", 1), (own, -1), (None, 1))
    ]
    assert codes[:3] == [E.NONE, E.REBOOTSTRAP_REQUIRED, E.REBOOTSTRAP_REQUIRED]


@case
def all_topics_is_the_empty_list_at_first_and_null_later(twin):
    new_topic(twin)
    assert twin.ask(apis.Metadata, 0, topics=[]).topics
    for version in versions(twin, apis.Metadata, since=1):
        assert twin.ask(apis.Metadata, version, topics=None).topics
        assert not twin.ask(apis.Metadata, version, topics=[]).topics


@case
def the_request_that_creates_a_topic_does_not_find_it(twin):
    for version in (0, 3, 4, twin.version(apis.Metadata)):
        name = twin.name(f"v{version}")
        if version >= 4:
            assert describe(twin, name, version, create=False).error_code
        assert describe(twin, name, version, create=True).error_code
        assert describe(twin, name, version).partitions


@case
def a_bad_topic_name_is_refused(twin):
    for name in ("", ".", "..", twin.name("a b"), twin.name("é"), twin.name("x" * 249)):
        assert describe(twin, name, create=True).error_code == E.INVALID_TOPIC_EXCEPTION
        describe(twin, name, create=False)


@case
def a_topic_is_looked_up_by_id_from_version_12(twin):
    for topic_id in (new_topic(twin).id, b"an unknown topic"):
        for version in versions(twin, apis.Metadata, since=10):
            twin.ask(apis.Metadata, version, topics=[{"topic_id": topic_id, "name": None}])


@case
def authorized_operations_come_only_when_asked_for(twin):
    topics = [{"name": new_topic(twin).name}]
    for version in versions(twin, apis.Metadata, since=8):
        for asked in (False, True):
            wishes = (
                "include_cluster_authorized_operations",
                "include_topic_authorized_operations",
            )
            reply = twin.ask(apis.Metadata, version, topics=topics, **dict.fromkeys(wishes, asked))
            assert (reply.topics[0].topic_authorized_operations != -(2**31)) == asked


@case
def a_topic_made_again_has_a_new_id(twin):
    old = new_topic(twin)
    old.append(batch(b"gone"))
    assert old.delete() == E.NONE

    def is_gone(aside):
        return old.name not in {each.name for each in aside.ask(apis.Metadata, topics=None).topics}

    await_each(twin, is_gone, "the deletion")
    new = new_topic(twin)
    assert new.id != old.id and new.end() == 0
    old.fetch(0)
