"""Whole clusters under random faults. `python -m simulation SEED --verbose` shows a failure."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from klamm.broker.host.failures import first_cause
from klamm.broker.replication.replica import Replica
from klamm.protocol.errors import ErrorCode
from klamm.storage import steps
from klamm.storage.journal.frames import write_frame
from klamm.storage.journal.journal import Journal

from simulation import run
from simulation.accidents import Accidents
from simulation.faults import crash, power_cut
from simulation.run import simulate
from simulation.scene import never_compare_logs
from simulation.workloads import Records

SEEDS = 200
SEEDS_IN_A_TEST = 10


@pytest.mark.parametrize("first", range(0, SEEDS, SEEDS_IN_A_TEST))
def test_invariants_hold_under_faults(first):
    for seed in range(first, first + SEEDS_IN_A_TEST):
        print("seed", seed)
        simulate(seed)


def test_invariants_hold_when_every_log_is_read_in_the_background(monkeypatch):
    async def check(world, workloads, real=run._check, usual=steps.SLOW_BYTES):
        steps.SLOW_BYTES = usual  # The checks read the logs themselves, and cannot wait.
        replicas = [each for up in world.cluster.running for each in up.services.replicas.all()]
        await world.cluster.until(lambda: not any(each.log.is_busy for each in replicas))
        await real(world, workloads)

    monkeypatch.setattr(run, "_check", check)
    for seed in range(SEEDS, SEEDS + SEEDS_IN_A_TEST):
        print("seed", seed)
        monkeypatch.setattr(steps, "SLOW_BYTES", 100)
        simulate(seed)


def test_the_checks_catch_a_broker_that_acknowledges_early(monkeypatch):
    monkeypatch.setattr(Replica, "outcome", lambda *arguments: ErrorCode.NONE)
    with pytest.raises(ExceptionGroup) as failure:
        for seed in range(100):
            simulate(seed, [Records])
    assert isinstance(first_cause(failure.value), AssertionError)


def test_the_check_of_accidents_catches_brokers_that_never_compare_logs(monkeypatch):
    never_compare_logs(monkeypatch)
    with pytest.raises(ExceptionGroup) as failure:
        for seed in range(300):
            simulate(seed, [Accidents], [crash])
    assert "is lost" in str(first_cause(failure.value))


def test_the_checks_catch_a_journal_that_is_never_synced(monkeypatch):
    def write_only(journal, position, frame):
        write_frame(journal._file, journal._capacity, position, frame)

    monkeypatch.setattr(Journal, "_store", write_only)
    with pytest.raises(ExceptionGroup) as failure:
        for seed in range(100):
            simulate(seed, [Records], [power_cut])
    assert isinstance(first_cause(failure.value), AssertionError)


def test_a_seed_replays_exactly_in_another_process_with_other_hashes():
    seeds = range(1000, 1004)
    script = f"from simulation.run import simulate; print([simulate(seed) for seed in {seeds}])"
    replayed = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONHASHSEED": "12345"},
        capture_output=True,
        text=True,
        check=True,
    )
    histories = [simulate(seed) for seed in seeds]
    assert replayed.stdout.strip() == repr(histories)
    assert histories[0] != histories[1]
