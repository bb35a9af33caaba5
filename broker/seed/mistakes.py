"""Errors that name a place in a seed."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...protocol.errors import KafkaError
from ..client.client import CommandError
from ..config import ConfigError
from ..formats import SchemaError

LARGEST_FILE = 256 * 1024 * 1024


class SeedError(ConfigError):
    """Its text begins with the place."""


def key_of(table: str, name: str) -> str:
    """As TOML spells it."""
    is_bare = re.fullmatch(r"[A-Za-z0-9_-]+", name)
    return f"{table}.{name if is_bare else json.dumps(name, ensure_ascii=False)}"


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` before whatever is refused within. The places of nested blocks add up."""
    try:
        yield
    except KafkaError as error:
        raise SeedError(f"{place}: {error.message or error.code.name}") from error
    except (ConfigError, CommandError, SchemaError, ValueError) as error:
        raise SeedError(f"{place}: {error}") from error


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(LARGEST_FILE + 1)
        if len(raw) > LARGEST_FILE:
            raise SeedError(f"{path} is larger than {LARGEST_FILE >> 20} MiB.")
        return raw.decode("utf-8-sig")
    except OSError as error:
        raise SeedError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise SeedError(f"{path} is not UTF-8, at byte {error.start}. Save it as UTF-8.") from None
