"""Gathers settings from properties files, the environment and the command line."""

from collections.abc import Mapping
from functools import reduce

from .containers.table import IMAGE_VARIABLE, Given
from .environment import read_environment
from .implied import ID_KEYS, listeners_behind
from .java_options import java_settings
from .properties import read_properties
from .providers import fill_placeholders
from .settings import Settings, overlay
from .values import ConfigError


def load_settings(
    file: str | None, environ: Mapping[str, str], overrides: Mapping[str, str]
) -> Settings:
    """Variables beat the file, and `overrides` beat both. Raises ConfigError."""
    from .containers import images

    in_image = IMAGE_VARIABLE in environ
    variables = images.rewritten(environ)
    from_file = read_properties(file) if file else {}
    from_variables = read_environment(images.settings_among(variables))
    mounted: Given = {}
    ruling = overrides
    if in_image and not file:  # Kafka's start script reads only the file that it is given.
        mounted = images.mounted_settings("zookeeper.connect" in from_variables)
        ruling = overlay(images.ruling_settings(), overrides)

    layered = reduce(overlay, (mounted, from_file, from_variables, ruling))
    given = fill_placeholders({**java_settings(variables, layered), **layered}, environ)
    if not given.get("listeners"):
        given |= _container_listeners(given, from_variables, in_image)
    ruled = {name: given[name] for name in ruling if name in given}
    given = {**images.completed(variables, given), **ruled}
    if in_image:
        is_named = any(each.get("log.dirs") for each in (from_file, from_variables, overrides))
        given |= _container_defaults(given, keeps_directory=is_named)
    return Settings.parse_filled(given)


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
    if not given.get("zookeeper.connect") and "host.name" not in variables:
        defaults["advertised.host.name"] = "localhost"  # as seen through `docker run -p`
    return {name: text for name, text in defaults.items() if not given.get(name)}


def _container_defaults(given: Mapping[str, str], keeps_directory: bool) -> dict[str, str]:
    defaults = {}
    # The properties file that Kafka ships says so, and several images build on that file.
    if not given.get("zookeeper.connect") and not given.get("controller.listener.names"):
        defaults["controller.listener.names"] = "CONTROLLER"
    if given.get("zookeeper.connect") and not any(map(given.get, ID_KEYS)):
        defaults["broker.id"] = "-1"  # The copies of a scaled service have the same variables.
    if not keeps_directory:
        from .containers.volumes import data_directory

        preferred = given.get("log.dirs") or given.get("log.dir") or ""
        defaults["log.dirs"] = data_directory(preferred.split(",")[0].strip())
    return defaults
