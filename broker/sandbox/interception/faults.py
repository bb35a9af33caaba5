"""What a test can have done to requests, and what it learns of them. All of it converts to JSON."""

import difflib
import math
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct

from ....protocol.errors import ErrorCode
from ...api.router import served_apis

Action = Literal["error", "delay", "drop", "lose-reply", "record"]


class Fault(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, repr_omit_defaults=True):
    """An action, and the requests that it applies to. An empty choice stands for all."""

    action: Action
    #: Kafka's name of the error, for "error".
    error: str = ""
    #: For "delay".
    seconds: float = 0
    apis: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    clients: tuple[str, ...] = ()
    brokers: tuple[int, ...] = ()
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
