"""Quotas. Each user, client id or address has a bucket, and waits while that is overdrawn."""

import math
from collections.abc import Callable, Mapping

from ...protocol.errors import ErrorCode, KafkaError
from ..config import Settings
from ..metadata.image import Image
from ..metadata.security import QuotaEntity

USER, CLIENT_ID, IP = "user", "client-id", "ip"
PRODUCE_RATE, FETCH_RATE = "producer_byte_rate", "consumer_byte_rate"
REQUEST_TIME, MUTATION_RATE = "request_percentage", "controller_mutation_rate"
CONNECTION_RATE = "connection_creation_rate"
# Clients choose their ids, so the longest unused buckets are forgotten.
_MOST_BUCKETS = 20_000
_LONGEST_THROTTLE_MS = 2**31 - 1


class Bucket:
    __slots__ = ("_balance", "_counted_at", "burst", "rate")

    rate: float
    #: The most that can be saved up.
    burst: float

    def __init__(self, now: float) -> None:
        self._balance = math.inf
        self._counted_at = now

    def spend(self, size: float, now: float, most_debt: float = math.inf) -> int:
        """The milliseconds until the bucket is no longer overdrawn."""
        earned = (now - self._counted_at) * self.rate
        self._balance = max(min(self._balance + earned, self.burst) - size, -most_debt)
        self._counted_at = now
        return round(min(max(-self._balance / self.rate * 1000, 0), _LONGEST_THROTTLE_MS))

    def pause_before(self, size: float, now: float) -> int:
        """The milliseconds until it holds `size`, or else all that it can."""
        needed = min(size, self.burst)
        pause = self.spend(needed, now)
        self.spend(-needed, now)
        return pause


class Mutations:
    """What one request takes of a controller_mutation_rate, counted in partitions (KIP-599)."""

    def __init__(self, bucket: Bucket | None, now: Callable[[], float], *, refuses: bool) -> None:
        """Without `refuses` all is done, and the client only waits: old ones know no other way."""
        self.throttle_time_ms = 0
        self._bucket, self._now, self._refuses = bucket, now, refuses
        self._taken = 0

    def take(self, partitions: int) -> None:
        """Any number may be taken from a bucket that is not yet overdrawn."""
        if self._bucket is None:
            return
        if self._refuses and (pause := self._bucket.spend(0, self._now())):
            self.throttle_time_ms = pause
            raise KafkaError(
                ErrorCode.THROTTLING_QUOTA_EXCEEDED, "The throttling quota has been exceeded."
            )
        self._taken += partitions
        pause = self._bucket.spend(partitions, self._now())
        self.throttle_time_ms = 0 if self._refuses else pause

    def give_back(self) -> None:
        """For a decision that is made again, on a newer image."""
        if self._bucket is not None:
            self._bucket.spend(-self._taken, self._now())
        self._taken = self.throttle_time_ms = 0


#: For what a broker makes of its own accord.
UNCOUNTED = Mutations(None, float, refuses=False)


class Quotas:
    def __init__(self, settings: Settings, image: Image) -> None:
        self._window = (settings.quota_window_num - 1) * settings.quota_window_size_seconds
        self._mutation_window = (
            settings.controller_quota_window_num * settings.controller_quota_window_size_seconds
        )
        self._buckets: dict[int, Bucket] = {}
        #: Those of users and client ids. Empty on most brokers, and then no request is measured.
        self.table: Mapping[QuotaEntity, Mapping[str, float]] = {}
        self._connection_rates: Mapping[str | None, float] = {}
        self.follow(Image(), image)

    def follow(self, old: Image, new: Image) -> None:
        if old.quotas != new.quotas:
            self.table = {each: rates for each, rates in new.quotas.items() if each[0][0] != IP}
            self._connection_rates = {
                name and plain_address(name): rates[CONNECTION_RATE]
                for ((kind, name), *_), rates in new.quotas.items()
                if kind == IP
            }

    def bucket(self, key: str, user: str, client_id: str, now: float) -> Bucket | None:
        """The bucket of the most specific quota. Those who share its names share it."""
        for entity in _by_precedence(user, client_id):
            if (rate := self.table.get(entity, {}).get(key, 0)) > 0:
                names = {USER: user, CLIENT_ID: client_id}
                return self.bucket_of(key, [(kind, names[kind]) for kind, _ in entity], rate, now)
        return None

    def address_bucket(self, address: str, now: float) -> Bucket | None:
        rate = self._connection_rates.get(address) or self._connection_rates.get(None)
        return self.bucket_of(CONNECTION_RATE, [(IP, address)], rate, now) if rate else None

    def bucket_of(self, key: str, names: list[tuple[str, str]], rate: float, now: float) -> Bucket:
        owner = hash((key, *names))
        used = self._buckets.pop(owner, None)
        bucket = self._buckets[owner] = used or Bucket(now)
        window = self._mutation_window if key == MUTATION_RATE else self._window
        bucket.rate, bucket.burst = rate, rate * window
        if len(self._buckets) > _MOST_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        return bucket


def plain_address(name: str) -> str:
    """An address as a socket reports it. Raises ValueError."""
    from ipaddress import ip_address

    address = ip_address("127.0.0.1" if name == "localhost" else name.strip("[]"))
    return str(getattr(address, "ipv4_mapped", None) or address)


def _by_precedence(user: str, client_id: str) -> list[QuotaEntity]:
    clients: list[QuotaEntity] = [((CLIENT_ID, client_id),), ((CLIENT_ID, None),)]
    with_user = [(*each, (USER, name)) for name in (user, None) for each in (*clients, ())]
    return [*with_user, *clients]
