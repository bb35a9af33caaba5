"""A billing service, without its Kafka client. It invoices orders and keeps their totals.

It tolerates redelivery: it invoices no order twice, and stores each total with the offset that it
includes. Each of `BUGS` is a mistake that real services make, and that a calm broker hides.
"""

from collections import deque
from typing import NamedTuple

NOT_IDEMPOTENT, EARLY_COMMIT, STALE_STATE = BUGS = ("not-idempotent", "early-commit", "stale-state")
#: What the service's test says of each.
SYMPTOMS = {
    NOT_IDEMPOTENT: "an order was invoiced twice",
    EARLY_COMMIT: "an order was never invoiced",
    STALE_STATE: "the total is wrong",
}
GROUP = "billing"
#: What pricing an order takes.
WORK_SECONDS = 0.01
_ORDERS_PER_CHECKPOINT = 7


class Order(NamedTuple):
    partition: int
    offset: int
    id: bytes
    amount: int


class Total(NamedTuple):
    """The sum of a partition's orders before `offset`."""

    amount: int = 0
    offset: int = 0


class Database:
    def __init__(self):
        self.invoiced = set()
        self.totals = {}


class Billing:
    def __init__(self, database, bug):
        self.is_idempotent = bug != NOT_IDEMPOTENT
        #: Orders that were received and are not yet done.
        self.backlog = deque()
        #: By partition, the offsets that are due to be committed.
        self.due = {}
        self._database = database
        self._bug = bug
        self._totals = {}
        self._unsaved = 0

    def assigned(self, partitions):
        for partition in partitions:
            if self._bug != STALE_STATE or partition not in self._totals:
                self._totals[partition] = self._stored(partition)

    def revoked(self):
        """The next owner starts from the committed offsets, so unfinished work is dropped."""
        self.backlog.clear()
        self.due.clear()

    def receive(self, order):
        self.backlog.append(order)
        if self._bug == EARLY_COMMIT:
            self.due[order.partition] = order.offset + 1

    def needs_invoice(self, order):
        return order.id not in self._database.invoiced

    def finish(self, order):
        """Once its invoice has been acknowledged."""
        self._database.invoiced.add(order.id)
        stored = self._stored(order.partition)
        if order.offset >= stored.offset:
            amount = self._totals[order.partition].amount + order.amount
            self._totals[order.partition] = Total(amount, order.offset + 1)
        self._unsaved += 1
        if self._unsaved >= _ORDERS_PER_CHECKPOINT or not self.backlog:
            self._checkpoint()

    def _checkpoint(self):
        self._unsaved = 0
        self._database.totals |= self._totals
        if self._bug != EARLY_COMMIT:
            self.due |= {partition: total.offset for partition, total in self._totals.items()}

    def _stored(self, partition):
        return self._database.totals.get(partition, Total())
