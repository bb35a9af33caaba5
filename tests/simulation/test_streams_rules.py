"""The workload of streams groups notices the faults that it is there for."""

import pytest
from klamm.broker.coordinators.groups.streams.group import StreamsGroup
from klamm.broker.host.failures import first_cause

from simulation.run import simulate
from simulation.streams import Streams


def test_the_check_catches_a_task_that_is_given_before_it_is_released(monkeypatch):
    monkeypatch.setattr(StreamsGroup, "_is_taken", lambda *arguments: False)
    with pytest.raises(ExceptionGroup) as failure:
        for seed in range(100):
            simulate(seed, [Streams])
    assert "active on both" in str(first_cause(failure.value))
