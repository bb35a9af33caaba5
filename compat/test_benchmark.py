"""The benchmark runs, and counts only successes. Nothing here depends on speed."""

import json
import sys
from pathlib import Path

import pytest
from benchmark import report
from benchmark.replay import Load, producing
from harness.brokers import KAFKA, KLAMM
from harness.processes import run


@pytest.mark.only(KLAMM)
def test_a_replay_fails_on_an_error_reply(broker, log):
    load = Load()
    replay = producing(broker, log.name, load, load.batch())
    with replay.connected() as sockets:
        assert replay.run(sockets, 60, limit=23) == 23
        assert log.end() == 24
        log.delete()
        with pytest.raises(AssertionError, match="error codes"):
            replay.run(sockets, 60)


def test_ratios_favour_klamm_above_one_and_defaults_pair_unlike_modes():
    results = [
        report.Result("work", report.NO_SYNC, "ms", False, {KLAMM: [1, 2, 9], KAFKA: [8]}),
        report.Result("work", report.SYNC, "ms", False, {KLAMM: [16], KAFKA: [48]}),
        report.Result("work", report.ANY, "records/s", True, {KLAMM: [10], KAFKA: [2]}),
    ]
    rows = json.loads(report.as_json(results))["results"]
    assert [(row["durability"], row["ratio"]) for row in rows] == [
        (report.NO_SYNC, 4),
        (report.SYNC, 3),
        (report.ANY, 5),
        (report.DEFAULTS, 0.5),
    ]


def test_the_command_prints_a_table():
    command = [sys.executable, Path(__file__).with_name("benchmark"), "launch", "replay", "--quick"]
    options = ["batch=1MB", "codec=lz4", "partitions=4", "width=2", "connections=2"]
    table = run(*command, f"--broker={KLAMM}", *(f"--set={each}" for each in options)).stdout
    for work in ("Launch to", "Replayed Produce, 1MB batches, codec lz4", "Replayed Fetch, 1MB"):
        assert f"| {work}" in table
