"""Frames, request headers and ApiVersions."""

import struct

import pytest
from harness.requests import batch, each_version, values
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.messages.share_fetch import SHARE_FETCH


def hello(**fields):
    return ApiVersionsRequest(client_software_name="compat", client_software_version="1", **fields)


def framed(body):
    return struct.pack(">i", len(body)) + body


def header(key, version):
    return struct.pack(">hhih", key, version, 7, 0)


def test_pipelined_requests_are_answered_in_order_and_see_earlier_writes(wire, log):
    pending = []
    for number in range(20):
        write = wire.send(PRODUCE, log.produce_request({0: batch(b"%d" % number)}), 9)
        pending.append((write, wire.send(FETCH, log.fetch_request({0: number}), 12)))
    for number, (write, read) in enumerate(pending):
        [written] = wire.receive(PRODUCE, 9, write).responses[0].partition_responses
        assert written.base_offset == number
        assert values(wire.receive(FETCH, 12, read).responses[0].partitions[0]) == [b"%d" % number]


def test_a_parked_fetch_holds_up_later_requests(wire, log):
    read = wire.send(FETCH, log.fetch_request({0: 0}, max_wait_ms=300, min_bytes=1), 12)
    write = wire.send(PRODUCE, log.produce_request({0: batch(b"later")}), 9)
    assert values(wire.receive(FETCH, 12, read).responses[0].partitions[0]) == []
    assert wire.receive(PRODUCE, 9, write).responses[0].partition_responses[0].base_offset == 0


def test_a_request_may_arrive_a_byte_at_a_time(wire, log):
    for byte in PRODUCE.encode_request(9, 5, "slow", log.produce_request({0: batch(b"a")})):
        wire.socket.sendall(bytes([byte]))
    wire.receive(PRODUCE, 9, 5)
    assert values(log.fetch(0)) == [b"a"]


BAD_FRAMES = {
    "unknown key": framed(header(999, 0)),
    "negative key": framed(header(-1, 0)),
    "a controller's key": framed(header(63, 0) + bytes(40)),
    "version too new": framed(header(METADATA.key, 99) + bytes(10)),
    "version too old": framed(header(SHARE_FETCH.key, 0) + bytes(20)),
    "empty frame": framed(b""),
    "half a header": framed(header(METADATA.key, 1)[:5]),
    "no body": framed(header(METADATA.key, 1)),
    "array longer than the frame": framed(header(METADATA.key, 1) + struct.pack(">i", 2**30)),
    "string longer than the frame": framed(header(METADATA.key, 1) + struct.pack(">ih", 1, 500)),
    "null where none may be": framed(header(METADATA.key, 0) + struct.pack(">i", -1)),
    "endless varint": framed(header(METADATA.key, 9) + b"\0" + b"\xff" * 12),
    "negative length": struct.pack(">i", -5),
    "length past the limit": struct.pack(">i", 200 << 20),
}


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_a_bad_frame_closes_that_connection_alone(broker, wire, name):
    with Wire(broker.node()) as other:
        other.socket.sendall(BAD_FRAMES[name])
        assert other.closes_without_reply()
    assert wire.call(API_VERSIONS, hello()).error_code == ErrorCode.NONE


def test_requests_before_a_bad_frame_are_answered(wire):
    wire.socket.sendall(
        METADATA.encode_request(1, 5, "", MetadataRequest()) + BAD_FRAMES["no body"]
    )
    assert wire.receive(METADATA, 1, 5).brokers
    assert wire.closes_without_reply()


@pytest.mark.parametrize("client_id", [None, "", "é" * 200], ids=["null", "empty", "long"])
def test_the_client_id_keeps_its_fixed_length_prefix(broker, client_id):
    with Wire(broker.node(), client_id) as wire:
        for version in each_version(METADATA):
            assert wire.call(METADATA, MetadataRequest(), version).brokers


def test_unknown_tagged_fields_are_skipped(wire):
    tags = b"\x01\x63\x03abc"
    no_topics = b"\x01\x00\x00"
    wire.send_frame(header(METADATA.key, 12) + tags + no_topics + tags)
    assert wire.receive(METADATA, 12, 7).brokers


def test_api_versions_has_a_plain_response_header_in_every_version(broker, wire):
    fetches = (0 if broker.is_klamm else 4, 18)
    for version in each_version(API_VERSIONS):
        wire.send(API_VERSIONS, hello(), version)
        frame = wire.receive_frame()
        assert frame[4:6] == b"\0\0" and frame[6:10] != bytes(4)
        response = API_VERSIONS.decode_response(version, frame)[1]
        ranges = {api.api_key: (api.min_version, api.max_version) for api in response.api_keys}
        # Older librdkafka compresses only if Produce v0 is advertised.
        assert (ranges[PRODUCE.key], ranges[FETCH.key]) == ((0, 13), fetches)


def test_a_newer_client_learns_the_range_and_keeps_its_connection(wire):
    wire.send_frame(header(API_VERSIONS.key, 99) + b"\0a layout of the future")
    refusal = wire.receive(API_VERSIONS, 0, 7)
    assert refusal.error_code == ErrorCode.UNSUPPORTED_VERSION
    [own] = refusal.api_keys
    assert (own.api_key, own.min_version, own.max_version) == (18, 0, API_VERSIONS.versions[-1])
    assert wire.call(API_VERSIONS, hello(), own.max_version).error_code == ErrorCode.NONE


def test_features_that_may_be_off_are_hidden_below_v4(wire):
    old, new = (wire.call(API_VERSIONS, hello(), version).supported_features for version in (3, 4))
    assert old == [feature for feature in new if feature.min_version > 0]
    assert "metadata.version" in [feature.name for feature in old]


def test_a_bad_software_name_is_refused(wire):
    request = ApiVersionsRequest(client_software_name="two words", client_software_version="1")
    for version in each_version(API_VERSIONS, since=3):
        assert wire.call(API_VERSIONS, request, version).error_code == ErrorCode.INVALID_REQUEST


def test_a_client_that_expects_another_broker_must_bootstrap_again(wire):
    cluster_id = wire.call(METADATA, MetadataRequest()).cluster_id
    for expected, code in [
        (hello(cluster_id=cluster_id, node_id=1), ErrorCode.NONE),
        (hello(cluster_id=cluster_id, node_id=2), ErrorCode.REBOOTSTRAP_REQUIRED),
        (hello(cluster_id="another", node_id=1), ErrorCode.REBOOTSTRAP_REQUIRED),
        (hello(cluster_id=cluster_id), ErrorCode.INVALID_REQUEST),
        (hello(node_id=1), ErrorCode.INVALID_REQUEST),
    ]:
        assert wire.call(API_VERSIONS, expected, 5).error_code == code
