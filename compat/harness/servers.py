"""What brokers and ZooKeeper share: a process on a fixed port that can be stopped and restarted."""

import signal
from pathlib import Path

from .names import LOOPBACK, free_port
from .processes import Process


class Server:
    def __init__(self, directory: Path):
        directory.mkdir(parents=True)
        self.directory = directory
        self.data_dir = directory / "data"
        self.log_path = directory / "output.log"
        self.port = free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.prefix: list[str] = []  # a command that executes the server's, such as prlimit
        self.env: dict[str, str] = {}
        self.process: Process | None = None
        self.paused = False

    def command(self) -> list[object]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        raise NotImplementedError

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def log(self) -> str:
        """What it has printed, over all its runs."""
        return self.log_path.read_text(errors="replace")

    def start(self, wait: bool = True) -> None:
        assert not self.running, "already running"
        self.close()
        command = [*self.prefix, *self.command()]
        self.process = Process(*command, log_path=self.log_path, env=self.env, cwd=self.directory)
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self) -> None:
        self.process.wait_until(self.is_ready, f"{self.address} to serve", timeout=120)

    def stop(self) -> int:
        """Shuts it down cleanly and returns its exit status."""
        self.paused = False
        return self.process.stop()

    def kill(self) -> None:
        self.paused = False
        self.process.kill()

    def restart(self, kill: bool = False) -> None:
        if kill:
            self.kill()
        else:
            self.stop()
        self.start()

    def pause(self) -> None:
        self.paused = True
        self.process.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.paused = False
        self.process.signal(signal.SIGCONT)

    def close(self) -> None:
        if self.process is not None:
            self.process.close()
        self.process = None
        self.paused = False
