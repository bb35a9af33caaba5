"""Exact bytes, and the edges of what is accepted."""

from typing import Annotated

import pytest
from klamm.protocol.codec import decode, encode
from klamm.protocol.decoding import MAX_REQUEST_ITEMS, read_request_header
from klamm.protocol.errors import ErrorCode, KafkaError, MalformedMessage
from klamm.protocol.messages import consumer_protocol as consumer
from klamm.protocol.messages import fetch, produce
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersion, ApiVersionsResponse
from klamm.protocol.messages.heartbeat import HEARTBEAT, HeartbeatRequest, HeartbeatResponse
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from klamm.protocol.types import Int16, Int32, Since, Tag, parse_uuid, uuid_text
from msgspec import Struct
from support.messages import read_request

hexed = bytes.fromhex


class Name(Struct):
    text: str


class Numbers(Struct):
    values: list[Int32]


class Tagged(Struct, frozen=True):
    number: Int16 = 0
    name: Annotated[Name | None, Tag(5)] = None
    note: Annotated[str, Tag(1)] = ""
    later: Annotated[Int16, Since(1)] = 9


@pytest.mark.parametrize(
    ("version", "frame"),
    [
        (0, "00000015 000c 0000 00000007 0001 63 0001 67 00000002 0001 6d"),
        (3, "00000017 000c 0003 00000007 0001 63 0001 67 00000002 0001 6d ffff"),
        (4, "00000016 000c 0004 00000007 0001 63 00 02 67 00000002 02 6d 00 00"),
    ],
)
def test_request_frame(version, frame):
    request = HeartbeatRequest(group_id="g", generation_id=2, member_id="m")
    assert HEARTBEAT.encode_request(version, 7, "c", request) == hexed(frame)


@pytest.mark.parametrize(
    ("version", "frame"),
    [(0, "00000006 00000007 001b"), (4, "0000000c 00000007 00 00000000 001b 00")],
)
def test_response_frame(version, frame):
    response = HeartbeatResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS)
    assert HEARTBEAT.response_encoder(version)(7, response) == [hexed(frame)]


def test_api_versions_response_has_no_tags_in_its_header():
    keys = [ApiVersion(api_key=18, max_version=5)]
    response = ApiVersionsResponse(api_keys=keys, finalized_features_epoch=2)
    frame = "0000001d 00000007 0000 02 0012 0000 0005 00 00000000 01 01 08 0000000000000002"
    assert API_VERSIONS.response_encoder(3)(7, response) == [hexed(frame)]


def test_tags_go_in_order_and_only_off_their_defaults():
    assert encode(Tagged(1), 0, flexible=True) == hexed("0001 00")
    value, data = Tagged(1, Name("a"), "b"), hexed("0001 02 01 02 0262 05 04 01 0261 00")
    assert encode(value, 0, flexible=True) == data
    assert decode(Tagged, data, 0, flexible=True) == value


@pytest.mark.parametrize(("length", "sizes"), [(126, "7f 7f"), (127, "8101 8001")])
def test_the_size_of_a_tagged_field_may_take_more_than_one_byte(length, sizes):
    value = Tagged(1, note="b" * length)
    assert encode(value, 0, flexible=True) == hexed(f"0001 01 01 {sizes}") + b"b" * length


def test_unknown_tags_are_skipped():
    data = hexed("0001 02 00 03 aabbcc 01 02 0262")
    assert decode(Tagged, data, 0, flexible=True) == Tagged(1, note="b")
    frame = hexed("000c 0004 00000007 ffff 01 09 02 aabb 02 67 00000002 01 00 01 63 01 ff")
    assert read_request(HEARTBEAT, frame) == HeartbeatRequest(group_id="g", generation_id=2)


def test_a_field_outside_the_version_is_left_out_and_reads_as_its_default():
    assert decode(Tagged, encode(Tagged(later=1), 0), 0).later == 9
    assert decode(Tagged, encode(Tagged(later=1), 1), 1).later == 1


