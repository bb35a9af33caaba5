"""Counts that are kept up to date, so that no request has to walk a group's members."""

from typing import TypeVar

Key = TypeVar("Key")


class Tally(dict[Key, int]):
    """It holds no key whose count is 0."""

    def add(self, key: Key, step: int) -> bool:
        """Returns whether the key came or went."""
        before = self.get(key, 0)
        if before + step:
            self[key] = before + step
            return not before
        del self[key]
        return True
