"""The state machine alone, with a list for its log."""

from random import Random

import pytest
from klamm.broker.config import Settings
from klamm.broker.coordinators.machine import NO_PRODUCER_ID, TransactionOwner
from klamm.broker.coordinators.transactions.records import (
    ENDING,
    FORMAT,
    MAX_EPOCH,
    EnlistedPartitions,
    Status,
    Transaction,
    TransactionKey,
)
from klamm.broker.coordinators.transactions.state import AskAgain, Transactions
from klamm.protocol.errors import ErrorCode, KafkaError
from klamm.protocol.records import Record

DAY = 86_400_000
TIMEOUT = 60_000
PARTITIONS = [("orders", 0)]


class Coordinator:
    """It is the `Turn` of its commands. Markers are written when the test says so."""

    epoch = 0

    def __init__(self, settings=None):
        self.settings = Settings.parse(settings or {})
        self.now = 1_000_000
        self.log = []
        self.ids = iter(range(100, 10**6))
        self.fail_over()

    def write(self, entries, producer=None):
        for key, value in entries:
            self.log.append(FORMAT.encode(key, value))
            self.state.apply(key, value, NO_PRODUCER_ID)

    def follow_up(self, name):
        self.jobs.append(name)

    def replayed(self):
        """From the log as compaction leaves it."""
        state = Transactions(self.settings)
        latest = {record.key: record for record in self.log}
        for record in self.log:
            if latest[record.key] is record:
                state.apply(*FORMAT.decode(record), NO_PRODUCER_ID)
        return state

    def fail_over(self):
        self.state, self.jobs = self.replayed(), []
        self.state.resume(self)

    def write_markers(self):
        while self.jobs:
            self.state.complete(self, self.jobs.pop(), next(self.ids))

    def wait(self, milliseconds):
        end = self.now + milliseconds
        while (deadline := self.state.timers.next_deadline) is not None and deadline <= end:
            self.now = max(self.now, deadline)
            self.state.timers.expire(self)
        self.now = end

    def patiently(self, command, *arguments):
        try:
            return command(self, *arguments)
        except AskAgain:
            self.write_markers()
            return command(self, *arguments)

    def init(self, held=None, name="t"):
        return self.patiently(self.state.init, name, TIMEOUT, held, next(self.ids))

    def add(self, producer, partitions=PARTITIONS, name="t"):
        self.state.add(self, name, producer, partitions, 2)

    def end(self, producer, commit=True, bump=True):
        return self.patiently(self.state.end, "t", producer, commit, bump)

    def status(self, name="t"):
        transaction = self.state.get(name)
        return transaction and transaction.status

    def at_last_epoch(self):
        self.write([(TransactionKey("t"), Transaction(7, MAX_EPOCH - 1, TIMEOUT))])
        return TransactionOwner(7, MAX_EPOCH - 1)


@pytest.fixture
def coordinator():
    return Coordinator()


def refusal(action, *arguments):
    with pytest.raises(KafkaError) as raised:
        action(*arguments)
    return raised.value.code


def test_records_have_kafka_s_layout():
    value = Transaction(5, 2, 1000, Status.Ongoing, [EnlistedPartitions("a", [3])], 9, 8, version=2)
    record = FORMAT.encode(TransactionKey("t"), value)
    assert record.key == bytes.fromhex("0000 0001 74")
    assert record.value == bytes.fromhex(
        "0001 0000000000000005 0002 000003e8 01 02 0261 02 00000003 00"
        "0000000000000009 0000000000000008 01 02 02 0002"
    )
    old = bytes.fromhex("0000 0000000000000005 0002 000003e8 00 ffffffff") + bytes(16)
    assert FORMAT.decode(Record(record.key, old))[1] == Transaction(5, 2, 1000, 0, None, 0, 0)


def test_an_ending_transaction_holds_back_its_producer(coordinator):
    first = coordinator.init()
    coordinator.add(first)
    second = coordinator.end(first)
    busy = ErrorCode.CONCURRENT_TRANSACTIONS
    assert refusal(coordinator.add, second) == refusal(coordinator.init) == busy
    assert refusal(coordinator.end, first) == refusal(coordinator.end, second, False) == busy
    assert refusal(coordinator.end, first, False) == ErrorCode.INVALID_TXN_STATE
    coordinator.write_markers()
    assert coordinator.end(first) == second


def test_a_completion_is_logged_only_if_no_transaction_follows(coordinator):
    producer = coordinator.init()
    for _ in range(2):
        coordinator.add(producer)
        coordinator.add(producer)
        producer = coordinator.end(producer)
        coordinator.write_markers()
    assert coordinator.status() == Status.CompleteCommit
    coordinator.wait(1000)
    assert [FORMAT.decode(record)[1].status for record in coordinator.log] == [0, 1, 2, 1, 2, 4]


