"""Notes that the processes of one container leave for each other."""

import os
from contextlib import suppress
from functools import partial

from msgspec import json

from ...config import Settings
from ...config.containers.table import located

STATE = "/run/klamm"
_SETTINGS = "settings.json"


def leave_note(name: str, content: bytes = b"") -> None:
    """Only its writer may read it. On a read-only file system there are no notes."""
    path = located(f"{STATE}/{name}")
    with suppress(OSError), open(path, "wb", opener=partial(os.open, mode=0o600)) as file:
        file.write(content)


def read_note(name: str) -> bytes | None:
    try:
        return located(f"{STATE}/{name}").read_bytes()
    except OSError:
        return None


def note_settings(settings: Settings) -> None:
    leave_note(_SETTINGS, json.encode(settings.given))


def noted_settings() -> Settings | None:
    """Those of this container's broker. A health check lacks its options and exported variables."""
    note = read_note(_SETTINGS)
    return Settings(json.decode(note)) if note else None
