"""Counts work, so that a test can hold a cost without timing anything."""

import sys


class Work:
    """As a context manager: `lines` is how many lines of Python this thread ran in the block."""

    def __enter__(self):
        self.lines, self._before = 0, sys.gettrace()
        sys.settrace(self._count)
        return self

    def __exit__(self, *exception):
        sys.settrace(self._before)

    def _count(self, frame, event, argument):
        self.lines += 1
        return self._count
