"""The thread on which a LocalCluster's brokers run, and calls into it from anywhere else."""

import atexit
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, overload

import trio
from msgspec.structs import replace

from ...storage.disk.temporary import remove_temporary
from ..config import Settings
from ..config.first_topics import FirstTopic
from ..host import Host, real_host
from ..host.failures import first_cause, side_job
from ..launch import Brokers, Seeder
from ..monitoring.errors import SentErrors
from ..node import Node
from ..sandbox.interception.interceptor import Interceptor
from ..sandbox.sandbox import Sandbox
from ..sandbox.searching import UnexpectedRecords
from .real_time import RealTime

if TYPE_CHECKING:
    from ..console.port import ConsolePort
    from ..http.port import Port

T = TypeVar("T")

_running: set["BrokerThread"] = set()


@atexit.register
def _stop_forgotten() -> None:
    for thread in list(_running):
        thread.stop()


def _new_host() -> Host:
    return replace(real_host(), clock=RealTime())


class BrokerThread:
    """Unless it is `durable`, the data directory goes when the brokers stop."""

    def __init__(
        self,
        settings: Settings,
        count: int,
        durable: bool,
        record_errors: bool,
        seed: Seeder | None,
        topics: list[FirstTopic],
    ) -> None:
        self.bootstrap_servers = ""
        self._brokers = Brokers(
            settings,
            count,
            durable=durable,
            new_host=_new_host,
            on_start=self._watch,
            seed=seed,
            topics=topics,
        )
        self._interceptor = Interceptor(SentErrors(), record_errors=record_errors)
        self._scratch = None if durable else settings.data_dir
        self._settings = settings
        self._registry: Port | None = None
        self._console: ConsolePort | None = None
        self._process = os.getpid()
        self._thread = threading.Thread(target=self._main, name="klamm", daemon=True)
        self._started = threading.Event()
        self._failure: BaseException | None = None
        self._token: trio.lowlevel.TrioToken | None = None
        self._calls: trio.Nursery | None = None

    def start(self) -> None:
        _running.add(self)
        self._thread.start()
        self._started.wait()
        if self._token is None:
            self.stop()

    def stop(self) -> None:
        """Raises what ended the brokers, if something has. In a forked child it does nothing."""
        if self not in _running or os.getpid() != self._process:
            return
        self._started.wait()
        if self._token is not None:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._shut_down)
        self._thread.join()
        _running.discard(self)
        if self._failure is not None:
            raise self._failure

    @overload
    def call(self, work: Callable[[Sandbox], Awaitable[T]]) -> T: ...

    @overload
    def call(self, work: Callable[[Sandbox], T]) -> T: ...

    def call(self, work: Callable[[Sandbox], Any]) -> Any:
        future = self._submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, or a test's timeout.

    async def call_async(self, work: Callable[[Sandbox], Awaitable[T]]) -> T:
        """Suspends the caller's task, of Trio or of asyncio, and not its event loop."""
        future: Future[T] = self._submit(work)
        if not trio.lowlevel.in_trio_task():
            import asyncio

            return await asyncio.wrap_future(future)
        done, token = trio.Event(), trio.lowlevel.current_trio_token()
        future.add_done_callback(lambda _: _soon(token, done.set))
        try:
            await done.wait()
        finally:
            future.cancel()
        return future.result()

    def registry_url(self) -> str:
        """The first call opens the schema registry's port."""
        return self.call(lambda sandbox: self._open_registry())

    def console_url(self) -> str:
        """The first call opens the console's port."""
        return self.call(self._open_console)

    def _submit(self, work: Callable[[Sandbox], Any]) -> Future[Any]:
        if os.getpid() != self._process:
            raise RuntimeError("The cluster runs in the parent process. Reach it with a client.")
        assert self._token is not None
        future: Future[Any] = Future()
        try:
            self._token.run_sync_soon(self._begin, work, future)
        except trio.RunFinishedError:
            self._abandon(future)
        return future

    def _abandon(self, future: Future[Any]) -> None:
        error = RuntimeError("The cluster has stopped.")
        error.__cause__ = self._failure
        with suppress(InvalidStateError):
            future.set_exception(error)

    # The rest runs on the thread.

    def _main(self) -> None:
        try:
            trio.run(self._run, clock=RealTime())
        except BaseException as error:
            self._failure = first_cause(error)
        finally:
            for port in filter(None, (self._registry, self._console)):
                port.close()
            if self._scratch is not None:
                remove_temporary(self._scratch)
            self._started.set()

    async def _run(self) -> None:
        async with trio.open_nursery() as brokers:
            await brokers.start(self._brokers.run)
            self.bootstrap_servers = self._brokers.bootstrap_servers
            async with trio.open_nursery() as calls:
                self._sandbox = Sandbox(self._brokers, self._interceptor, calls)
                self._calls, self._token = calls, trio.lowlevel.current_trio_token()
                self._started.set()
                try:
                    await trio.sleep_forever()
                finally:
                    self._calls = None
            self._brokers.stop()

    def _open_registry(self) -> str:
        from ..schemas.port import RegistryPort

        if self._registry is None:
            assert self._calls is not None
            port = self._registry = RegistryPort(self._settings)
            self._calls.start_soon(side_job, "The schema registry", port.serve, self._brokers)
        return self._registry.url

    def _open_console(self, sandbox: Sandbox) -> str:
        from ..console.port import ConsolePort

        if self._console is None:
            assert self._calls is not None
            port = self._console = ConsolePort(self._settings, "127.0.0.1", 0, (), sandbox=True)
            # The console keeps the errors from now on, in the same place.
            port.traffic.sent_errors = self._interceptor.errors
            self._interceptor.record_errors = False
            for node in self._brokers.nodes.values():
                self._watch(node)
            serve = port.serve_when_asked
            self._calls.start_soon(side_job, "The console", serve, self._brokers, sandbox)
        return self._console.url

    def _watch(self, node: Node) -> None:
        if self._console is not None:
            self._console.traffic.watch(node)

    def _shut_down(self) -> None:
        if self._calls is not None:
            self._calls.cancel_scope.cancel()

    def _begin(self, work: Callable[[Sandbox], Any], future: Future[Any]) -> None:
        if self._calls is None:
            self._abandon(future)
        else:
            self._calls.start_soon(self._do, work, future)

    async def _do(self, work: Callable[[Sandbox], Any], future: Future[Any]) -> None:
        token = trio.lowlevel.current_trio_token()
        # The future refuses a result once its caller has given up.
        with trio.CancelScope() as scope, suppress(InvalidStateError):
            future.add_done_callback(lambda _: _soon(token, scope.cancel))
            try:
                await self._sandbox.moves.over()
                result = work(self._sandbox)
                future.set_result(await result if inspect.isawaitable(result) else result)
            except Exception as error:
                # The caller's traceback says more than one through the event loop.
                expected = isinstance(error, TimeoutError | UnexpectedRecords)
                future.set_exception(error.with_traceback(None) if expected else error)
            finally:
                if not future.done():
                    self._abandon(future)


def _soon(token: trio.lowlevel.TrioToken, action: Callable[[], object]) -> None:
    with suppress(trio.RunFinishedError):
        token.run_sync_soon(action)
