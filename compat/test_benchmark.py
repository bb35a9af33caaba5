"""The benchmark runs, and counts only successes. Nothing here depends on speed."""

import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from benchmark import command, page, report
from benchmark.replay import Load, producing
from click.testing import CliRunner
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


@pytest.mark.parametrize(
    ("runs", "sentence"), [(1, "are those of one run,"), (3, "are medians of 3 alternating runs,")]
)
def test_the_page_says_how_many_runs_its_figures_come_from(tmp_path, runs, sentence):
    copy = Path(shutil.copy(page.PAGE, tmp_path))
    counts = {"usual": runs, "also usual": runs, "longer": 5}
    page.publish(
        [
            report.Result("a", k, report.ANY, "s", False, {KLAMM: [1] * n})
            for k, n in counts.items()
        ],
        copy,
    )
    for text in sentence, "| usual | 1 s |", "| longer (5 runs) | 1 s |":
        assert text in copy.read_text()


def test_after_a_failure_only_that_case_runs_again_and_all_are_published(tmp_path, monkeypatch):
    ran, published = [], []

    def run_case(bench):
        ran.append(bench.case)
        bench.alone(bench.case, lambda: {("s", False): len(ran)}, runs=1)
        assert len(ran) != 2

    monkeypatch.setattr(command, "CASES", ["acls", "commands", "compaction"])
    for name in command.CASES:
        monkeypatch.setitem(sys.modules, f"benchmark.cases.{name}", SimpleNamespace(run=run_case))
    monkeypatch.setattr(page, "publish", published.extend)
    arguments = ["--publish", "--resume", "--json", str(tmp_path / "results.json")]
    assert "these cases failed: commands." in CliRunner().invoke(command.main, arguments).output
    assert not published
    assert CliRunner().invoke(command.main, arguments).exit_code == 0
    figures = {each.label: each.median(KLAMM) for each in published}
    assert (figures, len(published)) == ({"acls": 1, "compaction": 3, "commands": 4}, 3)


def test_the_command_prints_a_table():
    command = [sys.executable, Path(__file__).with_name("benchmark"), "launch", "replay", "--quick"]
    options = ["batch=1MB", "codec=lz4", "partitions=4", "width=2", "connections=2"]
    table = run(*command, f"--broker={KLAMM}", *(f"--set={each}" for each in options)).stdout
    for work in ("Launch to", "Replayed Produce, 1 MB batches, lz4", "Replayed Fetch, 1 MB"):
        assert f"| {work}" in table
