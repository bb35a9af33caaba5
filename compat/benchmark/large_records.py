"""All that a visitor of the console can do with a batch that is small until it is expanded."""

import contextlib
import http.client
import io
import json
import time
from functools import partial

import fastavro
from harness.names import LOOPBACK
from harness.requests import Topic
from klamm.broker.client.reader import size_of
from klamm.protocol.compression import Codec
from klamm.protocol.records import Record, build_batch

from .measures import MB

NUMBERS = {"type": "array", "items": "int"}
ENDINGS = (
    "",
    "?q=absent",
    "?q=needle",
    "?field=last=needle",
    "?from={time}",
    "?at=0-{last}",
    "?part=tail&after=0-0",
    "/0-{last}.text",
    "/0-{last}.value",
    ".jsonl?q=needle",
)


def ask(port, path, body=None, **headers):
    """Reads in pieces, so as not to hold up this process's other threads."""
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port)) as connection:
        connection.request("POST" if body else "GET", path, body, headers)
        reply = connection.getresponse()
        assert reply.status < 400, reply.read()
        while reply.read(64 * 1024):
            pass


def shapes(size, registry_port):
    """Each batch's records. The last of them holds a needle."""
    small = [Record(None, bytes(1000))] * (size // 1000)
    yield "small records", [*small, Record(None, b'{"last":"needle"}')]
    yield "one binary record", [Record(None, b"\xff" * size + b"needle")]
    text = f'{{"all":[{"1234567," * (size // 16)}0],"text":"{"é" * (size // 4)}","last":"needle"}}'
    yield "one JSON record", [Record(None, text.encode())]
    headers = [("name", b"value")] * (size // 200)
    yield "one record of headers", [Record(None, b'{"last":"needle"}', headers)]

    fields = {"all": NUMBERS, "text": "string", "last": "string"}
    listed = [{"name": name, "type": kind} for name, kind in fields.items()]
    schema = {"type": "record", "name": "Large", "fields": listed}
    body = json.dumps({"schema": json.dumps(schema)})
    ask(registry_port, "/subjects/large/versions", body, **{"Content-Type": "application/json"})
    value = io.BytesIO()
    value.write(b"\0\0\0\0\1")
    # Its JSON stays within the limit for decoding.
    content = {"all": [1] * (size // 400), "text": "x" * (size // 4), "last": "needle"}
    fastavro.schemaless_writer(value, schema, content)
    yield "one Avro record", [Record(None, value.getvalue())]


def visits(wire, port, registry_port, size):
    """Yields a label for each shape of batch, and a function that does everything with it."""
    ask(port, "/")
    for shape, records in shapes(size, registry_port):
        now, topic = int(time.time()), Topic.create(wire)
        records[-1].timestamp = (now + 1) * 1000
        topic.append(build_batch(records, now * 1000, codec=Codec.ZSTD))
        megabytes = sum(map(size_of, records)) // MB
        label = f"Console pages, searches, downloads and a resend, of {megabytes} MB in {shape}"
        yield label, partial(visit, port, topic.name, len(records) - 1, now + 1)


def visit(port, topic, last, seconds):
    """`last` and `seconds` are the offset and the time of the last record."""
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    for ending in ENDINGS:
        ask(port, f"/topics/{topic}/records{ending.format(last=last, time=moment)}")
    ask(port, f"/topics/{topic}/records/again", f"record=0-{last}")
