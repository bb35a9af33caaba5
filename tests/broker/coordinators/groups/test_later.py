import subprocess
import sys

import pytest
import trio
from klamm.broker.coordinators.later import InTask, granted, settled, then
from klamm.protocol.errors import ErrorCode, KafkaError


async def double(number):
    return 2 * number


async def refuse():
    raise KafkaError(ErrorCode.NOT_COORDINATOR)


def test_steps_run_in_order_whether_the_value_is_at_hand_or_not():
    def steps(result):
        return then(then(result, lambda number: number + 1), str)

    assert steps(6) == trio.run(settled, steps(InTask(double, 3))) == "7"


def test_a_refusal_is_a_value_until_it_is_granted():
    code = then(InTask(refuse), lambda refusal: refusal.code)
    assert trio.run(settled, code) is ErrorCode.NOT_COORDINATOR
    with pytest.raises(KafkaError):
        trio.run(granted, InTask(refuse))


def test_a_broker_that_only_takes_records_imports_no_state_machine():
    script = "import sys, klamm.broker.node, klamm.broker.api.produce; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [name for name in modules if ".coordinators." in name and name.endswith(".state")]
