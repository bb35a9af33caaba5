"""Testcontainers starts a ZooKeeper in the broker's own container, which one broker does not need.

So the image's `zookeeper-server-start` starts none. It tells the broker to run alone, and holds
the port open, since some callers wait for that.
"""

import os
import socket
import time
from contextlib import suppress

import click

from ...config import Settings
from ...config.listeners import LOOPBACK
from ...config.properties import read_properties
from .state import leave_note, read_note

_DEFAULT_PORT = "2181"
_PAUSE_SECONDS = 0.02


def stand_in(file: str) -> None:
    given = read_properties(file) if os.path.exists(file) else {}
    port = given.get("clientPort", _DEFAULT_PORT).strip()
    leave_note(f"no-zookeeper-{port}")
    with socket.create_server(("", int(port))) as listener:
        click.echo(
            "Klamm's image has no ZooKeeper, so a broker in this container runs alone. One in"
            " another container needs a real ZooKeeper, or KLAMM_IGNORE_ZOOKEEPER=true."
        )
        while True:
            listener.accept()[0].close()


def names_the_stand_in(settings: Settings) -> bool:
    """Waits until something has the port, since the two are started side by side."""
    host, _, port = (settings.zookeeper_connect or "").partition("/")[0].partition(":")
    port = port or _DEFAULT_PORT
    if host not in LOOPBACK or not port.isdecimal():
        return False
    deadline = time.monotonic() + settings.zookeeper_connection_timeout_ms / 1000
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((host, int(port)), timeout=1):
            break
        time.sleep(_PAUSE_SECONDS)
    return read_note(f"no-zookeeper-{port}") is not None
