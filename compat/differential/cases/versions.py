"""Every API at every version: each theme's plain moves, once for each version number."""

import functools

from ..sequences import THEMES, tour
from . import case

#: The highest version among the APIs that a theme is about. The run fails if one is left out.
_HIGHEST = {
    "records": 18,
    "topics": 13,
    "offsets": 10,
    "classic": 9,
    "cluster": 6,
    "transactions": 6,
}
#: Kafka 4.0 removed none above this.
_HIGHEST_REMOVED = 1

for theme in THEMES:
    for level in range(_HIGHEST.get(theme, 3) + 1):
        run = functools.partial(tour, theme=theme, level=level)
        run.__module__ = __name__
        case(run, name=f"{theme}_v{level}", old_versions=level <= _HIGHEST_REMOVED)
