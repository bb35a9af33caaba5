"""Jars from Maven. Coordinates are `group:artifact:version`, with an optional `:classifier`."""

import functools
import os
import shutil
from pathlib import Path

from .cache import cached
from .processes import run

_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:2.8:build-classpath"
_NO_DEPENDENCIES = (
    "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
)


def classpath(*coordinates: str) -> str:
    """A Java class path of these artifacts and all that they need at run time."""
    return _resolve(coordinates, transitive=True)


def jar(coordinates: str) -> Path:
    """One artifact's jar, without its dependencies."""
    return Path(_resolve((coordinates,), transitive=False))


@functools.cache
def _resolve(coordinates: tuple[str, ...], transitive: bool) -> str:
    dependencies = "".join(_dependency(each, transitive) for each in coordinates)

    def download(directory: Path) -> None:
        (directory / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>klamm</groupId>"
            "<artifactId>compat</artifactId><version>0</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        options = ["--batch-mode", "--quiet", "-Dmdep.outputFile=classpath"]
        quick_start = {"MAVEN_OPTS": f"-XX:TieredStopAtLevel=1 {os.environ.get('MAVEN_OPTS', '')}"}
        run("mvn", *options, _GOAL, cwd=directory, env=quick_start, timeout=600)

    directory = cached("maven", dependencies, download)
    paths = (directory / "classpath").read_text()
    if all(map(os.path.exists, paths.split(os.pathsep))):
        return paths
    # Maven's own repository was emptied since.
    shutil.rmtree(directory)
    return (cached("maven", dependencies, download) / "classpath").read_text()


def _dependency(coordinates: str, transitive: bool) -> str:
    tags = ("groupId", "artifactId", "version", "classifier")
    values = zip(tags, coordinates.split(":"), strict=False)
    fields = "".join(f"<{tag}>{value}</{tag}>" for tag, value in values)
    return f"<dependency>{fields}{'' if transitive else _NO_DEPENDENCIES}</dependency>"
