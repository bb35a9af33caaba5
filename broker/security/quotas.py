"""Byte-rate quotas. Each user or client id has a bucket, and waits while that is overdrawn."""

import math

from ..config import Settings
from ..metadata.image import Image
from ..metadata.security import QuotaEntity

USER, CLIENT_ID = "user", "client-id"
PRODUCE_RATE, FETCH_RATE = "producer_byte_rate", "consumer_byte_rate"
# Clients choose their ids, so the longest unused buckets are forgotten.
_MOST_BUCKETS = 20_000
_LONGEST_THROTTLE_MS = 2**31 - 1


class Bucket:
    __slots__ = ("_balance", "_counted_at", "burst", "rate")

    rate: float
    #: The most bytes that can be saved up.
    burst: float

    def __init__(self, now: float) -> None:
        self._balance = math.inf
        self._counted_at = now

    def spend(self, size: int, now: float) -> int:
        """The milliseconds until the bucket is no longer overdrawn."""
        earned = (now - self._counted_at) * self.rate
        self._balance, self._counted_at = min(self._balance + earned, self.burst) - size, now
        return min(max(round(-self._balance / self.rate * 1000), 0), _LONGEST_THROTTLE_MS)


class Quotas:
    def __init__(self, settings: Settings, image: Image) -> None:
        self._window = (settings.quota_window_num - 1) * settings.quota_window_size_seconds
        self._buckets: dict[int, Bucket] = {}
        self.follow(image, image)

    def follow(self, old: Image, new: Image) -> None:
        #: Empty on most brokers, and then requests are not measured at all.
        self.table = new.quotas

    def bucket(self, key: str, user: str, client_id: str, now: float) -> Bucket | None:
        """The bucket of the most specific quota. Those who share its names share it."""
        for entity in _by_precedence(user, client_id):
            if rate := self.table.get(entity, {}).get(key):
                names = {USER: user, CLIENT_ID: client_id}
                owner = hash((key, *((kind, names[kind]) for kind, _ in entity)))
                used = self._buckets.pop(owner, None)
                bucket = self._buckets[owner] = used or Bucket(now)
                bucket.rate, bucket.burst = rate, rate * self._window
                if len(self._buckets) > _MOST_BUCKETS:
                    del self._buckets[next(iter(self._buckets))]
                return bucket
        return None


def _by_precedence(user: str, client_id: str) -> list[QuotaEntity]:
    clients: list[QuotaEntity] = [((CLIENT_ID, client_id),), ((CLIENT_ID, None),)]
    with_user = [(*each, (USER, name)) for name in (user, None) for each in (*clients, ())]
    return [*with_user, *clients]
