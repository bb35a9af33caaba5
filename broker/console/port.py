"""The console's port, and what the console must set up before the brokers start."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from ..config import Settings
from ..host import Host, real_host
from ..http.loading import load
from ..http.port import Port
from ..launch import Brokers
from ..monitoring.timing import Durations, TimedWorkers
from ..monitoring.traffic import Traffic

if TYPE_CHECKING:
    from ..sandbox.sandbox import Sandbox


class ConsolePort(Port):
    def __init__(
        self, settings: Settings, host: str, port: int, names: Collection[str], sandbox: bool
    ) -> None:
        """`sandbox` turns the JSON API on."""
        super().__init__("console", settings, host, port, names)
        self.sandbox = sandbox
        self.syncs = Durations()
        self.traffic = Traffic()

    def new_host(self) -> Host:
        return replace(real_host(), workers=TimedWorkers(self.syncs))

    async def serve_when_asked(self, brokers: Brokers, sandbox: "Sandbox") -> None:
        """For brokers that already have a sandbox. Nothing is loaded until somebody connects."""
        await trio.lowlevel.wait_readable(self.socket)
        await self._serve(brokers, sandbox)

    async def serve(self, brokers: Brokers) -> None:
        await self._serve(brokers, None)

    async def _serve(self, brokers: Brokers, sandbox: "Sandbox | None") -> None:
        app = await load(self, brokers, __package__)
        await app.serve(self, brokers, sandbox)
