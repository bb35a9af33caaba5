"""Proxies between named servers on loopback, so that one of them can be cut off from the rest."""

import asyncio
import contextlib
import re
import threading

from ..names import LOOPBACK, free_port


class Links:
    """Like a real network, a cut link holds what is sent until it is mended."""

    def __init__(self):
        self.isolated: set[str] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._routes: dict[int, tuple[str | None, str, int]] = {}
        self._listeners: dict[int, asyncio.Server] = {}
        self._tasks: set[asyncio.Task] = set()

    def add(self, source: str | None, target: str, port: int) -> int:
        """A port that leads to `target`. With no source, a broker is known by its client id."""
        proxy_port = free_port()
        self._routes[proxy_port] = source, target, port
        self.accept(target)
        return proxy_port

    def refuse(self, target: str) -> None:
        """Refuse connections, as the port of a dead server does."""

        async def close():
            for port in [port for port in self._listeners if self._routes[port][1] == target]:
                self._listeners.pop(port).close()

        self._run(close())

    def accept(self, target: str) -> None:
        for port, route in self._routes.items():
            if route[1] == target and port not in self._listeners:

                def on_connection(*streams, route=route):
                    task = self._loop.create_task(self._forward(*route, *streams))
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)

                self._listeners[port] = self._run(
                    asyncio.start_server(on_connection, LOOPBACK, port)
                )

    def close(self) -> None:
        async def stop():
            for listener in self._listeners.values():
                listener.close()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

        self._run(stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _forward(self, source, target, port, from_client, to_client):
        async def pump(reader, writer):
            nonlocal source
            with contextlib.closing(writer), contextlib.suppress(OSError):
                while True:
                    data = await reader.read(1 << 16)
                    if source is None and (named := re.search(rb"broker-\d+", data)):
                        source = named[0].decode()
                    while self.isolated & {source, target}:
                        await asyncio.sleep(0.05)
                    if not data:
                        return
                    writer.write(data)
                    await writer.drain()

        with contextlib.closing(to_client), contextlib.suppress(OSError):
            from_server, to_server = await asyncio.open_connection(LOOPBACK, port)
            await asyncio.gather(pump(from_client, to_server), pump(from_server, to_client))
