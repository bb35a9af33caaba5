"""Every message at every version: it comes back as it was sent, and damage is refused."""

import contextlib
from functools import partial
from random import Random

import pytest
from klamm.protocol import decoding, encoding
from klamm.protocol.decoding import read_request_header
from klamm.protocol.errors import MalformedMessage
from support.forms import interpreted
from support.messages import APIS, random_message, read_request

every_api = pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)


@every_api
def test_requests_survive_a_round_trip(api):
    random = Random(api.key)
    for version in api.versions:
        for request in [random_message(api.request, version, random) for _ in range(10)]:
            frame = api.encode_request(version, 7, "app", request)
            assert int.from_bytes(frame[:4]) == len(frame) - 4
            assert read_request_header(memoryview(frame)[4:]) == (api.key, version, 7, "app", 13)
            assert read_request(api, frame[4:]) == request


@every_api
def test_responses_survive_a_round_trip(api):
    random = Random(api.key)
    for version in api.versions:
        for response in [random_message(api.response, version, random) for _ in range(10)]:
            (frame,) = api.response_encoder(version)(-7, response)
            assert int.from_bytes(frame[:4]) == len(frame) - 4
            assert api.decode_response(version, frame[4:]) == (-7, response)


@every_api
def test_the_interpreted_codec_agrees(api):
    version = api.versions[-1]
    flexible = api.is_flexible(version)
    for cls in (api.request, api.response):
        message = random_message(cls, version, Random(api.key))
        data = interpreted(encoding).Encoder(cls, version, flexible).encode(message)
        assert data == encoding.Encoder(cls, version, flexible).encode(message)
        decoder = interpreted(decoding).Decoder(cls, version, flexible, decoding.UNLIMITED)
        assert decoder.decode(memoryview(data), 0) == message


def frames_and_readers(api, random):
    for version in api.versions:
        request = random_message(api.request, version, random)
        body = api.encode_request(version, 1, None, request)[14:]
        yield body, lambda data, v=version: api.request_decoder(v)(memoryview(data), 0)
        (frame,) = api.response_encoder(version)(1, random_message(api.response, version, random))
        yield frame[4:], partial(api.decode_response, version)


@every_api
def test_a_message_cut_short_is_malformed(api):
    random = Random(api.key)
    for data, read in frames_and_readers(api, random):
        sizes = range(len(data))
        for size in {*sizes[:5], *sizes[-5:], *random.sample(sizes, min(len(data), 20))}:
            with pytest.raises(MalformedMessage):
                read(data[:size])


@every_api
def test_damage_raises_nothing_but_malformed_message(api):
    random = Random(api.key)
    patches = [b"", b"\0", b"\x01", b"\x80", b"\xff" * 6, b"\x7f\xff\xff\xff", b"\xff\xff\xff\x7f"]
    for data, read in frames_and_readers(api, random):
        for _ in range(50):
            damaged = bytearray(data)
            for _ in range(random.randint(1, 3)):
                at = random.randint(0, len(damaged))
                patch = random.choice([*patches, random.randbytes(2)])
                damaged[at : at + random.choice([1, len(patch)])] = patch
            with contextlib.suppress(MalformedMessage):
                assert read(damaged) is not None