def test_none_is_empty_where_the_version_has_no_null():
    assert encode(MetadataRequest(topics=None), 0) == hexed("00000000")
    assert encode(MetadataRequest(topics=None), 1) == hexed("ffffffff")


def test_records_are_views_and_other_bytes_are_copies():
    partition = produce.PartitionProduceData(records=b"batch")
    request = produce.ProduceRequest(
        topic_data=[produce.TopicProduceData(partition_data=[partition])]
    )
    frame = bytearray(produce.PRODUCE.encode_request(9, 1, None, request)[4:])
    records = read_request(produce.PRODUCE, frame).topic_data[0].partition_data[0].records
    records[0] = ord("m")
    assert b"match" in frame
    assert type(decode(SaslAuthenticateRequest, hexed("00000001 61"), 0).auth_bytes) is bytes


class Region:
    def __init__(self, data):
        self.data = data

    def __len__(self):
        return len(self.data)


@pytest.mark.parametrize("version", fetch.FETCH.versions)
def test_the_frame_is_cut_around_opaque_payloads(version):
    def respond(*payloads):
        partitions = [fetch.PartitionData(records=payload) for payload in payloads]
        topic = fetch.FetchableTopicResponse(partitions=partitions)
        return fetch.FETCH.response_encoder(version)(1, fetch.FetchResponse(responses=[topic]))

    first, last = Region(b"a" * 200), Region(b"c")
    parts = respond(first, Region(b""), bytearray(b"b"), last)
    assert [part for part in parts if type(part) is not bytes] == [first, last]
    assert all(parts)
    sent = b"".join(getattr(part, "data", part) for part in parts)
    assert [sent] == respond(b"a" * 200, b"", b"b", b"c")


def test_an_unknown_error_code_reads_as_unknown_server_error():
    assert decode(HeartbeatResponse, hexed("7000"), 0).error_code is ErrorCode.UNKNOWN_SERVER_ERROR
    assert decode(HeartbeatResponse, hexed("0000"), 0).error_code is ErrorCode.NONE


def test_like_kafka_bad_utf8_is_replaced_and_trailing_bytes_are_ignored():
    assert decode(Name, hexed("0003 41ffc3 090909"), 0) == Name("A\ufffd\ufffd")


@pytest.mark.parametrize(
    ("cls", "flexible", "data", "reason"),
    [
        (Name, False, hexed("ffff"), "text is null"),
        (Name, False, hexed("8000"), "text is null"),
        (Name, True, hexed("00 00"), "text is null"),
        (Name, False, hexed("0002 61"), "ends too soon"),
        (Name, True, hexed("8180808080 00 00"), "varint"),
        (Name, True, hexed("818002") + b"a" * 0x8000 + b"\0", "longer than 32767"),
        (Name, False, hexed("4000") + b"\xff" * 0x4000, "longer than 32767"),
        (Name, True, hexed("01 01 00 7f"), "ends too soon"),
        (Numbers, False, hexed("fffffffe"), "values is null"),
        (Numbers, False, hexed("7fffffff 00000001"), "too many items"),
        (Numbers, False, hexed("00000002 00000001"), "ends too soon"),
        (Tagged, True, hexed("0001 01 09 ffffffff0f"), "ends too soon"),
    ],
    ids=lambda value: value[:8].hex() if isinstance(value, bytes) else None,
)
def test_malformed(cls, flexible, data, reason):
    with pytest.raises(MalformedMessage, match=reason):
        decode(cls, data, 0, flexible)


@pytest.mark.parametrize("flexible", [False, True])
def test_only_strings_that_can_be_read_back_are_written(flexible):
    longest = Name("a" * 0x7FFF)
    assert decode(Name, encode(longest, 0, flexible), 0, flexible) == longest
    with pytest.raises(ValueError, match="too long"):
        encode(Name("é" * 0x4000), 0, flexible)


@pytest.mark.parametrize("number", [-(2**15) - 1, 2**15])
def test_a_number_that_does_not_fit_is_not_written(number):
    with pytest.raises(OverflowError):
        encode(Tagged(number), 0)


