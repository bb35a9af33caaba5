"""Keeps glibc from holding on to memory that the broker has freed. Elsewhere it does nothing."""

import ctypes
import sys

import trio

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_ARENA_MAX = -8  # From malloc.h.
_TRIM_SECONDS = 30.0


def _call(function: str, *arguments: object) -> None:
    if found := getattr(_LIBC, function, None):
        found(*arguments)


def share_one_heap() -> None:
    """Else each thread gets a heap of its own, which keeps the most that the thread ever held.

    That is to spare threads a lock, but ours seldom allocate without holding Python's anyway.
    """
    _call("mallopt", _M_ARENA_MAX, 1)


async def trim_heap() -> None:
    """Unasked, free pages go back to the system only from the heap's very end."""
    while True:
        await trio.sleep(_TRIM_SECONDS)
        _call("malloc_trim", ctypes.c_size_t(0))
