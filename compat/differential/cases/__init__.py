"""The fixed cases. Every module here is loaded, and `@case` lists a function.

A case gets a `Twin` and sends requests. It need assert nothing, since every reply is compared,
but an assertion on Kafka's reply shows that the case reaches what it is meant to.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping

import msgspec


class Case(msgspec.Struct):
    name: str
    run: Callable
    settings: Mapping[str, object]
    releases: tuple[str, ...] | None
    old_versions: bool


_CASES: list[Case] = []


def case(run=None, /, *, name="", settings={}, releases=None, old_versions=False):  # noqa: B006
    """Lists a case.

    `settings` get it brokers of their own, which cases with equal settings share; the short form
    leaves it out. `releases` names the Kafkas that it suits, if not all. With `old_versions` it
    also runs beside Kafka 3.9, which judges the versions that 4.0 removed.
    """

    def declare(run):
        module = run.__module__.rpartition(".")[2]
        _CASES.append(
            Case(f"{module}.{name or run.__name__}", run, settings, releases, old_versions)
        )
        return run

    return declare(run) if run else declare


def all_cases() -> list[Case]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _CASES