def test_the_item_limit_counts_all_arrays_of_a_request():
    def frame(partitions):
        topics = [fetch.ForgottenTopic(partitions=[0] * partitions)] * 2
        request = fetch.FetchRequest(forgotten_topics_data=topics)
        return fetch.FETCH.encode_request(12, 1, None, request)[4:]

    fits = MAX_REQUEST_ITEMS // 2 - 1
    assert len(read_request(fetch.FETCH, frame(fits)).forgotten_topics_data[1].partitions) == fits
    with pytest.raises(MalformedMessage, match="too many items"):
        read_request(fetch.FETCH, frame(fits + 1))


@pytest.mark.parametrize(("cls", "fields"), [(Name, "01"), (Tagged, "0001")])
def test_the_item_limit_counts_tags(cls, fields):
    data = hexed(fields + "03 0700 0800 0900")
    assert isinstance(decode(cls, data, 0, True, max_items=3), cls)
    with pytest.raises(MalformedMessage, match="too many tagged fields"):
        decode(cls, data, 0, True, max_items=2)


@pytest.mark.parametrize("frame", ["", "0003 0000 00000001 00", "0003 0000 00000001 0002 61"])
def test_a_short_request_header_is_malformed(frame):
    with pytest.raises(MalformedMessage):
        read_request_header(memoryview(hexed(frame)))


def test_a_client_id_must_fit_a_reply_once_its_bad_bytes_are_replaced():
    def client_id(data):
        return read_request_header(memoryview(bytes(8) + len(data).to_bytes(2) + data))[3]

    assert client_id(b"a" * 32767) == "a" * 32767
    assert client_id(b"\xff" * 10922) == "\ufffd" * 10922
    with pytest.raises(MalformedMessage, match="longer than"):
        client_id(b"\xff" * 10923)


def test_an_undeclared_version_has_no_codec():
    with pytest.raises(ValueError, match="Metadata has no version 99"):
        METADATA.request_decoder(99)


def test_consumer_protocol():
    owned = [consumer.TopicPartition(topic="t", partitions=[1])]
    subscription = consumer.ConsumerProtocolSubscription(topics=["t"], owned_partitions=owned)
    data = hexed("0001 00000001 000174 ffffffff 00000001 000174 00000001 00000001")
    assert consumer.write_subscription(subscription, 1) == data
    assert consumer.read_subscription(data) == subscription

    assignment = consumer.ConsumerProtocolAssignment(assigned_partitions=owned, user_data=b"u")
    from_the_future = hexed("0063") + consumer.write_assignment(assignment)[2:] + b"more"
    assert consumer.read_assignment(from_the_future) == assignment


@pytest.mark.parametrize("data", ["", "00", "ffff 00000000 ffffffff", "0000 00000001"])
def test_malformed_consumer_protocol(data):
    with pytest.raises(MalformedMessage):
        consumer.read_subscription(hexed(data))


def test_uuid_text():
    id = hexed("fbff0000000000000000000000000001")
    assert uuid_text(id) == "-_8AAAAAAAAAAAAAAAAAAQ"
    assert parse_uuid("-_8AAAAAAAAAAAAAAAAAAQ") == id


@pytest.mark.parametrize("text", ["", "short", "A" * 26, "!" * 22, "é" * 22, "+/" + "A" * 20])
def test_bad_uuid_text(text):
    with pytest.raises(ValueError):
        parse_uuid(text)


def test_kafka_error_reads_as_its_code_and_message():
    assert str(KafkaError(ErrorCode.INVALID_CONFIG, "no such key")) == "INVALID_CONFIG: no such key"
    assert str(KafkaError(ErrorCode.INVALID_CONFIG)) == "INVALID_CONFIG"


def test_an_error_message_always_fits_a_response():
    message = KafkaError(ErrorCode.INVALID_CONFIG, "😀" * 40_000).message
    assert decode(Name, encode(Name(message), 0), 0).text.startswith("😀")
