"""Random sequences of valid and invalid requests. A seed fixes the steps.

Each step is a move and a seed of its own, so a sequence still makes sense with steps left out.
"""

import random
from collections.abc import Callable, Sequence

from ..twin import Twin
from . import (
    classic,
    cluster,
    consumers,
    migration,
    offsets,
    records,
    rights,
    shares,
    streams,
    topics,
    transactions,
)
from .player import MOVES, Player

__all__ = ["STEPS", "THEMES", "play", "shrink", "tour"]

STEPS = 30
THEMES = [
    module.__name__.rpartition(".")[2]
    for module in (
        cluster,
        records,
        transactions,
        classic,
        consumers,
        migration,
        offsets,
        shares,
        streams,
        rights,
        topics,
    )
]
_MISCHIEF = (0.05, 0.15, 0.3)


def play(twin: Twin, seed: int, steps: Sequence[int], theme: str | None = None) -> None:
    """A sequence dwells on one theme, with some moves from two others."""
    rng = random.Random(seed)
    main, *others = rng.sample(THEMES, 3)
    main = theme or main
    player = Player(twin, rng.choice(_MISCHIEF))
    player.begin()
    if rng.random() < 0.2:
        player.rng = random.Random(f"{seed} guest")
        rights.admit_guest(player)
    for step in steps:
        player.rng = rng = random.Random(f"{seed} {step}")
        moves = MOVES[rng.choice([main] * 4 + others)]
        [chosen] = rng.choices(moves, [each.weight for each in moves])
        if twin.pair.versions(chosen.needs):
            chosen.play(player)


def tour(twin: Twin, theme: str, level: int) -> None:
    """Each move of a theme in its plainest form, at the versions nearest to `level`."""
    player = Player(twin, mischief=0)
    player.begin()
    twin.scene.level = level
    for each in MOVES[theme]:
        if twin.pair.versions(each.needs):
            each.play(player)


def shrink(fails: Callable[[list[int]], bool]) -> list[int]:
    """Steps that still fail, from which no single one can be taken."""
    steps, size = list(range(STEPS)), STEPS // 2
    while size:
        for start in reversed(range(0, len(steps), size)):
            if fails(fewer := steps[:start] + steps[start + size :]):
                steps = fewer
        size //= 2
    return steps
