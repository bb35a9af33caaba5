"""The client matrix in its short form, and that it notices a broker that misbehaves."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness.brokers import KLAMM, Cluster
from harness.names import LOOPBACK
from harness.processes import run
from matrix.report import FAILED, PASSED, Cell, faults
from matrix.scenarios import SCENARIOS
from support import security

# One for each driver's language, and the old releases: other tests use the newest ones.
SHORT_FORM = ("java-0.11", "librdkafka-2.0", "kafka-python-2.0", "sarama", "kafkajs")


def play(tmp_path, *options):
    """The command's outcome, and for each cell what its XML holds: a failure, a skip or None."""
    junit = tmp_path / "matrix.xml"
    command = (sys.executable, Path(__file__).with_name("matrix"), "--junit", junit, *options)
    ended = run(*command, check=False, timeout=880)
    assert junit.read_text(), ended.stderr
    cases = ElementTree.parse(junit).iter("testcase")
    return ended, {(case.get("classname"), case.get("name")): case.find("*") for case in cases}


@pytest.mark.timeout(900)
def test_the_short_form_passes_on_klamm(tmp_path):
    ended, cells = play(tmp_path, "--jobs=16", *(f"--client={name}" for name in SHORT_FORM))
    assert ended.returncode == 0, ended.stdout
    assert len(cells) == len(SHORT_FORM) * len(SCENARIOS)
    for note in cells.values():
        assert note is None or note.get("message").startswith("the client lacks")


def test_it_logs_in_to_a_given_broker_and_reports_what_that_gets_wrong(tmp_path):
    settings = security.sasl_settings("SASL_SSL") | security.showing("broker")
    settings["log.message.timestamp.type"] = "LogAppendTime"  # The scenarios expect their own.
    security.authority("trusted").cert_pem.write_to_path(tmp_path / "ca.pem")
    with Cluster(KLAMM, 1, settings, listeners={"SASL_SSL": "SASL_SSL"}) as broker:
        ended, cells = play(
            tmp_path,
            f"--bootstrap={LOOPBACK}:{broker.node().ports['SASL_SSL']}",
            f"--ca-file={tmp_path / 'ca.pem'}",
            *("--mechanism=PLAIN", "--user=bob", f"--password={security.PASSWORDS['bob']}"),
            "--client=kafkajs",
            *(f"--scenario={name}" for name in ("produce: keys", "login", "failover")),
        )
    assert ended.returncode == 1
    assert "the timestamp at offset 0" in ended.stdout
    assert {name: getattr(note, "tag", None) for (_, name), note in cells.items()} == {
        "produce: keys, headers, times": "failure",
        "login: PLAIN": None,
        "login: SCRAM-SHA-256": "skipped",
        "login: SCRAM-SHA-512": "skipped",
        "login: TLS": None,
        "failover: no acknowledged record lost": "skipped",
    }


def test_a_failure_is_excused_only_if_every_other_broker_shares_it():
    outcomes = {"shared": (FAILED, FAILED, FAILED), "ours": (FAILED, FAILED, PASSED)}
    outcomes["theirs"] = (PASSED, FAILED, PASSED)
    cells = [
        Cell(broker, "client", scenario, outcome)
        for scenario, row in outcomes.items()
        for broker, outcome in zip(("mine", "old", "new"), row, strict=True)
    ]
    assert [cell.scenario for cell in faults(cells, "mine")] == ["ours"]
    alone = [cell for cell in cells if cell.broker == "mine"]
    assert [cell.scenario for cell in faults(alone, "mine")] == ["shared", "ours"]
