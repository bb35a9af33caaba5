"""Runs cases and sequences, several at once, on the pairs of brokers that they need."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from klamm.broker.api.registry import served_versions
from klamm.broker.config.releases import KLAMM, RELEASES

from .cases import Case
from .comparison import STUCK
from .messages import BY_KEY
from .pair import CURRENT, OLD, Pair, Tally, for_oldest_clients
from .sequences import STEPS, play, shrink
from .twin import Differs, Over, Scene, Twin


class Failure(msgspec.Struct):
    name: str
    error: Exception
    history: list
    seed: int | None = None
    steps: Sequence[int] = ()

    @property
    def kind(self) -> str:
        """What stays the same while a sequence shrinks."""
        if isinstance(self.error, Differs):
            first = self.error.differences[0]
            codes = f" {first.kafka!r} {first.klamm!r}" if first.field.endswith("_code") else ""
            return first.path + codes
        return type(self.error).__name__

    @property
    def is_slow(self) -> bool:
        """Each try at shrinking it would wait until a broker's time is up."""
        if isinstance(self.error, Differs):
            return any(STUCK in (each.kafka, each.klamm) for each in self.error.differences)
        return isinstance(self.error, TimeoutError)

    def report(self, last: int = 12) -> str:
        sent = [
            f"  {api.name} v{v} {request!r:.700}" for api, v, request, _ in self.history[-last:]
        ]
        differs = isinstance(self.error, Differs)
        what = str(self.error) if differs else "".join(traceback.format_exception(self.error))
        return "\n".join([f"FAILED {self.name}", *sent, what])


def attempt(pair: Pair, name: str, run: Callable[[Twin], None]) -> Failure | None:
    scene = Scene(pair)
    try:
        with scene as twin:
            run(twin)
    except Over:
        pair.tally.count(pair.tally.cut_short, name)
    except Exception as error:
        return Failure(name, error, scene.history)
    return None


class Run(contextlib.ExitStack):
    """The shared brokers start when they are first needed, and stop with the `with` block."""

    def __init__(self, like_kafka: str | None = None, jobs: int = 4, theme: str | None = None):
        super().__init__()
        self.like_kafka = like_kafka
        self.release = like_kafka or CURRENT
        # Before 4.0, deleting any topic drops every idle group, those of other cases too.
        self.jobs = jobs if like_kafka in (None, CURRENT) else 1
        self.theme = theme
        self.tally = Tally()
        self._pairs: dict[str, Pair] = {}

    def new_pair(self, settings={}) -> Pair:  # noqa: B006
        return Pair(self.tally, self.release, like_kafka=bool(self.like_kafka), settings=settings)

    @property
    def pair(self) -> Pair:
        if self.release not in self._pairs:
            self._pairs[self.release] = self.enter_context(self.new_pair())
        return self._pairs[self.release]

    @property
    def old_pair(self) -> Pair:
        if OLD not in self._pairs:
            removed = self.pair.klamm_serves - self.pair.kafka_serves
            self._pairs[OLD] = self.enter_context(Pair(self.tally, OLD, judged=removed))
        return self._pairs[OLD]

    def each(self, work: Callable, items: Iterable) -> list[Failure]:
        with ThreadPoolExecutor(self.jobs) as pool:
            return [failure for failure in pool.map(work, items) if failure]

    def suited(self, cases: list[Case]) -> list[Case]:
        return [each for each in cases if self.release in (each.releases or [self.release])]

    def cases(self, cases: list[Case]) -> list[Failure]:
        def run_on(pair, chosen):
            label = f"beside Kafka {pair.release}"
            return self.each(lambda each: attempt(pair, f"{each.name} {label}", each.run), chosen)

        by_settings = {}
        for each in self.suited(cases):
            by_settings.setdefault(frozenset(each.settings.items()), []).append(each)
        failures = []
        for settings, chosen in by_settings.items():
            own = self.new_pair(dict(settings)) if settings else contextlib.nullcontext(self.pair)
            with own as pair:
                failures += run_on(pair, chosen)
        if not self.like_kafka and (old := [each for each in cases if each.old_versions]):
            failures += run_on(self.old_pair, old)
        return failures

    def sequence(self, seed: int, steps: Sequence[int] = range(STEPS)) -> Failure | None:
        # One in twenty goes to the versions that only the old Kafka can judge.
        pair = self.old_pair if self._is_old(seed) else self.pair
        replay = f"--seed {seed}" + (f" --like-kafka {self.release}" if self.like_kafka else "")
        if self.theme:
            replay += f" --theme {self.theme}"
        if len(steps) < STEPS:
            replay += f" --steps '{','.join(map(str, steps))}'"
        failure = attempt(
            pair, replay, functools.partial(play, seed=seed, steps=steps, theme=self.theme)
        )
        return failure and msgspec.structs.replace(failure, seed=seed, steps=steps)

    def _is_old(self, seed: int) -> bool:
        return not self.like_kafka and seed % 20 == 19

    def sequences(self, seeds: Sequence[int], steps: Sequence[int] = range(STEPS)) -> list[Failure]:
        for seed in seeds:  # Starts the brokers before the threads need them.
            _ = self.old_pair if self._is_old(seed) else self.pair

        def run(seed: int) -> Failure | None:
            if failure := self.sequence(seed, steps):
                print(f"Seed {seed} fails: {failure.kind}", flush=True)  # The report comes last.
            return failure

        return self.each(run, seeds)

    def shrunk(self, failure: Failure) -> Failure:
        """The same kind of failure in as few steps as will show it."""
        smallest = failure
        if failure.is_slow:
            return failure

        def fails(steps: list[int]) -> bool:
            nonlocal smallest
            again = self.sequence(failure.seed, steps)
            if again and again.kind == failure.kind:
                smallest = again
            return smallest is again

        shrink(fails)
        return smallest

    def gaps(self) -> list[str]:
        """The versions that Klamm's registry serves, and that nothing has compared."""
        served = served_versions(RELEASES[self.like_kafka] if self.like_kafka else KLAMM)
        return [
            f"{BY_KEY[key].name} v{version}"
            for key, versions in served.items()
            for version in versions
            if not self.tally.requests[key, version]
            and (key, version) not in for_oldest_clients(self.like_kafka)
        ]
