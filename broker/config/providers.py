"""Kafka's config providers (KIP-421), which fill in placeholders such as `${env:PASSWORD}`.

Kafka leaves a placeholder that it cannot fill, which may then serve as a password. Here it stops
the start.
"""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ...protocol.errors import ErrorCode, KafkaError
from .keys.security import under
from .properties import read_properties, read_secret
from .values import ConfigError, split_list

_LIST = "config.providers"
_PACKAGE = "org.apache.kafka.common.config.provider"
_PLACEHOLDER = re.compile(r"\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}")
# Without config.providers, only these are taken for placeholders and not for text.
_USUAL_NAMES = ("env", "file", "dir", "directory")

Parameters = Mapping[str, str]
LookUp = Callable[[str, str], str | None]
"""The value for a placeholder's path and key, if there is one and it may be read."""


def fill_placeholders(given: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    """The settings with each placeholder replaced, and without the providers' own."""
    names = filter(None, split_list(given.get(_LIST, "")))
    providers = {name: _provider(name, given, environ) for name in names}

    def fill(setting: str, found: re.Match[str]) -> str:
        name, path, key = found.groups("")
        if name not in providers:
            if not providers and name not in _USUAL_NAMES:
                return found[0]
            raise ConfigError(f"{setting} has a placeholder for {name!r}, which {_LIST} lacks")
        value = providers[name](path, key)
        if value is None:
            raise ConfigError(
                f"{setting} has {found[0]!r}, which is not set or which the provider may not read"
            )
        return value

    return {
        setting: _PLACEHOLDER.sub(partial(fill, setting), text)
        for setting, text in given.items()
        if not setting.startswith(_LIST)
    }


def refuse_placeholders(setting: str, text: str) -> None:
    """For the admin API, whose users must not get to read the broker's variables and files."""
    if _PLACEHOLDER.search(text):
        message = f"{setting[:200]!r} has a placeholder, which only a start can fill in"
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)


def _provider(name: str, given: Mapping[str, str], environ: Mapping[str, str]) -> LookUp:
    parameters = under(f"{_LIST}.{name}.param.", given)
    kinds: dict[str, LookUp] = {
        f"{_PACKAGE}.EnvVarConfigProvider": partial(_from_variable, environ, parameters),
        f"{_PACKAGE}.FileConfigProvider": partial(_from_file, parameters),
        f"{_PACKAGE}.DirectoryConfigProvider": partial(_from_directory, parameters),
    }
    kind = under(f"{_LIST}.{name}.", given).get("class", "").strip()
    if kind not in kinds:
        raise ConfigError(f"{_LIST}.{name}.class must be one of {', '.join(kinds)}")
    return kinds[kind]


def _from_variable(
    environ: Mapping[str, str], parameters: Parameters, path: str, key: str
) -> str | None:
    try:
        allowed = re.fullmatch(parameters.get("allowlist.pattern", ".*").strip(), key)
    except re.error as error:
        raise ConfigError(f"allowlist.pattern is not a regular expression: {error}") from None
    return environ.get(key) if allowed and not path else None


def _from_file(parameters: Parameters, path: str, key: str) -> str | None:
    return read_properties(path).get(key) if _is_allowed(parameters, path) else None


def _from_directory(parameters: Parameters, path: str, key: str) -> str | None:
    file = Path(path, key)
    if not (_is_allowed(parameters, path) and file.name == key and os.path.isfile(file)):
        return None
    return read_secret(file, repr(str(file)))


def _is_allowed(parameters: Parameters, path: str) -> bool:
    allowed = split_list(parameters.get("allowed.paths", ""))
    inside = Path(os.path.normpath(path)).is_relative_to
    return bool(path) and (not allowed or any(map(inside, filter(None, allowed))))
