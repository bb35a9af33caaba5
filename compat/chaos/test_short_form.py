"""A few of the runs of `python compat/chaos`."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from chaos.billing import BUGS, SYMPTOMS
from chaos.scenario import CLIENTS, failure_of

pytestmark = pytest.mark.parametrize("client", CLIENTS)


def test_each_bug_shows_only_under_chaos(client):
    def check(bug):
        assert failure_of(client, bug, None) is None
        failures = (failure_of(client, bug, seed) for seed in range(1, 11))
        failure = next(filter(None, failures), "no seed finds it")
        assert SYMPTOMS[bug] in failure and "cluster.faults." in failure

    with ThreadPoolExecutor() as threads:
        list(threads.map(check, BUGS))


def test_the_corrected_service_passes(client):
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(partial(failure_of, client, None), range(1, 5))) == [None] * 4
