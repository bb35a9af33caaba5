"""Backups of a real broker, while it runs."""

import os
import socket
import threading
from contextlib import closing, contextmanager
from itertools import count

import pytest
import trio
from click.testing import CliRunner
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from klamm.broker.backup import BackupError, access, archive
from klamm.broker.backup.sources import held_still
from klamm.broker.cli import main
from klamm.broker.cluster.connection import BrokerConnection
from klamm.broker.config import Settings
from klamm.broker.host import real_host
from klamm.broker.launch import Brokers
from klamm.protocol.messages.init_producer_id import INIT_PRODUCER_ID, InitProducerIdRequest
from klamm.protocol.records import Record, build_batch, read_header
from support.clients import read_committed
from support.process import ServeProcess

PATIENCE = 60
PARTITIONS = 4
QUICK = {
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "replica.high.watermark.checkpoint.interval.ms": 20,
    "log.segment.bytes": 1 << 20,
}


def serve(directory, *arguments):
    overrides = [f"--override={key}={value}" for key, value in QUICK.items()]
    return ServeProcess("--data-dir", directory, *overrides, *arguments)


def klamm(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def keep_pytests_signals(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *arguments: None)


def client(broker, **settings):
    named = {key.replace("_", "."): value for key, value in settings.items()}
    return {"bootstrap.servers": broker.bootstrap_servers, **named}


class Copier:
    """Step n writes n to every partition, and commits n + 1 as its position, in one transaction."""

    def __init__(self, broker):
        self._producer = Producer(client(broker, transactional_id="copier", retry_backoff_ms=5))
        self._producer.init_transactions(PATIENCE)
        self._producer.list_topics("out", PATIENCE)
        with closing(Consumer(client(broker, group_id="copier"))) as consumer:
            self._group = consumer.consumer_group_metadata()
            [stored] = consumer.committed([TopicPartition("out", 0)], PATIENCE)
        self.position = max(stored.offset, 0)
        self._stepped = threading.Semaphore(0)

    def close(self):
        self._producer.close()

    def step(self, commit=True):
        producer = self._producer
        producer.begin_transaction()
        for index in range(PARTITIONS):
            producer.produce("out", b"%d" % self.position, partition=index)
        position = [TopicPartition("out", 0, self.position + 1)]
        producer.send_offsets_to_transaction(position, self._group, PATIENCE)
        if commit:
            producer.commit_transaction(PATIENCE)
            self.position += 1
            self._stepped.release()
        else:
            producer.flush(PATIENCE)
            producer.abort_transaction(PATIENCE)

    def wait_for_steps(self, steps):
        goal = self.position + steps
        while self.position < goal:
            assert self._stepped.acquire(timeout=PATIENCE)

    @contextmanager
    def running(self):
        def run():
            for number in count(1):
                self.step(commit=bool(number % 4))
                if stop.is_set():
                    return

        stop, thread = threading.Event(), threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@pytest.mark.parametrize("brokers", [1, 3])
def test_a_backup_under_transactional_load_restores_to_exactly_once_results(
    tmp_path, monkeypatch, brokers
):
    shape = "--brokers", brokers, "--topic", f"out:{PARTITIONS}:{brokers}"
    write = archive.write

    def write_slowly(target, root, contents, progress):
        """Transactions commit between the copy of one log and the next."""
        slow = [index for index, item in enumerate(contents.items) if item.source is None]
        items = contents.items

        def paced():
            for index, item in enumerate(items):
                if index in slow[::brokers]:
                    copier.wait_for_steps(1)
                yield item

        contents.items = paced()
        write(target, root, contents, progress)

    monkeypatch.setattr(archive, "write", write_slowly)
    with serve(tmp_path / "live", *shape) as broker:
        copier = Copier(broker)
        with copier.running():
            copier.wait_for_steps(10)
            acknowledged = copier.position
            klamm("backup", tmp_path / "backup.tar", "--data-dir", tmp_path / "live")
        went_on_to = copier.position
        assert os.listdir(tmp_path / "live" / access.FOLDER) == ["address"]
        copier.close()
    klamm("restore", tmp_path / "backup.tar", "--data-dir", tmp_path / "restored")
    with serve(tmp_path / "restored", *shape) as broker:
        copier = Copier(broker)
        assert acknowledged <= copier.position < went_on_to
        for _ in range(3):
            copier.step()
        each_once = [b"%d" % number for number in range(copier.position)]
        copier.close()
        Copier(broker).close()  # It starts once the last transaction has all its markers.
        assert read_committed(broker, "out", PARTITIONS) == [each_once] * PARTITIONS
        assert "ERROR" not in broker.log()


def write_records(broker, topic, values):
    producer = Producer(client(broker, batch_num_messages=1))
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(PATIENCE) == 0


def test_what_is_deleted_during_a_backup_is_still_in_it(tmp_path):
    live, values = tmp_path / "live", [b"%0100000d" % number for number in range(20)]
    with serve(live, "--topic", "gone", "--topic", "trimmed") as broker:
        for topic in "gone", "trimmed":
            write_records(broker, topic, values)
        with (
            archive.new_file(tmp_path / "backup.tar") as file,
            held_still(str(live), Settings({})) as contents,
            AdminClient(client(broker)) as admin,
        ):
            admin.delete_topics(["gone"])["gone"].result()
            for done in admin.delete_records([TopicPartition("trimmed", 0, 20)]).values():
                done.result()
            while (live / "trimmed-0" / f"{0:020}.log").exists():
                write_records(broker, "trimmed", [b"later"])
            archive.write(file, live, contents, lambda _: None)
    klamm("restore", tmp_path / "backup.tar", "--data-dir", tmp_path / "restored")
    with serve(tmp_path / "restored") as broker:
        for topic in "gone", "trimmed":
            assert read_committed(broker, topic, 1) == [values]


def test_only_who_can_read_the_secret_is_served_and_a_stop_leaves_no_archive(tmp_path):
    live = tmp_path / "live"
    with serve(live) as broker:
        assert (live / access.FOLDER).stat().st_mode & 0o077 == 0
        port = int((live / access.FOLDER / "address").read_text().split()[0])
        with socket.create_connection(("127.0.0.1", port)) as stranger:
            stranger.sendall(bytes(32))
            assert stranger.recv(1) == b""
        with (
            pytest.raises(BackupError, match=r"stopped|closed"),
            archive.new_file(tmp_path / "backup.tar"),
            held_still(str(live), Settings({})),
        ):
            assert broker.stop() == 0
        assert "Traceback" not in broker.log()
    assert os.listdir(tmp_path) == ["live"]
    assert not (live / access.FOLDER).exists()


def test_a_start_removes_the_pins_that_a_kill_left(tmp_path):
    with (
        pytest.raises(BackupError, match="stopped"),
        serve(tmp_path) as broker,
        held_still(str(tmp_path), Settings({})),
    ):
        broker.kill()
    assert len(os.listdir(tmp_path / access.FOLDER)) == 2
    with serve(tmp_path):
        assert os.listdir(tmp_path / access.FOLDER) == ["address"]


def test_no_producer_id_is_handed_out_again_after_a_restore(tmp_path):
    async def ask(port):
        with await BrokerConnection.connect(real_host().network, "127.0.0.1", port) as connection:
            request = InitProducerIdRequest(transactional_id=None)
            return (await connection.request(INIT_PRODUCER_ID, request)).producer_id

    with serve(tmp_path / "live") as broker:
        klamm("backup", tmp_path / "backup.tar", "--data-dir", tmp_path / "live")
        ids = [trio.run(ask, broker.port)]
    for name in "first", "second":
        klamm("restore", tmp_path / "backup.tar", "--data-dir", tmp_path / name)
        with serve(tmp_path / name) as broker:
            ids.append(trio.run(ask, broker.port))
    assert len(set(ids)) == 3
    assert min(ids) >= 0


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("cut", "t-0 was cut"),
        ("links", "cannot pin"),
        ("recovery", "t-0 is being recovered"),
        ("replay", "only in the journal"),
    ],
)
async def test_a_backup_that_cannot_hold_its_files_fails(tmp_path, monkeypatch, trouble, message):
    def refuse(*paths):
        raise PermissionError("no hard links")

    def back_up():
        with held_still(str(tmp_path), Settings({})):
            trio.from_thread.run_sync(replica.log.truncate_to, 0)

    given = {"listeners": "PLAINTEXT://127.0.0.1:0", "create.topics": "t"}
    brokers = Brokers(Settings(given | {"log.dirs": str(tmp_path)}))
    async with trio.open_nursery() as nursery:
        await nursery.start(brokers.run)
        [replica] = brokers.nodes[1].services.replicas.all()
        batch = build_batch([Record(None, b"value")], 0)
        replica.append(memoryview(batch), read_header(batch), 0, True)
        if trouble == "links":
            monkeypatch.setattr(os, "link", refuse)
        elif trouble == "recovery":
            replica.log.is_recovering = True
        elif trouble == "replay":
            replica.log.close("Its disk has failed.")
            monkeypatch.setattr(replica.log.folder.volume.journal, "holds", {"t-0"}.__contains__)
        with pytest.raises(BackupError, match=message):
            await trio.to_thread.run_sync(back_up)
        assert os.listdir(tmp_path / access.FOLDER) == ["address"]
        brokers.stop()
