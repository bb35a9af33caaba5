"""What clients have been told about one partition, and the checks that it stays true.

Every value is sent once, so each stands for one write.
"""

from collections import Counter

from .caller import records_in


class Ledger:
    def __init__(self, name):
        self.name = name
        self.values = {}  # by offset: acknowledged under acks=all, or read
        self.refused = set()
        self.once = {}  # for each idempotent producer, its values in the order sent
        self.deletable_below = 0
        self.deleted_below = 0

    def observe(self, offset, value):
        known = self.values.setdefault(offset, value)
        assert known == value, f"offset {offset} of {self.name} held {known}, then {value}"

    def observe_poll(self, position, data):
        """Returns the consumer's next position."""
        for record in records_in(data, position):
            assert record.offset == position, f"a poll skipped offset {position}"
            self.observe(position, record.value)
            position += 1
        return position

    def check(self, records, end_offset):
        """`records` is all that the healed cluster holds."""
        start = end_offset - len(records)
        assert [each.offset for each in records] == list(range(start, end_offset)), "a gap"
        assert start <= self.deletable_below, f"{self.name} starts at {start}, unasked"
        assert start >= self.deleted_below, f"deleted records of {self.name} came back"
        for record in records:
            self.observe(record.offset, record.value)
        lost = {offset: value for offset, value in self.values.items() if offset >= end_offset}
        assert not lost, f"{self.name} lost {lost}"

        counts = Counter(self.values.values())
        assert not self.refused & counts.keys(), f"{self.name} holds a refused write"
        offsets = {value: offset for offset, value in self.values.items()}
        for sent in self.once.values():
            twice = [value for value in sent if counts[value] > 1]
            assert not twice, f"{self.name} holds {twice} twice"
            stored = [offsets[value] for value in sent if value in offsets]
            assert stored == sorted(stored), f"{self.name} reordered {sent}"
