"""The errors that clients were sent lately."""

import time
from collections.abc import Iterator

from msgspec import Struct

from ...protocol.errors import MalformedMessage
from ..api.caller import Caller
from ..api.registry import Hangup, peer_of
from .contents import errors_in

#: In place of an error code, for a request that is too large or does not parse.
UNREADABLE = "CONNECTION_CLOSED"

_KINDS_KEPT = 1000
_LONGEST_NAME, _LONGEST_MESSAGE = 250, 500
_WITHOUT_REPLY = "With acks=0 the client is not told: the broker only closes the connection."


class SentError(Struct, frozen=True):
    """An error code in a reply to a client, or a refusal that closed its connection."""

    api: str
    error: str
    client_id: str
    broker: int
    topic: str | None = None
    partition: int | None = None

    def __str__(self) -> str:
        place = "-".join(str(part) for part in (self.topic, self.partition) if part is not None)
        about = f" of {place!r}" if place else ""
        return f"{self.error} for {self.api}{about}, to {self.client_id!r} by broker {self.broker}"


class Occasion(Struct, frozen=True):
    #: In milliseconds since the Unix epoch.
    time: int
    message: str


class SentErrors(dict[SentError, int]):
    """How often each was sent, the most recent last."""

    def __init__(self) -> None:
        self.latest: dict[SentError, Occasion] = {}

    def note(self, error: SentError, message: str = "") -> None:
        self[error] = self.pop(error, 0) + 1
        self.latest[error] = Occasion(int(time.time() * 1000), message[:_LONGEST_MESSAGE])
        if len(self) > _KINDS_KEPT:
            oldest = next(iter(self))
            del self[oldest], self.latest[oldest]

    def clear(self) -> None:
        super().clear()
        self.latest.clear()


def errors_of_reply(api: str, caller: Caller, response: Struct) -> Iterator[tuple[SentError, str]]:
    """Each with its message. What brokers tell each other is left out."""
    for code, topic, partition, message in errors_in(response, caller.broker.cluster.image):
        if peer_of(caller) is None:
            yield _sent(api, code.name, caller, topic, partition), message or ""


def errors_of_hangup(caller: Caller, cause: Exception) -> Iterator[tuple[SentError, str]]:
    """The refusals that no reply carries."""
    if isinstance(cause, MalformedMessage):
        yield _sent("unknown", UNREADABLE, caller), f"From {caller.client_host}: {cause}."
    elif isinstance(cause, Hangup) and isinstance(cause.refused_produce, Struct):
        for error, message in errors_of_reply("Produce", caller, cause.refused_produce):
            yield error, f"{message} {_WITHOUT_REPLY}".lstrip()


def _sent(
    api: str, error: str, caller: Caller, topic: str | None = None, partition: int | None = None
) -> SentError:
    client, topic = caller.client_id[:_LONGEST_NAME], topic and topic[:_LONGEST_NAME]
    return SentError(api, error, client, caller.broker.cluster.node_id, topic, partition)
