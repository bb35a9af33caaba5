"""Applies faults to the requests of a process's brokers, and keeps the errors that they send.

Routes are wrapped only while there is something to do, so otherwise a request pays nothing.
"""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

import trio
from msgspec.structs import replace

from ....protocol.api import Api
from ....protocol.errors import ErrorCode, KafkaError
from ....storage.segment.region import Region
from ...api.caller import Caller
from ...api.registry import Answer, Hangup, peer_of
from ...api.router import Route, Router
from ...monitoring import contents
from ...monitoring.errors import SentErrors, errors_of_hangup, errors_of_reply
from ...pending import settled, then
from .faults import MOVES, Fault, Request
from .partitions import refuse_partitions, reverse_partitions
from .refusal import RefusedItems, refuse

if TYPE_CHECKING:
    from .chaos import Chaos

_NO_SESSION = -1

#: Carries out a fault that moves something, given the partitions and groups that it met.
Mover = Callable[[Fault, list[tuple[str, int]], list[str]], Awaitable[None]]


class Injected:
    """A fault that has been set."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault
        self.hits = 0
        #: The matching requests that it has let pass, up to `fault.after`.
        self.passed = 0
        #: Kept only by the action "record".
        self.requests: list[Request] = []
        self.removed = trio.Event()


class Interceptor:
    #: Set by the sandbox.
    move: Mover

    def __init__(self, errors: SentErrors, *, record_errors: bool = False) -> None:
        """With `record_errors` it fills `errors` itself. Either way a reset empties them."""
        self.record_errors = record_errors
        self.errors = errors
        #: Those in force. A delay that is used up stays, so that removing it can end its waits.
        self.faults: list[Injected] = []
        #: These brokers and the others cannot reach each other.
        self.cut_off: frozenset[int] = frozenset()
        self.chaos: Chaos | None = None
        self._routers: dict[int, Router] = {}

    def attach(self, node_id: int, router: Router) -> None:
        self._routers[node_id] = router
        router.on_hangup.append(self._note_hangup)
        self._rewire()

    def add(self, fault: Fault) -> Injected:
        injected = Injected(fault)
        self.faults.append(injected)
        self._rewire()
        return injected

    def remove(self, injected: Injected) -> None:
        """Requests that it is delaying go on at once."""
        injected.removed.set()
        if injected in self.faults:
            self.faults.remove(injected)
            self._rewire()

    def clear(self) -> None:
        for injected in list(self.faults):
            self.remove(injected)
        self.errors.clear()

    def set_chaos(self, chaos: "Chaos | None") -> None:
        self.chaos = chaos
        self._rewire()

    def cut(self, brokers: Collection[int]) -> None:
        self.cut_off = frozenset(brokers)
        self._rewire()

    def separates(self, caller: Caller) -> bool:
        peer, own = peer_of(caller), caller.broker.cluster.node_id
        return peer is not None and (peer in self.cut_off) != (own in self.cut_off)

    def count_hit(self, injected: Injected) -> None:
        injected.hits += 1
        if injected.hits == injected.fault.times and injected.fault.action != "delay":
            self.remove(injected)

    def _note_hangup(self, caller: Caller, cause: Exception) -> None:
        for error, message in errors_of_hangup(caller, cause) if self.record_errors else ():
            self.errors.note(error, message)

    def _rewire(self) -> None:
        needed = self.faults or self.chaos or self.cut_off or self.record_errors
        for router in self._routers.values():
            router.wrap_routes(self._wrap if needed else None)

    def _wrap(self, api: Api[Any, Any], route: Route) -> Route:
        faults = [each for each in self.faults if api.name in (each.fault.apis or [api.name])]
        chaos = self.chaos if self.chaos and self.chaos.concerns(api.name) else None
        if not (faults or chaos or self.cut_off or self.record_errors):
            return route

        def answer(caller: Caller, request: Any) -> Answer[Any]:
            if self.separates(caller):
                raise ConnectionAbortedError("the brokers are partitioned")
            if peer_of(caller) is None:
                return _Exchange(self, api, route, caller).answer(request, faults, chaos)
            return route.answer(caller, request)

        return replace(route, answer=answer)


class _Exchange:
    """One request of a client, and its reply."""

    def __init__(
        self, owner: Interceptor, api: Api[Any, Any], route: Route, caller: Caller
    ) -> None:
        self._owner = owner
        self._api = api
        self._route = route
        self._caller = caller
        self._cluster = caller.broker.cluster
        self._client_id = caller.client_id
        self._delays: list[Injected] = []
        self._moves: list[Callable[[], Awaitable[None]]] = []
        self._reorders = False
        self._ending = ""  # The action of the first fault that decides the outcome.
        self._refusal: RefusedItems | None = None
        self._recorded: Request | None = None

    def answer(self, request: Any, faults: list[Injected], chaos: "Chaos | None") -> Answer[Any]:
        faults = [each for each in faults if self._concerns(each)]
        if self._api.name == "Fetch" and (chaos or any(_looks_into(each.fault) for each in faults)):
            # In a session a Fetch does not name its partitions, so the client must do without.
            if request.session_epoch > 0:
                error = KafkaError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
                return self._route.refuse(self._caller, request, error)
            request.session_epoch = _NO_SESSION
        if faults and self._api.name == "ShareFetch":
            from .share_sessions import name_partitions

            name_partitions(self._caller, request)
        image = self._cluster.image
        if chaos:
            faults += map(Injected, chaos.faults_for(self._api.name, request, image))
        if faults:
            topics = list(dict.fromkeys(contents.topics_in(request, image)))
            for each in faults:
                if not self._matches(each.fault, request, topics):
                    continue
                if each.passed < each.fault.after:
                    each.passed += 1
                elif self._take(each, request, topics):
                    self._owner.count_hit(each)
        if self._delays or self._moves or self._ending == "lose-reply":
            return self._answer_slowly(request)
        return self._apply(request)

    def _concerns(self, injected: Injected) -> bool:
        fault = injected.fault
        return (
            injected.hits != fault.times
            and (not fault.clients or self._client_id in fault.clients)
            and (not fault.brokers or self._cluster.node_id in fault.brokers)
        )

    def _matches(self, fault: Fault, request: Any, topics: list[str]) -> bool:
        return (
            (not fault.topics or any(topic in fault.topics for topic in topics))
            and (not fault.partitions or bool(self._partitions(fault, request)))
            and (not fault.groups or bool(_groups(fault, request)))
        )

    def _partitions(self, fault: Fault, request: Any) -> list[tuple[str, int]]:
        named = contents.partitions_in(request, self._cluster.image)
        return [each for each in named if fault.covers(*each)]

    def _take(self, injected: Injected, request: Any, topics: list[str]) -> bool:
        """Whether the fault has an effect on this request."""
        fault, api, version = injected.fault, self._api, self._caller.version
        if fault.action == "record":
            node_id = self._cluster.node_id
            self._recorded = self._recorded or Request(
                api.name, version, self._client_id, node_id, topics, contents.detached(request)
            )
            injected.requests.append(self._recorded)
        elif fault.action == "delay":
            self._delays.append(injected)
        elif fault.action == "reorder":
            self._reorders = True
        elif fault.action in MOVES:
            partitions, groups = self._partitions(fault, request), _groups(fault, request)
            if not (partitions if fault.action == "move-leader" else groups):
                return False
            self._moves.append(partial(self._owner.move, fault, partitions, groups))
        elif self._ending:
            return False
        else:
            if fault.action == "error":
                self._refusal = self._refuse(fault, request)
                if self._refusal is None:
                    return False
                if api.name in ("ShareFetch", "ShareAcknowledge"):
                    from .share_sessions import within_session

                    self._refusal = within_session(self._caller, request, self._refusal)
            self._ending = fault.action
        return True

    def _refuse(self, fault: Fault, request: Any) -> RefusedItems | None:
        api, version, image = self._api, self._caller.version, self._cluster.image
        code = ErrorCode[fault.error]
        if fault.partitions:
            return refuse_partitions(api, version, request, code, image, fault.covers)

        def chosen(field: str, item: object) -> bool:
            topics = contents.topics_of_item(field, item, image)
            groups = contents.groups_of_item(field, item)
            return (not fault.topics or any(topic in fault.topics for topic in topics)) and (
                not fault.groups or all(group in fault.groups for group in groups)
            )

        return refuse(api, version, request, code, chosen)

    async def _answer_slowly(self, request: Any) -> Any:
        for each in self._delays:
            with trio.move_on_after(each.fault.seconds):
                await each.removed.wait()
        for move in self._moves:
            await move()
        reply = self._apply(request)
        if type(reply) is CoroutineType:
            reply = await reply
        if self._ending != "lose-reply":
            return reply
        if (reply := await settled(reply)) is not None:
            for part in self._route.encode(0, reply):
                if isinstance(part, Region):
                    part.release()
        raise Hangup(f"a test's fault lost the reply to {self._api.name}")

    def _apply(self, request: Any) -> Answer[Any]:
        if self._ending == "drop":
            raise Hangup(f"a test's fault dropped {self._api.name}")
        if self._refusal is not None:
            if getattr(request, "acks", None) == 0:
                raise Hangup("a test's fault failed a Produce with acks=0", self._refusal.response)
            if self._refusal.rest is None:
                return self._observed(self._refusal.response)
            request = self._refusal.rest
        return then(self._route.answer(self._caller, request), self._finish)

    def _finish(self, reply: Any) -> Any:
        if reply is None:
            return None
        if self._reorders:
            reverse_partitions(reply)
        return self._observed(self._refusal.merged(reply) if self._refusal else reply)

    def _observed(self, response: Any) -> Any:
        if self._ending == "lose-reply" or not (self._owner.record_errors or self._recorded):
            return response
        for error, message in errors_of_reply(self._api.name, self._caller, response):
            if self._recorded:
                self._recorded.errors.append(error.error)
            if self._owner.record_errors:
                self._owner.errors.note(error, message)
        return response


def _groups(fault: Fault, request: Any) -> list[str]:
    return [each for each in contents.groups_in(request) if each in (fault.groups or [each])]


def _looks_into(fault: Fault) -> bool:
    """Whether it must know the partitions of a Fetch."""
    return bool(fault.topics or fault.partitions) or fault.action in ("error", "move-leader")
