"""The registry's port. Nothing more is loaded until somebody connects."""

from collections.abc import Collection

import trio

from ..config import Settings
from ..http.loading import load
from ..http.port import Port
from ..launch import Brokers


class RegistryPort(Port):
    def __init__(
        self,
        settings: Settings,
        host: str = "127.0.0.1",
        port: int = 0,
        names: Collection[str] = (),
    ) -> None:
        super().__init__("schema registry", settings, host, port, names, offers_tls=True)

    async def serve(self, brokers: Brokers) -> None:
        await trio.lowlevel.wait_readable(self.socket)
        app = await load(self, brokers, __package__)
        await app.serve(self, brokers)
