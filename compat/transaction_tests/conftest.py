import pytest
from harness.members.groups import await_coordinator
from harness.names import unique
from harness.requests import now
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from support.transaction_requests import Session

# Kafka answers so while it makes or loads a topic, and while markers are under way.
_NOT_YET = (
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
    ErrorCode.NOT_ENOUGH_REPLICAS,
)


class Transactor(Session):
    """A producer that sends one request at a time, to a broker of one node."""

    def __init__(self, wire, name, protocol):
        super().__init__(name, protocol, now)
        self.wire = wire

    def ask(self, ask):
        """The error code, once it is a final one. `response` keeps the rest."""

        def answered():
            self.response = self.wire.call(*ask)
            code = self.take(self.response)
            return code not in _NOT_YET and [code]

        return wait_until(answered, ask.api.name, interval=0.005)[0]

    def do(self, *asks):
        for ask in asks:
            assert self.ask(ask) == ErrorCode.NONE, self.response

    def write(self, topic, *values, index=0):
        if self.protocol == 1:
            self.do(self.add(topic, index))
        self.do(self.produce(topic, *values, index=index))

    def finish(self, commit):
        self.do(self.end(commit))
        self.await_state("CompleteCommit" if commit else "CompleteAbort")

    def state(self):
        self.do(self.describe())
        return self.response.transaction_states[0]

    def await_state(self, name):
        wait_until(lambda: self.state().transaction_state == name, name, interval=0.005)


@pytest.fixture(params=[1, 2], ids=["original", "kip890"])
def protocol(request):
    return request.param


@pytest.fixture
def producer(wire):
    """Makes producers, by default each with a new transactional id and an epoch."""

    def make(protocol=1, name=None, started=True, **options):
        made = Transactor(wire, unique("txn") if name is None else name, protocol)
        find = FindCoordinatorRequest(key="any", key_type=1)
        wait_until(lambda: not wire.call(FIND_COORDINATOR, find, 3).error_code, "a coordinator")
        if started:
            made.do(made.init(**options))
        return made

    return make


@pytest.fixture
def group(group, wire):
    await_coordinator(wire, group)
    return group
