"""Counts connections, open and new, and refuses or slows those past a limit."""

from collections import Counter

from ..config import Settings
from ..config.values import INT_MAX, split_list
from ..security.quotas import CONNECTION_RATE, Quotas


class ConnectionLimits:
    def __init__(self, settings: Settings, quotas: Quotas) -> None:
        self._settings = settings
        self._quotas = quotas
        self._by_listener: Counter[str] = Counter()
        self._by_address: Counter[str] = Counter()

    def exceeded_limit(self, listener: str, address: str) -> str | None:
        """The setting that one more connection would break."""
        settings = self._settings
        if self._by_address[address] >= self._most_from(address):
            return "max.connections.per.ip"
        if self._by_listener[listener] >= settings.listener_limit(listener, "max.connections"):
            return f"listener.name.{listener.lower()}.max.connections"
        room = self._is_exempt(listener) or self._by_listener.total() < settings.max_connections
        return None if room else "max.connections"

    def address_pause(self, address: str, now: float) -> float:
        """For an address past its quota, the seconds to hold a connection before closing it."""
        bucket = self._quotas.address_bucket(address, now)
        if bucket is None or not (pause := bucket.spend(1, now)):
            return 0
        bucket.spend(-1, now)
        return min(pause / 1000, self._settings.quota_window_size_seconds)

    def listener_pause(self, listener: str, now: float) -> float:
        """The seconds for which a listener must wait before it takes the next one (KIP-612)."""
        settings, pause = self._settings, 0.0
        rates = {listener: settings.listener_limit(listener, "max.connection.creation.rate")}
        if not self._is_exempt(listener):
            rates[""] = settings.max_connection_creation_rate
        for name, rate in rates.items():
            if rate == 0:
                return settings.quota_window_size_seconds
            if rate < INT_MAX:
                bucket = self._quotas.bucket_of(CONNECTION_RATE, [("listener", name)], rate, now)
                pause = max(pause, bucket.spend(1, now, most_debt=bucket.burst) / 1000)
        return min(pause, settings.quota_window_size_seconds)

    def enter(self, listener: str, address: str) -> None:
        self._by_listener[listener] += 1
        self._by_address[address] += 1

    def leave(self, listener: str, address: str) -> None:
        self._by_listener[listener] -= 1
        self._by_address[address] -= 1
        if not self._by_address[address]:
            del self._by_address[address]

    def _is_exempt(self, listener: str) -> bool:
        """As in Kafka, clients cannot crowd brokers out of a listener of their own."""
        settings = self._settings
        return listener == settings.inter_broker_listener and len(settings.client_listeners) > 1

    def _most_from(self, address: str) -> int:
        for entry in split_list(self._settings.max_connections_per_ip_overrides):
            host, _, count = entry.rpartition(":")
            if host.strip("[]") == address:
                return int(count)
        return self._settings.max_connections_per_ip
