import contextlib

import pytest
from harness.members.groups import ClassicMember, await_coordinator
from harness.wire import Wire


@pytest.fixture
def group(group, wire):
    """A new group id whose coordinator is ready."""
    await_coordinator(wire, group)
    return group


@pytest.fixture
def classic(broker, group):
    """Makes classic members of `group`."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: ClassicMember(
            stack.enter_context(Wire(broker.node())), group, *arguments, **options
        )
