"""The workload of schemas notices when one of the registry's rules is taken out."""

import pytest
import trio
from klamm.broker.coordinators.schemas import operations, registering
from klamm.broker.coordinators.shard import Shard
from klamm.broker.host.failures import first_cause

from simulation.run import simulate
from simulation.schemas import Schemas


def answer_before_the_commit(monkeypatch):
    monkeypatch.setattr(Shard, "once_committed", lambda shard, reply: reply)


def let_rivals_overlap(monkeypatch):
    class NoTurns(dict):
        def setdefault(self, subject, lock):
            return trio.Lock()

    monkeypatch.setattr(operations, "WeakValueDictionary", NoTurns)


def trust_an_outdated_verdict(monkeypatch):
    def store(schemas, turn, asked, rights, basis, verdict, store=registering.store):
        fresh = registering.basis_of(schemas, turn, asked, rights, False)
        return store(schemas, turn, asked, rights, fresh, verdict)

    let_rivals_overlap(monkeypatch)
    monkeypatch.setattr(registering, "store", store)


@pytest.mark.parametrize(
    ("remove_rule", "harm"),
    [
        (answer_before_the_commit, "meant|lost|twice"),
        (trust_an_outdated_verdict, "versions that clash"),
    ],
)
def test_each_rule_is_needed(monkeypatch, remove_rule, harm):
    remove_rule(monkeypatch)
    with pytest.raises(ExceptionGroup) as failure:
        for seed in range(100):
            print("seed", seed)
            simulate(seed, [Schemas])
    with pytest.raises(AssertionError, match=harm):
        raise first_cause(failure.value)


def test_taking_turns_only_saves_work(monkeypatch):
    let_rivals_overlap(monkeypatch)
    for seed in range(2):
        simulate(seed, [Schemas])
