"""The short form of `python compat/differential`, and proof that it notices what it should."""

import pytest
from harness.requests import now
from klamm.protocol.errors import ErrorCode

from differential.cases import all_cases
from differential.comparison import ABSENT, CLOSED, Comparison
from differential.differences import excuse, excuse_for
from differential.identities import Identities
from differential.messages import apis
from differential.runner import Run

pytestmark = pytest.mark.xdist_group("differential")

SEQUENCES = 60
# Python runs this before Klamm starts. ListOffsets then has one error code wrong.
PLANT = """
import types
from klamm.broker.api.fetch import log_offsets

codes = dict(log_offsets.ErrorCode.__members__)
codes["UNSUPPORTED_VERSION"] = codes["INVALID_REQUEST"]
log_offsets.ErrorCode = types.SimpleNamespace(**codes)
"""


@pytest.fixture(scope="module")
def run():
    with Run() as started:
        yield started


def check(failures):
    assert not failures, "\n\n".join(each.report() for each in failures[:5])


def test_fixed_cases_agree_in_every_version_that_is_served(run):
    assert "Fetch v18" in run.gaps()
    check(run.cases([each for each in all_cases() if not each.settings]))
    assert run.gaps() == []


def test_sequences_agree(run):
    check(run.sequences(range(SEQUENCES)))


def test_a_planted_error_code_is_found_shrunk_and_replayed(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(PLANT)
    node = run.pair.klamm.node()
    node.env["PYTHONPATH"] = str(tmp_path)
    try:
        node.restart()
        failure = run.shrunk(next(filter(None, map(run.sequence, range(SEQUENCES)))))
        [step] = failure.steps
        difference = run.sequence(failure.seed, [step]).error.differences[0]
    finally:
        node.env.clear()
        node.restart()
    assert difference.path == "ListOffsets.topics.partitions.error_code"
    assert difference.kafka == ErrorCode.UNSUPPORTED_VERSION
    assert difference.klamm == ErrorCode.INVALID_REQUEST


def differences(kafka, klamm, identities=None, api=apis.Produce):
    comparison = Comparison(api, 0, {}, identities or Identities(), "scope", now() - 1000)
    return comparison.differences(kafka, klamm)


def failed(message, code=ErrorCode.INVALID_REQUEST):
    return {"error_code": code, "error_message": message}


@pytest.mark.parametrize(
    ("kafka", "klamm", "agree"),
    [
        (failed("No."), failed("Not so."), True),
        (failed(None), failed("Not so."), True),
        (failed("No."), failed(None), True),
        (failed("No."), failed(""), False),
        (failed(None, ErrorCode.NONE), failed("", ErrorCode.NONE), False),
        (CLOSED, failed(None), False),
        ({"topics": None}, {"topics": []}, False),
        (
            {"topics": [{"name": "a"}, {"name": "b"}]},
            {"topics": [{"name": "b"}, {"name": "a"}]},
            True,
        ),
        ({"topics": [{"name": "a"}, {"name": "a"}]}, {"topics": [{"name": "a"}]}, False),
        ({"replica_nodes": [1, 2]}, {"replica_nodes": [2, 1]}, False),
        ({"timestamp": -1}, {"timestamp": 5}, False),
        ({"timestamp": 4}, {"timestamp": 5}, False),
        ({"producer_id": 1000}, {"producer_id": 0}, True),
        ({"producer_id": -1}, {"producer_id": 0}, False),
    ],
)
def test_what_counts_as_the_same(kafka, klamm, agree):
    assert (differences(kafka, klamm) == []) == agree


def test_ids_stay_paired():
    identities = Identities()
    pairs = [("a", "x"), ("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")]
    found = [differences({"member_id": a}, {"member_id": b}, identities) for a, b in pairs]
    assert list(map(bool, found)) == [False, False, True, True, False]
    assert identities.for_klamm("member_id", "b") == "y"


def test_an_excuse_needs_a_row_and_covers_no_more_than_it():
    with pytest.raises(LookupError):
        excuse("A subject that the table lacks", ".*")
    kafka = {"api_keys": [{"api_key": 0}, {"api_key": 80}]}
    produce, voters = differences(kafka, {"api_keys": []}, api=apis.ApiVersions)
    assert produce.klamm is voters.klamm is ABSENT
    assert excuse_for(voters, like_kafka=True) and not excuse_for(produce, like_kafka=True)


def is_excused(api, request, kafka, klamm):
    found = Comparison(api, 0, request, Identities(), "scope", now()).differences(kafka, klamm)
    assert found
    return all(excuse_for(each, like_kafka=False) for each in found)


def test_a_throw_excuses_only_its_own_item():
    def reply(*codes):
        return {"topics": [{"name": str(n), "error_code": code} for n, code in enumerate(codes)]}

    thrown, refused = ErrorCode.UNKNOWN_SERVER_ERROR, ErrorCode.INVALID_REQUEST
    assert is_excused(apis.CreateTopics, {}, reply(thrown, 0), reply(refused, 0))
    assert not is_excused(apis.CreateTopics, {}, reply(thrown, 0), reply(refused, refused))
    assert not is_excused(apis.CreateTopics, {}, reply(thrown, 0), reply(0, 0))


@pytest.mark.parametrize(("indexes", "excused"), [((0, 0), True), ((0, 1), False)])
def test_only_a_repeated_partition_counts_as_one_named_twice(indexes, excused):
    batches = [{"acknowledge_types": [1, 1]}] * 2
    partitions = [{"partition_index": n, "acknowledgement_batches": batches} for n in indexes]
    request = {"topics": [{"topic_id": b"id", "partitions": partitions}]}
    replies = {"error_code": 0}, {"error_code": ErrorCode.INVALID_REQUEST}
    assert is_excused(apis.ShareAcknowledge, request, *replies) == excused
