import gc
import subprocess
import sys

import pytest
from klamm.broker.pending import NOT_YET, Pending, catching, settled, then
from klamm.protocol.errors import ErrorCode, KafkaError


class SecondPoll(Pending):
    def __init__(self, work):
        self.work, self.polled = work, False

    def poll(self, wake, expired):
        if self.polled:
            return self.work()
        self.polled = True
        wake()
        return NOT_YET

    def abandon(self, wake):
        pass


def at_hand(work):
    return work()


async def in_task(work):
    return work()


async def in_task_and_then_pending(work):
    return SecondPoll(work)


def refuse():
    raise KafkaError(ErrorCode.NOT_COORDINATOR)


every_form = pytest.mark.parametrize(
    "form", [at_hand, SecondPoll, in_task, in_task_and_then_pending]
)


@every_form
async def test_steps_run_in_order(form):
    assert await settled(then(then(form(lambda: 6), lambda number: number + 1), str)) == "7"


@every_form
async def test_none_is_a_result_like_any_other(form):
    assert await settled(then(form(lambda: None), str)) == "None"


@every_form
async def test_a_refusal_skips_the_steps_and_is_raised_unless_it_is_caught(form):
    def start():
        return then(form(refuse), pytest.fail)

    assert await settled(catching(lambda error: error.code, start)) is ErrorCode.NOT_COORDINATOR
    with pytest.raises(KafkaError):
        await settled(start())


def test_a_result_that_is_closed_before_it_starts_draws_no_warning(recwarn):
    then(in_task(refuse), str).close()
    gc.collect()
    assert not [each for each in recwarn if "in_task" in str(each.message)]


def test_a_broker_that_only_takes_records_imports_no_state_machine():
    script = "import sys, klamm.broker.node, klamm.broker.api.produce.handler; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [name for name in modules if ".coordinators." in name and name.endswith(".state")]
