"""Commands that only the Dockerfile and the image's own scripts call."""

from pathlib import Path

import click

from ..starting import one_line_failures, unwind_on_signals
from .user import leave_root
from .zookeeper import stand_in


@click.group()
def main() -> None:
    """Parts of the container image."""


@main.command()
@click.argument("root", type=click.Path(path_type=Path))
def install(root: Path) -> None:
    """Write the image's scripts and folders under ROOT, and list those its user must own."""
    from .layout import write_layout

    for path in write_layout(root):
        click.echo(path)


@main.command()
@click.argument("file")
@one_line_failures(OSError)
def zookeeper(file: str) -> None:
    """Have the broker of this container run alone. FILE has ZooKeeper's settings."""
    leave_root()
    unwind_on_signals()
    stand_in(file)


main()
