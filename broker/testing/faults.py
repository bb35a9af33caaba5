"""`LocalCluster.faults`: what can go wrong with requests, brokers and groups."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self, TypedDict, TypeVar, Unpack

from ...protocol.errors import ErrorCode
from ..sandbox.interception.faults import Action, Fault, Request
from ..sandbox.interception.interceptor import Injected
from ..sandbox.sandbox import Sandbox
from .arguments import check_types
from .broker_thread import BrokerThread

T = TypeVar("T", str, int)
B = TypeVar("B")

Names = str | Iterable[str]
#: What `leader` and `coordinator` return. Their None, for no broker, is refused here.
BrokerId = int | None


class Choice(TypedDict, total=False):
    """Which requests meet a fault. What is left out stands for all."""

    topic: Names
    partition: int | Iterable[int]
    #: Requests that name this group. A Produce or a Fetch names none.
    group: Names
    #: By `client.id`.
    client: Names
    broker: BrokerId | Iterable[int]
    #: The fault lets this many matching requests pass first.
    after: int
    #: The fault ends after this many requests.
    times: int


class ActiveFault:
    """In force until it is used up or removed, or the `with` block that it heads has ended."""

    def __init__(self, thread: BrokerThread, injected: Injected) -> None:
        self._thread = thread
        self.injected = injected

    @property
    def hits(self) -> int:
        """How many requests have met it."""
        return self.injected.hits

    def remove(self) -> None:
        self._thread.call(lambda sandbox: sandbox.interceptor.remove(self.injected))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __repr__(self) -> str:
        return f"<{self.injected.fault}, met {self.hits} time(s)>"


class Recording(ActiveFault):
    @property
    def requests(self) -> list[Request]:
        """In the order of their arrival."""
        return list(self.injected.requests)


class Faults:
    """An `api` is Kafka's name of one, such as "Produce", or several. Without one, all match."""

    def __init__(self, thread: BrokerThread) -> None:
        self._thread = thread

    # Requests

    def error(self, api: Names, error: str | ErrorCode, **choice: Unpack[Choice]) -> ActiveFault:
        """Answer with an error, such as "NOT_LEADER_OR_FOLLOWER", and do not apply the request."""
        name = error.name if isinstance(error, ErrorCode) else error
        return self._add("error", api, choice, error=name)

    def delay(self, api: Names, seconds: float, **choice: Unpack[Choice]) -> ActiveFault:
        """Hold requests back before they are applied. Removing the fault lets them go on."""
        check_types(int | float, seconds=seconds)
        return self._add("delay", api, choice, seconds=seconds)

    def drop_connection(self, api: Names = (), **choice: Unpack[Choice]) -> ActiveFault:
        """Close the connection in place of applying the request."""
        return self._add("drop", api, choice)

    def lose_reply(self, api: Names = (), **choice: Unpack[Choice]) -> ActiveFault:
        """Apply the request, and then close the connection in place of replying."""
        return self._add("lose-reply", api, choice)

    def record(self, api: Names = (), **choice: Unpack[Choice]) -> Recording:
        """Keep the requests, for assertions."""
        return Recording(self._thread, self._add("record", api, choice).injected)

    def reorder_partitions(
        self, api: Names = ("Fetch", "ShareFetch"), **choice: Unpack[Choice]
    ) -> ActiveFault:
        """Answer with the topics and partitions in reverse. Each keeps the order of its records."""
        return self._add("reorder", api, choice)

    def move_leader_at(self, api: Names, **choice: Unpack[Choice]) -> ActiveFault:
        """Just before a request is applied, move the leaders of the partitions that it names."""
        return self._add("move-leader", api, choice)

    def move_coordinator_at(self, api: Names, **choice: Unpack[Choice]) -> ActiveFault:
        """Just before a request is applied, move the coordinator of the group that it names."""
        return self._add("move-coordinator", api, choice)

    def rebalance_at(self, api: Names, **choice: Unpack[Choice]) -> ActiveFault:
        """Just before a request is applied, start a rebalance of the group that it names."""
        return self._add("rebalance", api, choice)

    def chaos(self, seed: int | None) -> None:
        """From now on, do at random what a healthy Kafka does in production. None ends it."""
        check_types(int | None, seed=seed)
        self._thread.call(lambda sandbox: sandbox.set_chaos(seed))

    def _add(self, action: Action, api: Names, choice: Choice, **details: Any) -> ActiveFault:
        if unknown := choice.keys() - Choice.__optional_keys__:
            known = ", ".join(Choice.__annotations__)
            raise TypeError(f"Choose by {known}, not by {min(unknown)}.")
        check_types(int | None, times=choice.get("times"))
        check_types(int, after=choice.get("after", 0))
        partitions, brokers = _several(choice.get("partition", ())), choice.get("broker", ())
        for index in partitions:
            check_types(int, partition=index)
        for keyword, chosen in choice.items():
            if chosen in ([], (), set()):  # It would stand for all.
                raise ValueError(f"{keyword} names nothing; to match all, leave it out.")
        fault = Fault(
            action=action,
            apis=_several(api),
            topics=_several(choice.get("topic", ())),
            clients=_several(choice.get("client", ())),
            partitions=partitions,
            groups=_several(choice.get("group", ())),
            brokers=_several(_named(brokers)),
            after=choice.get("after", 0),
            times=choice.get("times"),
            **details,
        )
        return ActiveFault(self._thread, self._thread.call(lambda c: c.add_fault(fault)))

    # Brokers

    def stop_broker(self, broker: BrokerId = 1) -> AbstractContextManager[object]:
        """Shut it down cleanly. If this heads a `with` block, it starts again at the end."""
        return self._take_down(broker, kill=False)

    def kill_broker(self, broker: BrokerId = 1) -> AbstractContextManager[object]:
        """Like `stop_broker`, but it hands nothing over and closes no log."""
        return self._take_down(broker, kill=True)

    def start_broker(self, broker: BrokerId = 1) -> None:
        """On its old port, with its data. Returns once it has caught up."""
        self._thread.call(lambda sandbox: sandbox.outages.start(_named(broker)))

    def restart_broker(self, broker: BrokerId = 1, *, kill: bool = False) -> None:
        self._take_down(broker, kill)
        self.start_broker(broker)

    def partition_brokers(
        self, broker: BrokerId, *more: BrokerId
    ) -> AbstractContextManager[object]:
        """Cut these off from the other brokers, which take over. Clients still reach them all.

        It lasts until `heal`, or the end of the `with` block that it heads.
        """
        self._thread.call(
            lambda sandbox: sandbox.outages.cut([_named(it) for it in (broker, *more)])
        )
        undo = ExitStack()
        undo.callback(self.heal)
        return undo

    def heal(self) -> None:
        self._thread.call(lambda sandbox: sandbox.outages.cut(()))

    def _take_down(self, broker: BrokerId, kill: bool) -> AbstractContextManager[object]:
        self._thread.call(lambda sandbox: sandbox.outages.stop(_named(broker), kill=kill))
        undo = ExitStack()
        undo.callback(self.start_broker, broker)
        return undo

    # Leaders and groups

    def move_leader(self, topic: str, partition: int = 0, *, to: int | None = None) -> int:
        """To that broker, or to any other. Returns the new leader."""
        leader: int = self._thread.call(lambda c: c.outages.move_leader(topic, partition, to))
        return leader

    def move_coordinator(
        self,
        group: str | None = None,
        *,
        transactional_id: str | None = None,
        to: int | None = None,
    ) -> int:
        """Like `move_leader`, for the coordinator of a group or of a transactional producer."""

        async def move(sandbox: Sandbox) -> int:
            topic, index = await sandbox.coordinated_at(group, transactional_id)
            return await sandbox.outages.move_leader(topic, index, to)

        return self._thread.call(move)

    def rebalance(self, group: str) -> None:
        """Have every member give up its partitions and get new ones. It does not wait for them."""
        self._thread.call(lambda sandbox: sandbox.rebalance(group))


def _named(broker: B | None) -> B:
    if broker is None:
        raise ValueError("None is no broker. `leader` and `coordinator` give it while none leads.")
    return broker


def _several(chosen: T | Iterable[T]) -> tuple[T, ...]:
    return (chosen,) if isinstance(chosen, str | int) else tuple(chosen)
