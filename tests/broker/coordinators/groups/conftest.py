import pytest
from support.group_machine import Coordinator


@pytest.fixture
def coordinator():
    """On exit, checks that the log rebuilds the state, however far it is compacted."""
    made = Coordinator()
    yield made
    made.check_replay()
