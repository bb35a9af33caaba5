"""Producers, compaction and failing disks. Each schedule also runs without its rule."""

import errno
from contextlib import closing

import trio
from klamm.storage.compaction.sieve import Sieve
from klamm.storage.log import sync
from klamm.storage.log.log import Log
from klamm.storage.log.recovery import Recovery
from simulation.scene import (
    TOPIC,
    A,
    B,
    C,
    clean_without_asking_the_other_replicas,
    hole,
    never_compare_logs,
    promise,
)
from simulation.workloads import table_of

IDEMPOTENT = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
RETENTION_SECONDS = 100
# One batch to a segment.
COMPACTED = {
    "cleanup.policy": "compact",
    "internal.segment.bytes": "100",
    "min.cleanable.dirty.ratio": "0",
    "delete.retention.ms": str(RETENTION_SECONDS * 1000),
}
SEGMENT = f"/data/{TOPIC}-0/{0:020}.log"


def forget_producers_with_their_records(monkeypatch):
    advance_start = Log.advance_start

    def advance_and_forget(self, offset):
        advance_start(self, offset)
        self.producers.expire(2**62, 0)

    monkeypatch.setattr(Log, "advance_start", advance_and_forget)


@hole(forget_producers_with_their_records)
async def test_kip_360_a_producer_outlives_its_deleted_records(scene):
    await scene.create(A, configs={"internal.segment.bytes": "100"})
    await scene.write(A, b"once", **IDEMPOTENT)
    await scene.write(A, b"next segment")
    await scene.replica(A).delete_before(2, trio.current_time() + 1)
    promise(await scene.write(A, b"once", **IDEMPOTENT) == 0, "stored twice")
    await scene.services(A).replicas.maintain()
    assert not scene.world.disk(A).exists(SEGMENT)
    await scene.world.cut_power(A)
    await scene.heal()
    promise(await scene.write(A, b"once", **IDEMPOTENT) == 0, "stored twice after a restart")


def change_sieve(monkeypatch, **changes):
    start = Sieve.__init__
    monkeypatch.setattr(
        Sieve, "__init__", lambda self, keys, **options: start(self, keys, **options | changes)
    )


def drop_tombstones_without_a_horizon(monkeypatch):
    change_sieve(monkeypatch, delete_retention_ms=0)


@hole(drop_tombstones_without_a_horizon)
async def test_kip_534_a_slow_reader_sees_a_tombstone_however_old_its_segment(scene):
    await scene.create(A, configs=COMPACTED)
    await scene.write(A, b"value", key=b"key")
    assert await scene.read(A) == [b"value"]
    await scene.write(A, None, key=b"key")
    await trio.sleep(2 * RETENTION_SECONDS)
    await scene.write(A, b"rolls the segment", key=b"other")
    await trio.sleep(RETENTION_SECONDS / 2)
    promise(None in await scene.values(), "the reader keeps the deleted value")
    await trio.sleep(RETENTION_SECONDS)
    assert await scene.values() == [b"rolls the segment"]


def clean_away_last_batches(monkeypatch):
    change_sieve(monkeypatch, last_batches=())


@hole(clean_away_last_batches)
async def test_a_replica_that_copies_a_cleaned_log_knows_its_producers(scene):
    await scene.create(A, B, configs=COMPACTED)
    await scene.write(A, b"once", key=b"key", **IDEMPOTENT)
    await scene.write(A, b"newer", key=b"key")
    await scene.write(A, b"rolls the segment", key=b"other")
    await scene.services(A).replicas.maintain()
    await scene.world.wipe(B)
    await scene.heal()
    await scene.lead(B)
    promise(await scene.write(B, b"once", key=b"key", **IDEMPOTENT) == 0, "stored twice")


@hole(clean_without_asking_the_other_replicas)
async def test_a_tombstone_stays_for_a_replica_that_is_away(scene):
    await scene.create(A, B, C, configs=COMPACTED)
    await scene.write(A, b"value", key=b"key")
    await scene.world.stop(B)
    await scene.write(A, None, key=b"key")
    await scene.write(A, b"rolls the segment", key=b"other")
    await trio.sleep(2 * RETENTION_SECONDS)
    await scene.heal()
    await scene.lead(B)
    promise(b"key" not in table_of(await scene.client.read_all(TOPIC, 0)), "the value is back")
    await trio.sleep(2 * RETENTION_SECONDS)
    assert list(scene.copies().values()) == [[b"rolls the segment"]] * 3


def retry_a_failed_sync(monkeypatch):
    monkeypatch.setattr(sync, "OUT_OF_DESCRIPTORS", (errno.EIO,))


@hole(retry_a_failed_sync)
async def test_a_failed_sync_is_not_retried_into_an_acknowledgement(scene):
    await scene.create(A)
    scene.world.disk(A).fail_once("sync", path=".log")
    acknowledged = []
    for value in (b"first", b"second", b"third"):
        if await scene.try_write(A, value) is not None:
            acknowledged.append(value)
        await trio.sleep(1)
    await scene.world.cut_power(A)
    await scene.start(A)
    promise(not scene.replica(A).offline, "the log is damaged")
    promise(await scene.values() == acknowledged, "an acknowledged record is lost")
    assert acknowledged == [b"second", b"third"]


def cut_at_any_damage(monkeypatch):
    never_compare_logs(monkeypatch)
    start = Recovery.__init__
    monkeypatch.setattr(
        Recovery,
        "__init__",
        lambda self, folder, **options: start(self, folder, **options | {"recovery_point": 0}),
    )


@hole(cut_at_any_damage)
async def test_damage_on_a_minority_loses_nothing(scene):
    await scene.create(A, B)
    await scene.write(A, b"damaged")
    await scene.services(A).replicas.maintain()
    await scene.write(A, b"behind the damage")
    await scene.world.cut_power(A)
    with closing(scene.world.disk(A).open(SEGMENT)) as file:
        file.write_at(70, b"\xff")
    await scene.heal()
    expected = [b"damaged", b"behind the damage"]
    promise(scene.copies() == {A: expected, B: expected}, "records are lost")
    assert any(name.endswith(".damaged") for name in scene.world.disk(A).list_directory("/data"))
