import contextlib

import pytest
from harness.members.shares import ShareMember, configure_group
from harness.wire import Wire
from support.share_requests import FROM_THE_START


@pytest.fixture
def group(group, wire):
    """A new share group that starts at the earliest offset."""
    configure_group(wire, group, FROM_THE_START)
    return group


@pytest.fixture
def member(broker, group, log):
    """Makes members that read `log`, each on its own connection."""
    with contextlib.ExitStack() as stack:

        def join(group=group, topic=log, **options):
            wire = stack.enter_context(Wire(broker.node()))
            return ShareMember(wire, group, topic, **options).join()

        yield join
