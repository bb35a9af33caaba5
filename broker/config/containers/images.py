"""All the tables, and the steps of loading the settings that go through them."""

import re
from collections.abc import Iterable

from ..properties import read_properties
from .apache import APACHE
from .bitnami import BITNAMI
from .confluent import CONFLUENT
from .debezium import DEBEZIUM
from .strimzi import STRIMZI
from .table import IMAGE_VARIABLE, ContainerImage, Given, Variables, located
from .wurstmeister import WURSTMEISTER

#: Of two volumes that are both mounted, that of the earlier image gets the data.
IMAGES = (BITNAMI, DEBEZIUM, WURSTMEISTER, CONFLUENT, APACHE, STRIMZI)


def rewritten(environ: Variables) -> Variables:
    variables = environ
    for image in _recognised(environ):
        if image.rewrite:
            variables = image.rewrite(variables)
    return variables


def settings_among(variables: Variables) -> Variables:
    """Without those that only an image's script understands."""
    others = tuple(pattern for image in IMAGES for pattern in image.not_settings)
    return {name: text for name, text in variables.items() if not _matches(others, name)}


def completed(variables: Variables, given: Given) -> Given:
    for image in _recognised(variables):
        if image.complete:
            given = image.complete(variables, given)
    return given


def mounted_settings(has_zookeeper: bool) -> Given:
    """What the images' properties files hold. Klamm's own image has them empty or not at all."""
    settings: dict[str, str] = {}
    for image in IMAGES:
        for_kraft = {} if has_zookeeper else _read_all(image.kraft_files)
        settings |= for_kraft or _read_all(image.files)
    return settings


def ruling_settings() -> Given:
    return _read_all(path for image in IMAGES for path in image.ruling_files)


def _read_all(paths: Iterable[str]) -> dict[str, str]:
    present = (str(path) for path in map(located, paths) if path.exists())
    return {name: text for path in present for name, text in read_properties(path).items()}


def _recognised(variables: Variables) -> list[ContainerImage]:
    return [
        image
        for image in IMAGES
        if (image.rewrites_anywhere or IMAGE_VARIABLE in variables)
        and any(_matches(image.signs, name) for name in variables)
    ]


def _matches(patterns: tuple[str, ...], variable: str) -> bool:
    return any(re.fullmatch(pattern, variable) for pattern in patterns)
