import gzip
import random
import subprocess
import sys

import cramjam
import lz4.frame
import pytest
import zstandard
from klamm.protocol.compression import Codec, compress, decompress
from klamm.protocol.errors import ErrorCode, KafkaError

CODECS = [codec for codec in Codec if codec]
DATA = random.Random(1).randbytes(100_000) + bytes(700_000)


def packed(codec, data):
    return b"".join(compress(codec, [data]))


def assert_invalid(codec, data):
    with pytest.raises(KafkaError) as refusal:
        decompress(codec, data)
    assert refusal.value.code == ErrorCode.UNKNOWN_SERVER_ERROR


@pytest.mark.parametrize(
    ("codec", "data"),
    [
        (Codec.SNAPPY, bytes(cramjam.snappy.compress_raw(DATA))),
        (Codec.GZIP, gzip.compress(DATA[:10], 1) + gzip.compress(DATA[10:], 1)),
        (Codec.ZSTD, zstandard.compress(DATA[:10]) + zstandard.compress(DATA[10:])),
        (Codec.ZSTD, zstandard.ZstdCompressor(write_checksum=True).compress(DATA)),
        (Codec.LZ4, lz4.frame.compress(DATA, block_linked=False, content_checksum=True)),
        *((codec, packed(codec, DATA)) for codec in CODECS),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_every_framing_is_read(codec, data):
    assert decompress(codec, data) == DATA


def test_snappy_is_written_as_java_frames_it():
    assert packed(Codec.SNAPPY, b"abc") == b"\x82SNAPPY\0\0\0\0\1\0\0\0\1\0\0\0\5\3\x08abc"


@pytest.mark.parametrize("codec", CODECS)
def test_a_stream_that_is_cut_or_overlong_is_refused(codec):
    whole = packed(codec, DATA)
    for cut in (1, 2, 3, 4, 5, 9, len(whole) // 2):
        assert_invalid(codec, whole[:-cut])
    assert_invalid(codec, whole + b"trailing")


def test_a_zstd_frame_without_its_checksum_is_refused():
    assert_invalid(Codec.ZSTD, zstandard.ZstdCompressor(write_checksum=True).compress(DATA)[:-4])


def test_linked_lz4_blocks_are_refused():
    assert_invalid(Codec.LZ4, lz4.frame.compress(DATA, block_linked=True))


def test_a_declared_snappy_size_is_not_trusted():
    assert_invalid(Codec.SNAPPY, b"\xff\xff\xff\x7f\x00a")


def test_codecs_are_imported_on_first_use():
    script = "import sys, klamm.protocol.validation; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"cramjam", "lz4", "zstandard"} & set(loaded)