def test_a_fenced_producer_that_starts_again_aborts_its_successor_and_stays_fenced(coordinator):
    old = coordinator.init()
    new = coordinator.init()
    coordinator.add(new)
    assert refusal(coordinator.init, old) == ErrorCode.PRODUCER_FENCED
    assert coordinator.status() == Status.CompleteAbort
    assert refusal(coordinator.end, old) == ErrorCode.PRODUCER_FENCED
    coordinator.add(coordinator.init(new))


@pytest.mark.parametrize("commit", [True, False])
def test_the_end_of_the_last_epoch_gives_a_new_id(coordinator, commit):
    old = coordinator.at_last_epoch()
    coordinator.add(old)
    new = coordinator.end(old, commit)
    assert new.id != old.id and new.epoch == 0
    coordinator.fail_over()
    assert coordinator.end(old, commit) == new
    assert refusal(coordinator.add, old) == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    coordinator.add(new)


@pytest.mark.parametrize("recovering", [True, False])
@pytest.mark.parametrize("state", ["idle", "open", "timed out"])
def test_init_at_the_last_epoch_gives_a_new_id(coordinator, state, recovering):
    old = coordinator.at_last_epoch()
    if state != "idle":
        coordinator.add(old)
    if state == "timed out":
        coordinator.wait(2 * TIMEOUT)
        coordinator.write_markers()
    new = coordinator.init(old if recovering else None)
    assert new.id != old.id and new.epoch <= 1
    coordinator.fail_over()
    if recovering:
        assert coordinator.init(old) == new
    else:
        assert refusal(coordinator.init, old) == ErrorCode.PRODUCER_FENCED


def test_the_timeout_counts_from_the_first_partition_across_a_failover(coordinator):
    producer = coordinator.init()
    coordinator.wait(TIMEOUT)
    coordinator.add(producer)
    coordinator.wait(TIMEOUT)
    coordinator.add(producer, [("orders", 1)])
    coordinator.fail_over()
    assert coordinator.status() == Status.Ongoing
    coordinator.wait(10_000)
    assert (coordinator.status(), coordinator.jobs) == (Status.PrepareAbort, ["t"])
    assert coordinator.state.get("t").partitions == [("orders", 0), ("orders", 1)]


def test_unused_ids_expire_unless_their_transaction_is_unfinished(coordinator):
    coordinator.add(coordinator.init())
    for number in range(250):
        idle = coordinator.init(name=f"idle-{number}")
    coordinator.wait(6 * DAY)
    coordinator.init(name="idle-0")
    coordinator.wait(2 * DAY)
    assert list(coordinator.replayed().logged) == ["t", "idle-0"]
    assert coordinator.init(idle, "idle-249").id != idle.id


def test_at_the_limit_the_longest_unused_id_makes_room():
    coordinator = Coordinator({"max.transactional.ids.per.partition": "2"})
    coordinator.add(coordinator.init())
    coordinator.init(name="idle")
    coordinator.add(coordinator.init(name="new"), name="new")
    assert list(coordinator.replayed().logged) == ["t", "new"]
    assert refusal(coordinator.init, None, "more") == ErrorCode.COORDINATOR_NOT_AVAILABLE


@pytest.mark.parametrize("seed", range(20))
def test_any_requests_leave_a_state_that_the_log_rebuilds(coordinator, seed):
    random = Random(seed)
    held = [coordinator.at_last_epoch() if seed % 2 else coordinator.init()]
    steps = (
        lambda: coordinator.init(random.choice([None, *held[-2:]])),
        lambda: coordinator.add(random.choice(held[-2:]), [("orders", random.randrange(3))]),
        lambda: coordinator.add(held[-1]),
        lambda: coordinator.end(random.choice(held[-2:]), *random.choices((True, False), k=2)),
        lambda: coordinator.wait(random.choice((10, 1000, 2 * TIMEOUT))),
        coordinator.write_markers,
        coordinator.fail_over,
    )
    for _ in range(150):
        before = coordinator.state.get("t")
        try:
            granted = random.choice(steps)()
        except KafkaError:
            granted = None
        after = coordinator.state.get("t")
        if granted:
            assert granted == after.producer and granted.epoch < MAX_EPOCH
            held.append(granted)
        assert (after.producer_id, after.producer_epoch) >= (
            before.producer_id,
            before.producer_epoch,
        )
        assert (after.status in ENDING) == bool(coordinator.jobs)
        assert coordinator.replayed().logged == coordinator.state.logged
