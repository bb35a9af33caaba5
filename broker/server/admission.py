"""Counts open connections, and refuses those past a limit."""

from collections import Counter

from ..config import Settings
from ..config.values import split_list


class Admission:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._total = 0
        self._by_address: Counter[str] = Counter()

    def exceeded_limit(self, listener: str, address: str) -> str | None:
        """The setting that one more connection would break."""
        settings = self._settings
        if self._by_address[address] >= self._most_from(address):
            return "max.connections.per.ip"
        # As in Kafka, clients cannot crowd brokers out of a listener of their own.
        exempt = listener == settings.inter_broker_listener and len(settings.client_listeners) > 1
        return None if exempt or self._total < settings.max_connections else "max.connections"

    def enter(self, address: str) -> None:
        self._total += 1
        self._by_address[address] += 1

    def leave(self, address: str) -> None:
        self._total -= 1
        self._by_address[address] -= 1
        if not self._by_address[address]:
            del self._by_address[address]

    def _most_from(self, address: str) -> int:
        for entry in split_list(self._settings.max_connections_per_ip_overrides):
            host, _, count = entry.rpartition(":")
            if host.strip("[]") == address:
                return int(count)
        return self._settings.max_connections_per_ip
