import pytest
from support.console import ConsoleProcess


@pytest.fixture(scope="session")
def shared_console():
    with ConsoleProcess("--ephemeral", "--brokers", 2) as console:
        yield console
        assert console.stop() == 0
        assert "Traceback" not in console.log()


@pytest.fixture
def console(shared_console):
    assert shared_console.call("reset").status == 200
    return shared_console
