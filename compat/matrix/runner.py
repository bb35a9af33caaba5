"""Plays the scenarios on one target."""

import contextlib
import inspect
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .clients import WITNESS, Client
from .driver import Driver
from .report import FAILED, NOT_RUN, PASSED, UNSUPPORTED, Cell
from .scenarios import Scenario
from .scene import FAILURES, Scene, numbered, until
from .targets import Target


class Run:
    """`commands` start the drivers, whose output goes to the folder `logs`."""

    def __init__(self, target: Target, commands: Mapping[Client, list[object]], logs: Path):
        self._target = target
        self._witness = Driver(commands[WITNESS], logs / "witness.log")
        self._drivers = {
            client: Driver(command, logs / f"{client.name}.log")
            for client, command in commands.items()
        }
        self._cells: dict[tuple[Client, Scenario], Cell] = {}
        self._crashed: list[tuple[Client, Scenario]] = []

    def play(self, clients: Sequence[Client], scenarios: Sequence[Scenario], jobs: int):
        pairs = [(client, scenario) for client in clients for scenario in scenarios]
        playable = [pair for pair in pairs if not self._is_left_out(*pair)]
        outages = [pair for pair in playable if inspect.isgeneratorfunction(pair[1].play)]
        try:
            self._warm_up()
            # First, because Kafka is slow to start again after hundreds of topics.
            if outages:
                self._play_through_outages(outages)
            pool = ThreadPoolExecutor(jobs)
            try:
                list(pool.map(self._play_one, (pair for pair in playable if pair not in outages)))
            finally:
                pool.shutdown(cancel_futures=True)
            # A crash ends all that its driver was playing. Alone, only its cause crashes again.
            for pair in [pair for pair in self._crashed if pair not in outages]:
                self._play_one(pair)
        finally:
            for driver in (self._witness, *self._drivers.values()):
                driver.close()
        return [self._cells[pair] for pair in pairs]

    def _is_left_out(self, client: Client, scenario: Scenario) -> bool:
        if missing := [feature for feature in scenario.needs if feature in client.lacks]:
            self._note(client, scenario, UNSUPPORTED, f"the client lacks {', '.join(missing)}")
        elif obstacle := scenario.obstacle(self._target):
            self._note(client, scenario, NOT_RUN, obstacle)
        return (client, scenario) in self._cells

    def _note(self, client, scenario, outcome: str, reason: str = "", seconds: float = 0) -> None:
        cell = Cell(self._target.title, client.name, scenario.name, outcome, reason, seconds)
        self._cells[client, scenario] = cell
        if outcome == FAILED:
            print(f"  {cell.client}, {cell.scenario}: {reason:.200}", file=sys.stderr)

    def _scene(self, client: Client):
        scene = Scene(self._target, self._drivers[client], self._witness, client.lacks)
        return contextlib.closing(scene)

    def _warm_up(self) -> None:
        """librdkafka's admin client can crash while Kafka makes its offsets topic."""
        try:
            opened = self._scene(WITNESS)
        except FAILURES as error:
            raise ConnectionError(f"cannot use {self._target.title}: {error}") from None
        # A broker without groups still gets its other cells.
        with opened as scene, contextlib.suppress(*FAILURES, RuntimeError):
            topic = scene.topic()
            scene.write(topic, numbered("first", 1))
            member = scene.witness.reader(topic)
            member.through("first-0")
            member.commit()

    @contextlib.contextmanager
    def _judging(self, client: Client, scenario: Scenario):
        started, outcome, reason = time.monotonic(), PASSED, ""
        try:
            yield
        except Exception as error:
            if isinstance(error, ChildProcessError):
                self._crashed.append((client, scenario))
            causes = (error, error.__cause__) if error.__cause__ else (error,)
            outcome, reason = FAILED, "; ".join(str(each) or repr(each) for each in causes)
        self._note(client, scenario, outcome, reason, time.monotonic() - started)

    def _play_one(self, pair: tuple[Client, Scenario]) -> None:
        client, scenario = pair
        with self._judging(client, scenario), self._scene(client) as scene:
            scenario.play(scene)

    def _steps(self, client: Client, scenario: Scenario) -> Iterator[None]:
        with self._judging(client, scenario), self._scene(client) as scene:
            yield from scenario.play(scene)

    def _play_through_outages(self, pairs: list[tuple[Client, Scenario]]) -> None:
        players = [self._steps(*pair) for pair in pairs]

        def resume(player, goes_on: bool | None) -> None:
            with contextlib.suppress(StopIteration):
                player.send(goes_on)

        def resume_all(goes_on: bool | None) -> None:
            with ThreadPoolExecutor(len(players)) as pool:
                list(pool.map(resume, players, [goes_on] * len(players)))

        resume_all(None)
        try:
            for _ in self._outages():
                resume_all(True)
        except Exception as error:
            for player in players:
                with contextlib.suppress(Exception):
                    player.throw(RuntimeError(f"the outages could not go on: {error}"))
        else:
            resume_all(False)

    def _outages(self) -> Iterator[None]:
        """Yields while each broker in turn is down."""
        with self._scene(WITNESS) as scene:
            brokers = scene.observer.brokers()
            for node_id in brokers if len(brokers) >= 3 else ():
                self._target.switch.stop(node_id)
                try:
                    yield
                finally:
                    self._target.switch.start(node_id)
                until(
                    lambda: scene.observer.brokers() == brokers and scene.observer.is_in_sync(),
                    f"broker {node_id} to catch up",
                )
