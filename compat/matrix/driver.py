"""A client's process, and the conversation with it.

Each line on its stdin is `{"id", "target", "method", "arguments"}`. It answers on stdout, in any
order, with `{"id", "result"}` or `{"id", "error"}`. The methods `producer`, `consumer` and `admin`
open an object under the name `target`, and the others are called on one. `scene.py` has the
arguments that open them, and `drivers/python/with_librdkafka.py` has every method.
"""

import contextlib
import itertools
import json
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from harness.processes import launch

PATIENCE = 60  # seconds, for a call or a condition


class ClientError(AssertionError):
    """The client reported a failure. `wait_until` takes one as "not yet"."""


class Driver:
    """Starts at the first call, and again after a crash, so that one crash fails few cells."""

    def __init__(self, command: Sequence[object], log_path: Path):
        self._command = command
        self._log_path = log_path
        self._lock = threading.Lock()
        self._ids = itertools.count()
        self._waiting: dict[int, Future] = {}
        self._child: subprocess.Popen | None = None
        self._open: set[str] = set()

    def open(self, kind: str, **options) -> "ClusterClient":
        remote = ClusterClient(self, f"{kind}-{next(self._ids)}")
        self._open.add(remote.handle)
        self.call(remote.handle, kind, options)
        return remote

    def call(self, target: str, method: str, arguments: dict):
        request = {"target": target, "method": method, "arguments": arguments}
        with self._lock:
            if target not in self._open:
                raise ChildProcessError("the client crashed")
            request["id"] = next(self._ids)
            answer = self._waiting[request["id"]] = Future()
            child = self._child or self._start()
            with contextlib.suppress(BrokenPipeError):  # The listener reports the crash.
                child.stdin.write(json.dumps(request).encode() + b"\n")
                child.stdin.flush()
        try:
            reply = answer.result(PATIENCE)
        except TimeoutError:
            raise TimeoutError(f"{method} did not return in {PATIENCE} s") from None
        if "error" in reply:
            raise ClientError(f"{method}: {reply['error']}")
        return reply.get("result")

    def close(self) -> None:
        if child := self._child:
            child.kill()
            child.wait()

    def _start(self) -> subprocess.Popen:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self._log_path.open("ab") as log:
            self._child = launch(
                self._command, None, cwd=self._log_path.parent, stderr=log, **pipes
            )
        threading.Thread(target=self._listen, args=[self._child], daemon=True).start()
        return self._child

    def _listen(self, child: subprocess.Popen) -> None:
        with contextlib.suppress(BrokenPipeError), child:
            for line in child.stdout:
                reply = json.loads(line)
                self._waiting.pop(reply["id"]).set_result(reply)
        with self._lock:
            self._child = None
            for answer in self._waiting.values():
                answer.set_exception(ChildProcessError("the client crashed"))
            self._waiting.clear()
            self._open.clear()


class ClusterClient:
    """An object in a driver. Its methods take keyword arguments."""

    def __init__(self, driver: Driver, handle: str):
        self._driver = driver
        self.handle = handle
        self._closed = False

    def __getattr__(self, method: str):
        return lambda **arguments: self._driver.call(self.handle, method, arguments)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._driver.call(self.handle, "close", {})
