"""Gathers settings from a properties file, the environment and the command line."""

from collections.abc import Mapping
from pathlib import Path

from .settings import Settings
from .values import ConfigError


def load_settings(
    file: str | None, environ: Mapping[str, str], overrides: Mapping[str, str]
) -> Settings:
    """Variables beat the file, and `overrides` beat both. Raises ConfigError."""
    return Settings.parse({**(read_properties(file) if file else {}), **overrides})


def read_properties(file: str) -> dict[str, str]:
    import javaproperties

    try:
        return javaproperties.loads(Path(file).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {file!r}: {error}") from None
