"""`klamm log` on real files. Those of Apache Kafka are imitated here; compat/ has real ones."""

import json
import sys
from random import Random

import pytest
from click.testing import CliRunner
from klamm.broker.cli import main
from klamm.broker.cli.importing.offsets import read_commits
from klamm.broker.coordinators.groups.records import (
    OFFSET_COMMIT,
    OffsetCommitKey,
    OffsetCommitValue,
)
from klamm.broker.coordinators.record_format import RecordFormat
from klamm.protocol.records import Record, build_batch, build_marker, read_header, seal, stamp
from klamm.storage.disk.real import RealDisk
from klamm.storage.tools.kafka_files import KafkaPartition
from support.logs import (
    append,
    batches_of,
    commit,
    contents,
    end_transaction,
    open_directory,
    open_log,
)

TIME = 1_000


def klamm_log(*arguments, fails=False):
    result = CliRunner().invoke(main, ["log", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == int(fails), result.output
    return result.output


def test_check_repair_and_dump(tmp_path):
    directory = open_directory(RealDisk(), tmp_path, durable=False)
    log = open_log(directory)
    for value in (b"first", b"second", b"\xff\x1b[2J"):
        append(log, value)
    commit(log)
    directory.close()
    (tmp_path / "server.log.2026-01-31").touch()
    assert "1 partition(s): none damaged" in klamm_log("check", tmp_path)

    (segment,) = tmp_path.glob("events-0/*.log")
    segment.write_bytes(segment.read_bytes().replace(b"second", b"sec0nd"))
    report = klamm_log("check", tmp_path, fails=True)
    assert f"{segment}: 74 bytes are damaged at position 73" in report
    assert "offset 1 is lost" in report
    assert "damaged at position 73" in klamm_log("dump", segment, fails=True)

    assert ".removed" in klamm_log("repair", tmp_path)
    assert "none damaged" in klamm_log("repair", tmp_path)
    dumped = klamm_log("dump", segment.parent, "--records", "--from-offset", 1)
    batch, record = map(json.loads, dumped.splitlines())
    assert (batch["base_offset"], record["value"]) == (2, "\\xff\x1b[2J")
    assert "\x1b" not in dumped
    assert "holds no .log file" in klamm_log("dump", tmp_path, fails=True)


def data(value, **options):
    return build_batch([Record(b"k", value)], TIME, **options)


def test_dump_names_what_it_cannot_read(tmp_path):
    segment, batch = tmp_path / f"{0:020}.log", data(b"1")
    header = read_header(batch)
    header.attributes |= 7
    seal(batch, header)
    segment.write_bytes(batch)
    assert "damaged at position 0" in klamm_log("dump", tmp_path, fails=True)
    if sys.platform != "win32":  # There a symbolic link takes special rights.
        segment.unlink()
        segment.symlink_to("removed by retention")
        assert "No such file" in klamm_log("dump", tmp_path, fails=True)


def in_transaction(producer_id):
    return {"producer_id": producer_id, "producer_epoch": 0, "transactional": True}


def kafka_directory(path, partitions, base=0):
    """As a broker that used ZooKeeper leaves it."""
    path.mkdir()
    (path / "meta.properties").write_text("version=0\nbroker.id=1\ncluster.id=abc\n")
    for name, batches in partitions.items():
        offset = base
        for batch in batches:
            stamp(batch, offset, 9)
            offset = read_header(batch).last_offset + 1
        (path / name).mkdir()
        (path / name / f"{base:020}.log").write_bytes(b"".join(batches))
    return path


@pytest.fixture
def imported(tmp_path):
    """Opens the logs in the target, by the names of their directories."""
    opened = []

    def logs():
        directory = open_directory(RealDisk(), tmp_path / "target", durable=False)
        opened.append(directory)
        return {f"{t}-{n}": open_log(directory, t, n, id) for t, n, id in directory.partitions()}

    yield logs
    for directory in opened:
        directory.abandon()


def import_from(*sources, options=(), fails=False):
    target = sources[0].parent / "target"
    return klamm_log("import", *sources, "--data-dir", target, *options, fails=fails)


def test_import_takes_each_partition_from_its_longest_replica(tmp_path, imported):
    one = kafka_directory(tmp_path / "one", {"a-1": [data(b"1")]}, base=50)
    two = kafka_directory(tmp_path / "two", {"a-0": [], "a-1": [data(b"1"), data(b"2")]}, base=50)
    assert "Partition 0 of 'a' is in none" in import_from(one, fails=True)
    assert not (tmp_path / "target").exists()
    import_from(one, two)
    assert "already exists" in import_from(one, two, fails=True)
    logs = imported()
    assert (logs["a-0"].start_offset, logs["a-0"].end_offset) == (50, 50)
    assert contents(logs["a-1"]) == {50: b"1", 51: b"2"}
    assert {header.leader_epoch for header, _ in batches_of(logs["a-1"])} == {0}


def test_import_prefers_a_replica_that_retention_emptied_to_one_that_fell_behind(
    tmp_path, imported
):
    behind = kafka_directory(tmp_path / "one", {"a-0": [data(b"expired")]})
    emptied = kafka_directory(tmp_path / "two", {"a-0": []}, base=50)
    (behind / "server.log.2026-01-31").touch()
    import_from(behind, emptied)
    log = imported()["a-0"]
    assert (log.start_offset, log.end_offset) == (50, 50)


def test_import_passes_over_a_replica_that_is_cut_short_only_for_a_whole_one(tmp_path, imported):
    short = kafka_directory(tmp_path / "one", {"a-0": [data(b"1")]})
    other = kafka_directory(tmp_path / "two", {"a-0": [data(b"1"), data(b"2")]})
    checkpoint = short / "recovery-point-offset-checkpoint"
    checkpoint.write_text("0\n1\na 0 3\n")
    assert "a segment is missing" in import_from(short, other, fails=True)
    checkpoint.write_text("0\n1\na 0 2\n")
    import_from(short, other)
    assert contents(imported()["a-0"]) == {0: b"1", 1: b"2"}


def test_import_goes_where_the_settings_say(tmp_path, imported, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = kafka_directory(tmp_path / "kafka", {"a-0": [data(b"1")]})
    (tmp_path / "klamm.properties").write_text("log.dirs=target\n")
    klamm_log("import", source, "--config", "klamm.properties")
    assert contents(imported()["a-0"]) == {0: b"1"}


def test_import_leaves_a_directory_of_several_brokers_alone(tmp_path):
    source = kafka_directory(tmp_path / "kafka", {"a-0": [data(b"1")]})
    open_directory(RealDisk(), tmp_path / "target" / "broker-1", durable=False).close()
    assert "holds several brokers" in import_from(source, fails=True)
    assert [path.name for path in tmp_path.glob("target/*")] == ["broker-1"]


def test_import_refuses_a_source_with_parts_missing(tmp_path):
    source = kafka_directory(tmp_path / "kafka", {"a-0": [data(b"1")]})
    (source / "recovery-point-offset-checkpoint").write_text("0\n1\na 0 5\n")
    assert "a segment is missing" in import_from(source, fails=True)
    (source / "meta.properties").write_text("version=1\ncluster.id=abc\n")
    assert "metadata.log.dir" in import_from(source, fails=True)
    metadata = kafka_directory(tmp_path / "metadata", {"__cluster_metadata-0": []}, base=50)
    (metadata / "__cluster_metadata-0" / "copy.checkpoint").touch()
    assert "no snapshot" in import_from(source, metadata, fails=True)


def test_import_aborts_open_transactions_and_keeps_producer_ids_apart(tmp_path, imported):
    partitions = {f"{name}-0": [data(b"open", **in_transaction(5))] for name in "ab"}
    source = kafka_directory(tmp_path / "kafka", partitions)
    for name in "ab":
        import_from(source, options=["--topic", name])
    logs = imported()
    assert logs["a-0"].aborted_transactions(0, 2) == [(5, 0)]
    assert logs["b-0"].aborted_transactions(0, 2) == [(11, 0)]
    assert logs["a-0"].first_unstable_offset is None


def test_import_cuts_a_torn_tail_but_refuses_damage(tmp_path, imported):
    source = kafka_directory(tmp_path / "kafka", {"a-0": [data(b"1")], "b-0": [data(b"1")]})
    (segment,) = source.glob("b-0/*.log")
    segment.write_bytes(segment.read_bytes() + Random(1).randbytes(90))
    checkpoint = source / "recovery-point-offset-checkpoint"
    checkpoint.write_text("0\n1\nb 0 2\n")
    assert "is damaged at position 70" in import_from(source, fails=True)
    assert not list(tmp_path.glob("target/[ab]-0"))
    checkpoint.write_text("0\n1\nb 0 1\n")
    import_from(source)
    assert [contents(log) for log in imported().values()] == [{0: b"1"}] * 2


def test_import_refuses_the_wrong_directories(tmp_path):
    source = kafka_directory(tmp_path / "kafka", {"a-0": []})
    assert "not a data directory of Apache Kafka" in import_from(source / "a-0", fails=True)
    assert "no topic 'b'" in import_from(source, options=["--topic", "b"], fails=True)
    inside = klamm_log("import", source, "--data-dir", source / "new", fails=True)
    assert "outside Kafka's" in inside
    assert "comma" in klamm_log("import", source, "--data-dir", tmp_path / "a,b", fails=True)
    assert sorted(path.name for path in source.iterdir()) == ["a-0", "meta.properties"]


def test_only_committed_offsets_count_and_the_later_wins(tmp_path):
    def commit_of(group, offset, **options):
        value = None if offset is None else OffsetCommitValue(offset)
        record = RecordFormat([OFFSET_COMMIT]).encode(OffsetCommitKey(group, "a", 0), value)
        return build_batch([record], TIME, **options)

    batches = [
        *(commit_of(group, 1) for group in ("committed", "aborted", "open", "deleted")),
        commit_of("committed", 2, **in_transaction(1)),
        commit_of("overtaken", 2, **in_transaction(1)),
        commit_of("aborted", 2, **in_transaction(2)),
        commit_of("open", 2, **in_transaction(3)),
        commit_of("overtaken", 3),
        commit_of("deleted", None),
        build_marker(1, 0, True, 0, TIME),
        build_marker(2, 0, False, 0, TIME),
    ]
    (path,) = kafka_directory(tmp_path / "kafka", {"offsets-0": batches}).glob("*/*.log")
    commits = read_commits([KafkaPartition(RealDisk(), str(path.parent), None, [str(path)], 0, 0)])
    assert {key.group_id: value and value.offset for key, (_, value) in commits.items()} == {
        "committed": 2,
        "aborted": 1,
        "open": 1,
        "deleted": None,
        "overtaken": 3,
    }


@pytest.mark.parametrize("is_summarized", [True, False])
def test_repair_names_a_transaction_whose_marker_is_lost(tmp_path, is_summarized):
    directory = open_directory(RealDisk(), tmp_path, durable=False)
    log = open_log(directory)
    producer = {"producer_id": 7, "producer_epoch": 0, "transactional": True}
    append(log, b"committed", base_sequence=0, **producer)
    end_transaction(log, 7, commit=True)
    marker_end = log.size
    append(log, b"aborted", base_sequence=1, **producer)
    end_transaction(log, 7, commit=False)
    commit(log)
    directory.close()
    (segment,) = tmp_path.glob("events-0/*.log")
    damaged = bytearray(segment.read_bytes())
    damaged[marker_end - 1] ^= 1
    segment.write_bytes(damaged)

    if is_summarized:
        report = klamm_log("repair", tmp_path)
        assert "It is committed, as other files show" in report
    else:
        segment.with_suffix(".summary").unlink()
        assert "`--abort events-0@0`" in klamm_log("repair", tmp_path, fails=True)
        assert segment.read_bytes() == damaged
        report = klamm_log("repair", tmp_path, "--commit", "events-0@0")
        assert "It is committed, as you said" in report
    assert "Transaction events-0@0" in report
    directory = open_directory(RealDisk(), tmp_path)
    assert open_log(directory).aborted_transactions(0, 4) == [(7, 2)]
    directory.close()
