"""The benchmark runs, and counts only successes. Nothing here depends on speed."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from benchmark import page, report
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


RESULTS = [
    report.Result("a", "work", report.NO_SYNC, "ms", False, {KLAMM: [1, 2, 2, 3, 9], KAFKA: [8]}),
    report.Result("a", "work", report.NO_SYNC, "broker CPU s", False, {KLAMM: [2] * 5, KAFKA: [3]}),
    report.Result("a", "work", report.SYNC, "ms", False, {KLAMM: [16] * 5, KAFKA: [48]}),
    report.Result("b", "reading", report.ANY, "records/s", True, {KLAMM: [10] * 5, KAFKA: [2]}),
    report.Result("c", "work", report.SYNC, "requests/s", True, {KLAMM: [9] * 5, "a loop": [10]}),
    report.Result("d", "idling", report.ANY, "MB", False, {KLAMM: [36]}),
]


def test_the_page_gets_each_figure_with_a_ratio_that_favours_klamm_above_one(tmp_path):
    copy = Path(shutil.copy(page.PAGE, tmp_path))
    page.publish(report.from_json(report.as_json(RESULTS)), copy)
    assert [line for line in copy.read_text().splitlines() if re.match(r"\| [a-z]", line)] == [
        "| work | ms | 2 / 8 | 4.0 | 1.50 | 16 / 48 | 3.0 |  | 0.50 |",
        "| reading | records/s | 10 / 2 | 5.0 |  |",
        "| work, synced | a loop | 9 / 10 | 0.90 |",
        "| idling (1 run) | 36 MB |",
    ]
    assert ">reading<" in copy.with_suffix(".svg").read_text()


def test_the_command_prints_a_table():
    command = [sys.executable, Path(__file__).with_name("benchmark"), "launch", "replay", "--quick"]
    options = ["batch=1MB", "codec=lz4", "partitions=4", "width=2", "connections=2"]
    table = run(*command, f"--broker={KLAMM}", *(f"--set={each}" for each in options)).stdout
    for work in ("Launch to", "Replayed Produce, 1 MB batches, lz4", "Replayed Fetch, 1 MB"):
        assert f"| {work}" in table
