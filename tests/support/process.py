"""A real `klamm serve`, on a free port."""

import os
import signal
import subprocess
import sys
import tempfile

READY = "Klamm is ready on "


def klamm_command(*arguments):
    return [sys.executable, "-m", "klamm", *map(str, arguments)]


def clean_environment():
    settings = ("KAFKA_", "KLAMM_")
    return {name: text for name, text in os.environ.items() if not name.startswith(settings)}


def heed_hang_ups():
    """A `preexec_fn`, for when the tests themselves run under nohup."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def run_klamm(*arguments, **options):
    """Runs a command that ends by itself."""
    options = {"env": clean_environment(), "text": True, "timeout": 120} | options
    return subprocess.run(klamm_command(*arguments), capture_output=True, check=False, **options)


class ServeProcess:
    """Ready once it is made. As a context manager it kills the broker if that still runs."""

    def __init__(self, *arguments, port=0, **options):
        self._errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            klamm_command("serve", *(() if port is None else ("--port", port)), *arguments),
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            **{"env": clean_environment()} | options,
        )
        line = self.process.stdout.readline()
        if not line.startswith(READY):
            self.kill()
            raise AssertionError(f"The broker did not start: {line}{self.log()}")
        self.bootstrap_servers = line.removeprefix(READY).strip()
        self.port = int(self.bootstrap_servers.split(",")[0].rpartition(":")[2])

    def log(self):
        self._errors.seek(0)
        return self._errors.read()

    def stop(self, signal_number=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(signal_number)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self.process.stdout.close()
        self._errors.close()
