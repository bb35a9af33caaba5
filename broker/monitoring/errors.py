"""The errors that clients were sent lately."""

from msgspec import Struct

_KINDS_KEPT = 1000


class SentError(Struct, frozen=True):
    """An error code in a reply to a client."""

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


class SentErrors(dict[SentError, int]):
    """How often each was sent, the most recent last."""

    def note(self, error: SentError) -> None:
        self[error] = self.pop(error, 0) + 1
        if len(self) > _KINDS_KEPT:
            del self[next(iter(self))]
