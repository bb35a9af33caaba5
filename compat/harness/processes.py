"""Child processes that never outlive the run, even one that is killed."""

import functools
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from .waiting import wait_until

_guardian_lock = threading.Lock()


@functools.cache
def _guardian() -> subprocess.Popen:
    """Leads the children's process group, and kills it when our end of its pipe closes."""
    script = "trap '' HUP; read -r line; kill -KILL 0"
    return subprocess.Popen(
        ["sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


def launch(command: Sequence[object], env: Mapping[str, str] | None, **options):
    """`subprocess.Popen`, for a caller that needs the pipes."""
    arguments = [str(argument) for argument in command]
    if shutil.which(arguments[0]) is None:
        raise FileNotFoundError(f"compat needs {arguments[0]!r} on the PATH: see docs/testing.md")
    # Klamm would take its settings from these, listeners included.
    settings = ("KAFKA_", "KLAMM_")
    ours = {name: text for name, text in os.environ.items() if not name.startswith(settings)}
    with _guardian_lock:
        group = _guardian().pid
    return subprocess.Popen(arguments, env=ours | dict(env or {}), process_group=group, **options)


def run(
    *command: object,
    input: str = "",
    check: bool = True,
    timeout: float = 120,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. `env` adds to our environment. A failure shows the output."""
    pipe = subprocess.PIPE
    with launch(command, env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as child:
        try:
            stdout, stderr = child.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            child.kill()
            stdout, stderr = child.communicate()
            raise TimeoutError(_report(child, f"ran over {timeout} s", stdout, stderr)) from None
        finally:
            child.kill()
    if check and child.returncode != 0:
        raise AssertionError(_report(child, f"exited with {child.returncode}", stdout, stderr))
    return subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)


def _report(child: subprocess.Popen, what: str, *outputs: str) -> str:
    command = " ".join(argument[:100] for argument in child.args)
    return "\n".join([f"{command} {what}", *(output[-4000:] for output in outputs)])


class Process:
    """A command in the background, with stdout and stderr appended to one file."""

    def __init__(
        self,
        *command: object,
        log_path: Path | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ):
        self._log = log_path.open("a+b") if log_path else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._log_start = self._log.tell()
        self._child = launch(
            command, env, cwd=cwd, stdin=subprocess.PIPE, stdout=self._log, stderr=self._log
        )
        self.pid = self._child.pid

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def output(self) -> str:
        """All that it has printed so far."""
        size = os.fstat(self._log.fileno()).st_size - self._log_start
        return os.pread(self._log.fileno(), size, self._log_start).decode(errors="replace")

    def check_running(self) -> None:
        if not self.running:
            what = f"exited with {self._child.returncode}"
            raise ChildProcessError(_report(self._child, what, self.output()))

    def wait_until(self, condition, what: str, timeout: float = 90, interval: float = 0.05):
        """Like `wait_until`, but fails at once if the process ends, and shows its output."""

        def check():
            was_running = self.running
            result = condition()
            if not result and not was_running:
                self.check_running()
            return result

        try:
            return wait_until(check, what, timeout, interval)
        except TimeoutError as error:
            raise TimeoutError(_report(self._child, str(error), self.output())) from None

    def wait_for_output(self, text: str, timeout: float = 90) -> None:
        self.wait_until(lambda: text in self.output(), f"the output {text!r}", timeout)

    def send_line(self, line: str) -> None:
        self._child.stdin.write(line.encode() + b"\n")
        self._child.stdin.flush()

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = 90) -> int:
        return self._child.wait(timeout)

    def stop(self, timeout: float = 90) -> int:
        """Asks for a clean shutdown and returns the exit status."""
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGCONT)
        return self.wait(timeout)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def close(self) -> None:
        self.kill()
        self._child.stdin.close()
        self._log.close()
