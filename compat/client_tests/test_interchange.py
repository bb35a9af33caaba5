"""Five clients write with every codec, and each reads what each wrote."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import java
from harness.admin import create_topic
from harness.processes import run
from harness.requests import now
from harness.segments import stored_headers
from support.clients import (
    CODECS,
    CREATE_TIME,
    LOG_APPEND_TIME,
    PYTHON_CLIENTS,
    Message,
    Target,
    gather,
    sample_messages,
)


class Java:
    def run(self, action, bootstrap, count, targets, lines=()):
        program = java.program(Path(__file__).with_name("Records.java"))
        names = [":".join(map(str, target)) for target in targets]
        return run(*program, action, bootstrap, count, *names, input="\n".join(lines)).stdout

    def write(self, bootstrap, targets, messages):
        def word(data):
            return "null" if data is None else f"x{data.hex()}"

        def line(message):
            headers = (f"{name} {word(value)}" for name, value in message.headers)
            return " ".join(
                [str(message.timestamp), word(message.key), word(message.value), *headers]
            )

        self.run("write", bootstrap, len(messages), targets, map(line, messages))

    def read(self, bootstrap, targets, count):
        def data(word):
            return None if word == "null" else bytes.fromhex(word[1:])

        def parse(line):
            topic, partition, offset, kind, timestamp, key, value, *rest = line.split()
            headers = list(zip(rest[::2], map(data, rest[1::2]), strict=True))
            numbers = map(int, (timestamp, kind, offset))
            return topic, int(partition), Message(data(key), data(value), headers, *numbers)

        triples = map(parse, self.run("read", bootstrap, count, targets).splitlines())
        return gather(targets, count, lambda: list(triples))


class Kcat:
    """It sets timestamps itself, and gives all the records of a run the same headers."""

    def write(self, bootstrap, targets, messages):
        lines = b"".join(b"%s:%s\n" % (each.key or b"", each.value or b"") for each in messages)
        headers = [f"-H{name}={value.decode()}" for name, value in messages[0].headers]
        for topic, partition, codec in targets:
            options = ["-P", "-Z", "-K:", "-t", topic, "-p", partition, "-z", codec, *headers]
            run("kcat", "-b", bootstrap, *options, input=lines.decode())

    def read(self, bootstrap, targets, count):
        def data(text):
            return None if text is None else text.encode()

        def parse(line):
            record = json.loads(line)
            flat = record["headers"]
            headers = list(zip(flat[::2], map(data, flat[1::2]), strict=True))
            kind = {"create": CREATE_TIME, "logappend": LOG_APPEND_TIME}[record["tstype"]]
            fields = (data(record["key"]), data(record["payload"]), headers, record["ts"], kind)
            return record["topic"], record["partition"], Message(*fields, record["offset"])

        lines = []
        for topic in {target.topic for target in targets}:
            options = ["-C", "-J", "-e", "-t", topic, "-Xcheck.crcs=true", "-Xfetch.wait.max.ms=10"]
            lines += run("kcat", "-b", bootstrap, *options).stdout.splitlines()
        triples = map(parse, lines)
        return gather(targets, count, lambda: list(triples))


CLIENTS = PYTHON_CLIENTS | {"java": Java(), "kcat": Kcat()}


class Written(NamedTuple):
    writer: str
    messages: list[Message]
    timestamp_types: dict[Target, int]
    period: range


@pytest.fixture(scope="module", params=CLIENTS)
def written(request, broker):
    """One client's records: a topic for each timestamp type, a partition for each codec."""
    types = {}
    for kind, name in ((CREATE_TIME, "CreateTime"), (LOG_APPEND_TIME, "LogAppendTime")):
        topic = create_topic(broker, len(CODECS), {"message.timestamp.type": name})
        types |= {Target(topic, index, codec): kind for index, codec in enumerate(CODECS)}
    started = now()
    messages = sample_messages(started - 60_000)
    CLIENTS[request.param].write(broker.bootstrap, list(types), messages)
    return Written(request.param, messages, types, range(started, now() + 1))


def test_batches_are_stored_with_the_codec_asked_for(broker, written):
    for target in written.timestamp_types:
        headers = stored_headers(broker.node(), target.topic, target.partition)
        assert {CODECS[header.codec] for header in headers} == {target.codec}


@pytest.mark.parametrize("reader", CLIENTS)
def test_each_client_reads_them(broker, written, reader):
    targets = list(written.timestamp_types)
    found = CLIENTS[reader].read(broker.bootstrap, targets, len(written.messages))
    for target, kind in written.timestamp_types.items():
        for read, sent in zip(found[target], written.messages, strict=True):
            expected = sent._replace(timestamp_type=kind)
            if kind == LOG_APPEND_TIME or written.writer == "kcat":
                assert read.timestamp in written.period
                expected = expected._replace(timestamp=read.timestamp)
            assert read == expected, target
