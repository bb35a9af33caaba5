"""Gathers settings from a properties file, the environment and the command line."""

from collections.abc import Mapping
from pathlib import Path

from .environment import read_environment
from .implied import listeners_behind
from .settings import Settings, overlay
from .values import ConfigError

IMAGE_VARIABLE = "KLAMM_IN_CONTAINER"


def load_settings(
    file: str | None, environ: Mapping[str, str], overrides: Mapping[str, str]
) -> Settings:
    """Variables beat the file, and `overrides` beat both. Raises ConfigError."""
    variables = read_environment(environ)
    given = overlay(overlay(read_properties(file) if file else {}, variables), overrides)
    if not given.get("listeners"):
        given |= _container_listeners(given, variables, in_image=IMAGE_VARIABLE in environ)
    return Settings.parse(given)


def data_dir_setting(path: str) -> dict[str, str]:
    """`log.dirs` is a list, which would read another directory out of some paths."""
    if not path or "," in path or path != path.strip():
        raise ConfigError(
            f"The data directory {path!r} is empty, has a comma in it or has a space at one end."
        )
    return {"log.dirs": path}


def _container_listeners(
    given: Mapping[str, str], variables: Mapping[str, str], in_image: bool
) -> dict[str, str]:
    """In a container loopback reaches nobody. Only a container's definition advertises by
    variable, so that too is taken as a sign of one."""
    if "advertised.listeners" in variables:
        return {"listeners": listeners_behind(given["advertised.listeners"])}
    if not in_image and "advertised.host.name" not in variables:
        return {}
    defaults = {"host.name": "0.0.0.0"}
    if not given.get("zookeeper.connect"):
        defaults["advertised.host.name"] = "localhost"  # as seen through `docker run -p`
    return {name: text for name, text in defaults.items() if not given.get(name)}


def read_properties(file: str) -> dict[str, str]:
    """A file in Java's properties format. Comments may be in any encoding."""
    import javaproperties

    try:
        text = Path(file).read_text(encoding="utf-8-sig", errors="replace")
        # A stray space after a backslash would otherwise end a continued line.
        pairs = javaproperties.loads("\n".join(line.strip() for line in text.split("\n")))
    except OSError as error:
        raise ConfigError(f"Cannot read {file!r}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"Cannot read {file!r}: {error}; write a backslash as \\\\") from None
    settings = {name.strip(): value for name, value in pairs.items()}
    for name, value in settings.items():
        if not name.isprintable() or "\N{REPLACEMENT CHARACTER}" in name + value:
            raise ConfigError(f"Cannot read {name[:60]!r} in {file!r}: save it as plain UTF-8 text")
    return settings
