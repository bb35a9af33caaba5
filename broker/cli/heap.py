"""Keeps garbage collections short, and glibc from holding on to memory that has been freed."""

import ctypes
import gc
import sys

import trio

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_ARENA_MAX = -8  # From malloc.h.
_TRIM_SECONDS = 30.0
# Requests make next to no cycles, and a wide one holds thousands of objects for a moment.
_YOUNG_OBJECTS = 20_000
_MOST_SURVIVORS = 20_000
_THAW_SECONDS = 24 * 3600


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


def collect_everything() -> None:
    """Frozen objects too. It blocks for as long as the heap is large."""
    gc.unfreeze()
    gc.collect()


def _count_unfrozen() -> int:
    # In one call, so that no other thread runs while a list of the objects exists. The list would
    # refer to a tuple that the thread is still making, which then fails with SystemError.
    return sum(map(len, map(gc.get_objects, range(3))))


async def keep_collections_short() -> None:
    """A garbage collection holds up the event loop for each object that it looks at.

    So once many have survived, they are frozen, and later collections skip them. A frozen object
    is still freed when its last reference goes. Dead cycles of them wait for one whole collection
    at the end of the day.
    """
    has_frozen = False

    def freeze_survivors(phase: str, details: dict[str, int]) -> None:
        nonlocal has_frozen
        if phase == "stop" and _count_unfrozen() > _MOST_SURVIVORS:
            gc.freeze()
            has_frozen = True

    gc.freeze()  # What the start made stays.
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.callbacks.append(freeze_survivors)
    try:
        while True:
            await trio.sleep(_THAW_SECONDS)
            if has_frozen:
                collect_everything()
                has_frozen = False
    finally:
        gc.callbacks.remove(freeze_survivors)
