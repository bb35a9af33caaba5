"""The client commands, in this process unless the process itself is the subject."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib import import_module
from random import Random

import javaproperties
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient
from klamm.broker.cli.connecting import run_on_cluster
from klamm.broker.client.reader import Reader
from support.process import clean_environment, klamm_command, run_klamm

pytestmark = pytest.mark.kafka_cluster(topics=["t", "wide:3"])


def values(cluster, topic="t"):
    return [record.value for record in cluster.records(topic)]


def test_each_line_is_a_record_however_it_ends(klamm, kafka_cluster):
    klamm("produce", "t", input=b"unix\nwindows\r\n\n\xff\x00\rbinary\nunended")
    assert values(kafka_cluster) == [b"unix", b"windows", b"", b"\xff\x00\rbinary", b"unended"]


@pytest.mark.parametrize(
    ("option", "lines"),
    [
        (["-K", ":"], 'a:{"total": 1}'),
        (["--json"], '{"key": "a", "value": {"total": 1}}'),
        (["--json"], r'{"key": "a", "value": "{\"total\": 1}", "headers": null}'),
    ],
)
def test_blank_lines_and_a_byte_order_mark_are_no_records(klamm, kafka_cluster, option, lines):
    klamm("produce", "t", *option, input=f"\ufeff{lines}\r\n \r\n{lines}\n\n".encode())
    found = [(record.key, record.value) for record in kafka_cluster.records("t")]
    assert found == [(b"a", b'{"total": 1}')] * 2


def test_any_json_is_stored_as_it_was_written(klamm, kafka_cluster):
    line = '{"key": 7, "value": {"base64": "/w==", "n": 1.10}, "headers": {"a": "b", "c": [true]}}'
    klamm("produce", "t", "--json", input=line)
    [record] = kafka_cluster.records("t")
    assert (record.key, record.value) == (b"7", b'{"base64": "/w==", "n": 1.10}')
    assert record.headers == [("a", b"b"), ("c", b"[true]")]


@pytest.mark.parametrize(("data", "cause"), [("a\nb".encode("utf-16"), "UTF-16"), (b"a\rb", "CR")])
def test_text_that_would_be_misread_is_refused_unless_whole(klamm, kafka_cluster, data, cause):
    assert cause in klamm("produce", "t", input=data, status=1).stderr
    klamm("produce", "t", "--whole", input=data)
    assert values(kafka_cluster) == [data]


def test_a_whole_file_comes_back_byte_for_byte(klamm, kafka_cluster):
    data = Random(0).randbytes(700_000) + b"\r\n"
    klamm("produce", "t", "--whole", "-k", "name", "-H", "a=b=c", input=data)

    assert klamm("consume", "t", "--raw").stdout_bytes == data
    [record] = kafka_cluster.records("t")
    assert (record.key, record.headers) == (b"name", [("a", b"b=c")])


def test_batches_shrink_to_the_topics_limit_and_a_record_above_it_is_named(klamm, kafka_cluster):
    klamm("topics", "alter", "t", "-c", "max.message.bytes=2000")
    lines = [b"%0100d" % number for number in range(6000)]
    result = klamm("produce", "t", input=b"\n".join([*lines, bytes(3000), b"after"]), status=1)

    assert "MESSAGE_TOO_LARGE" in result.stderr
    assert "Records written so far: 6000." in result.stderr
    assert values(kafka_cluster) == lines


@pytest.mark.parametrize(
    ("option", "lines"),
    [
        (["-K", ":"], "k:v\nno separator\nk:w\n"),
        (["--json"], '{"value": "v"}\n{"vaule": "w"}\n'),
        (["--json"], '{"value": "v"}\nnot JSON\n'),
    ],
)
def test_a_bad_line_stops_it_with_the_earlier_ones_written(klamm, kafka_cluster, option, lines):
    assert "Line 2 is not a record" in klamm("produce", "t", *option, input=lines, status=1).stderr
    assert values(kafka_cluster) == [b"v"]


def test_a_lost_reply_does_not_duplicate_a_record(klamm, kafka_cluster):
    kafka_cluster.faults.lose_reply(api="Produce", times=1)
    klamm("produce", "t", input="once\n")
    assert values(kafka_cluster) == [b"once"]


def test_a_misspelt_topic_is_not_created_unless_asked(klamm, kafka_cluster):
    assert "Did you mean 'wide'?" in klamm("produce", "wdie", input="x\n", status=1).stderr
    assert "wdie" not in kafka_cluster.topics()
    klamm("produce", "wdie", "--create", input="x\n")
    assert values(kafka_cluster, "wdie") == [b"x"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "0123"),
        (["--from", "end"], ""),
        (["--from", "1"], "123"),
        (["--from", "99"], ""),
        (["--from", "-1"], "3"),
        (["--from", "-99", "-n", "2"], "01"),
        (["--from", "90m"], "23"),
        (["--from", "2001-01-01T00:00Z"], "0123"),
        (["--from", "2999-01-01"], ""),
    ],
)
def test_where_consuming_starts(klamm, options, expected):
    ages = (3, 2, 1, 0)
    times = [int((time.time() - 3600 * hours) * 1000) for hours in ages]
    lines = [json.dumps({"value": str(n), "timestamp": at}) for n, at in enumerate(times)]
    klamm("produce", "t", "--json", input="\n".join(lines))

    assert klamm("consume", "t", "--raw", *options).stdout == expected


def test_what_clients_wrote_cannot_steer_a_terminal(klamm, kafka_cluster):
    hostile = "\x1b]0;title\x07\x9b2J\u202e\n"
    kafka_cluster.produce("t", hostile, key=hostile, headers={hostile: hostile})
    klamm("groups", "reset", hostile, "--topic", "t", "--to", "start")

    for arguments in (["consume", "t", "-v"], ["consume", "t", "--json"], ["groups", "list"]):
        lines = klamm(*arguments).stdout.split("\n")
        assert "title" in lines[-2]
        assert all(line.replace("\t", "").isprintable() for line in lines)
    assert json.loads(klamm("consume", "t", "--json").stdout)["value"] == hostile


def test_a_dry_run_moves_no_offset(klamm, kafka_cluster):
    kafka_cluster.produce("t", "a", "b")
    klamm("groups", "reset", "g", "--topic", "t", "--to", "start")
    table = klamm("groups", "reset", "g", "--to", "end", "--dry-run").stdout

    assert [line.split() for line in table.splitlines()] == [
        ["TOPIC", "PARTITION", "OLD-OFFSET", "NEW-OFFSET"],
        ["t", "0", "0", "2"],
    ]
    assert klamm("groups", "describe", "g").stdout.startswith("g: classic group, Empty, lag 2\n")


@pytest.mark.kafka_cluster(brokers=3, topics=["wide:3:3"])
def test_following_survives_the_loss_of_a_leader(kafka_cluster):
    command = klamm_command("consume", "wide", "-f", "-n", 6, "-b", kafka_cluster.bootstrap_servers)
    with ExitStack() as stack:
        follower = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(follower.kill)
        seen = []
        for word in ("before", "after"):
            for index in range(3):
                kafka_cluster.produce("wide", f"{word} {index}", partition=index)
            seen.append(sorted(follower.stdout.readline().strip() for _ in range(3)))
            if word == "before":
                kafka_cluster.faults.kill_broker(kafka_cluster.leader("wide"))
        assert follower.wait(60) == 0
    assert seen == [[f"{word} {index}" for index in range(3)] for word in ("before", "after")]


def test_following_takes_in_a_partition_that_is_added(klamm, kafka_cluster):
    kafka_cluster.produce("t", "first")
    command = klamm_command("consume", "t", "-f", "-n", 3, "-b", kafka_cluster.bootstrap_servers)
    with ExitStack() as stack:
        follower = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(follower.kill)
        assert follower.stdout.readline() == "first\n"
        klamm("topics", "alter", "t", "--partitions", "2")
        klamm("produce", "t", "-p", "1", input="new\n")
        klamm("produce", "t", "-p", "0", input="old\n")
        assert follower.wait(60) == 0
        assert sorted(follower.stdout.read().split()) == ["new", "old"]


def test_records_deleted_under_a_reader_are_named(klamm, kafka_cluster, monkeypatch):
    kafka_cluster.produce("t", "a", "b", "c")
    admin = AdminClient({"bootstrap.servers": kafka_cluster.bootstrap_servers})
    module = import_module("klamm.broker.cli.records.consume")
    resolve = module.resolve

    async def overtaken(*arguments, **options):
        starts = await resolve(*arguments, **options)
        [deletion] = admin.delete_records([TopicPartition("t", 0, 2)]).values()
        deletion.result(60)
        return starts

    monkeypatch.setattr(module, "resolve", overtaken)
    result = klamm("consume", "t")
    assert result.stdout == "c\n"
    assert "Offsets 0 to 1 of t-0 were deleted" in result.stderr


@pytest.mark.parametrize(
    ("text", "words"), [("\udcff", "is not UTF-8"), ("x" * 40_000, "too long")], ids=["ff", "long"]
)
def test_an_argument_that_cannot_be_sent_is_one_line(klamm, text, words):
    for arguments in (
        ["topics", "create", text],
        ["topics", "alter", "t", "-c", f"retention.ms={text}"],
        ["groups", "reset", text, "--topic", "t", "--to", "end"],
        ["consume", text],
    ):
        [line] = klamm(*arguments, status=1).stderr.splitlines()
        assert words in line


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe otherwise")
def test_a_closed_pipe_ends_it_quietly(kafka_cluster):
    kafka_cluster.produce("t", "unread")
    reading, writing = os.pipe()
    os.close(reading)
    command = klamm_command("consume", "t", "-f", "-b", kafka_cluster.bootstrap_servers)
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


def test_no_broker_is_one_line_at_once(klamm):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = klamm("groups", "list", "-b", address, "--timeout", "3000", status=1)
    [line] = result.stderr.splitlines()
    assert f"Cannot connect to {address}" in line


def test_the_shell_completes_topics(kafka_cluster):
    words = f"klamm consume -b {kafka_cluster.bootstrap_servers} w"
    asking = {"_KLAMM_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": "4"}
    assert run_klamm(env=clean_environment() | asking).stdout.split() == ["plain,wide"]


@pytest.mark.kafka_cluster(secure=True)
def test_it_logs_in_over_tls_and_names_a_wrong_password(klamm, kafka_cluster, tmp_path):
    file = tmp_path / "client.properties"
    file.write_text(javaproperties.dumps(kafka_cluster.client_settings()))
    login = "--command-config", str(file)
    klamm("produce", "t", *login, input="secret\n")
    assert klamm("consume", "t", *login).stdout == "secret\n"

    refused = klamm("topics", "list", *login, "-X", "sasl.password=wrong", status=1)
    assert "Authentication failed" in refused.stderr
    assert "--command-config" in klamm("topics", "list", status=1).stderr


def test_a_batch_of_many_records_is_delivered_in_slices(klamm, kafka_cluster):
    klamm("produce", "t", "-z", "zstd", input="x\n" * 8000)
    slices = []

    async def read(remote):
        await Reader(
            remote, "t", {0: 1}, {0: 8000}, True, lambda _, some: slices.append(some)
        ).run()

    run_on_cluster(read, kafka_cluster.bootstrap_servers)
    assert [len(some) for some in slices] == [2044, 2045, 2045, 1865]
    assert [record.offset for some in slices for record in some] == list(range(1, 8000))
