"""What a test can have done to requests, and what it learns of them. All of it converts to JSON."""

import difflib
import math
from collections.abc import Collection
from typing import Any, Literal, get_args

from msgspec import Struct

from ....protocol.errors import ErrorCode
from ...api.router import served_apis

Move = Literal["move-leader", "move-coordinator", "rebalance"]
Action = Literal["error", "delay", "drop", "lose-reply", "record", "reorder"] | Move
MOVES = get_args(Move)

_METHODS = {"drop": "drop_connection", "reorder": "reorder_partitions"}


class Fault(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, repr_omit_defaults=True):
    """An action, and the requests that it applies to. An empty choice stands for all."""

    action: Action
    #: Kafka's name of the error, for "error".
    error: str = ""
    #: For "delay".
    seconds: float = 0
    apis: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    partitions: tuple[int, ...] = ()
    groups: tuple[str, ...] = ()
    clients: tuple[str, ...] = ()
    brokers: tuple[int, ...] = ()
    #: It lets this many matching requests pass first.
    after: int = 0
    #: It ends by itself after this many requests.
    times: int | None = None

    def __post_init__(self) -> None:
        for api in self.apis:
            check_name("API", api, served_apis())
        if self.action == "error":
            check_name("error", self.error, [code.name for code in ErrorCode if code])
        if not 0 <= self.seconds <= math.inf:
            raise ValueError(f"A delay cannot be {self.seconds} seconds.")
        if self.times is not None and self.times < 1:
            raise ValueError(f"times must be at least 1, not {self.times}.")
        if self.after < 0:
            raise ValueError(f"after must be at least 0, not {self.after}.")
        if any(index < 0 for index in self.partitions):
            raise ValueError(f"There is no partition {min(self.partitions)}.")
        if self.action == "reorder" and not (self.apis and {*self.apis} <= {"Fetch", "ShareFetch"}):
            raise ValueError("To reorder partitions, name the API Fetch or ShareFetch.")
        if self.groups and self.apis and {*self.apis} <= {"Produce", "Fetch"}:
            raise ValueError(f"A {self.apis[0]} names no group. Choose by client or by topic.")

    def covers(self, topic: str, index: int) -> bool:
        return topic in (self.topics or [topic]) and index in (self.partitions or [index])

    def as_call(self) -> str:
        """The call of `LocalCluster.faults` that sets it."""
        method = _METHODS.get(self.action, self.action.replace("-", "_"))
        lists = {
            "topic": self.topics,
            "partition": self.partitions,
            "group": self.groups,
            "client": self.clients,
            "broker": self.brokers,
        }
        keywords = {name: _one_or_list(chosen) for name, chosen in lists.items() if chosen}
        keywords |= {name: n for name in ("after", "times") if (n := getattr(self, name))}
        detail = [self.seconds] if self.action == "delay" else [self.error] * bool(self.error)
        arguments = [ascii(each) for each in (_one_or_list(self.apis), *detail)]
        arguments += [f"{name}={value!a}" for name, value in keywords.items()]
        return f"{method}{'_at' * (self.action in MOVES)}({', '.join(arguments)})"


def _one_or_list(chosen: tuple[object, ...]) -> object:
    return chosen[0] if len(chosen) == 1 else list(chosen)


class Request(Struct):
    """A client's request. `errors` is filled in when it is answered."""

    api: str
    version: int
    client_id: str
    broker: int
    topics: list[str]
    #: Has Kafka's fields, in snake case.
    body: Any
    errors: list[str] = []


def check_name(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        by_lower = {each.lower(): each for each in known}
        close = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
        hint = f" Did you mean {by_lower[close[0]]!r}?" if close else ""
        raise ValueError(f"There is no {kind} {name!r}.{hint}")
