"""How a scenario is declared."""

import collections
import functools
from collections.abc import Callable
from typing import NamedTuple

from ..targets import Target


class Scenario(NamedTuple):
    name: str
    play: Callable  # takes a scene
    needs: tuple[str, ...]  # features of the client
    obstacle: Callable[[Target], str | None]  # why it cannot run on these brokers


registered: dict[str, list[Scenario]] = collections.defaultdict(list)


def scenario(title: str, *needs: str, obstacle=lambda _: None, **arguments):
    """The function gets `arguments` after the scene, so one can be declared several times."""

    def declare(function):
        module = function.__module__
        name = f"{module.rpartition('.')[2]}: {title}"
        play = functools.partial(function, **arguments)
        registered[module].append(Scenario(name, play, needs, obstacle))
        return function

    return declare
