"""klamm backup."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from ..backup import BackupError, archive
from ..backup.sources import held_still
from ..config import Settings, data_dir_setting
from .starting import one_line_failures, unwind_on_signals
from .variables import serves_settings

data_dir_option = click.option(
    "--data-dir", metavar="DIR", help="[default: log.dirs, or else ./klamm-data]"
)
config_option = click.option("--config", metavar="FILE.properties", help="The broker's settings.")


def locate(data_dir: str | None, config: str | None) -> tuple[Path, Settings]:
    """The data directory that `klamm serve` would use, and the settings."""
    changes = {} if data_dir is None else data_dir_setting(data_dir)
    settings = serves_settings(config, changes)
    return Path(settings.data_dir).resolve(), settings


@contextmanager
def progress(label: str, total_bytes: int) -> Iterator[Callable[[int], object]]:
    label = f"{label} {total_bytes / 1e6:,.1f} MB"
    with click.progressbar(length=total_bytes, label=label, file=sys.stderr) as bar:
        yield bar.update


@click.command()
@click.argument("path", metavar="ARCHIVE", type=click.Path(path_type=Path))
@data_dir_option
@config_option
@click.option(
    "--zookeeper", metavar="HOST:PORT", help="A cluster's ZooKeeper.  [default: zookeeper.connect]"
)
@one_line_failures(BackupError, OSError)
def backup(path: Path, data_dir: str | None, config: str | None, zookeeper: str | None) -> None:
    """Copy a data directory into a new ARCHIVE. Its broker may be running, unless in ZooKeeper."""
    unwind_on_signals()
    root, settings = locate(data_dir, config)
    if zookeeper:
        settings = settings.replace({"zookeeper.connect": zookeeper})
    if root in path.resolve().parents:
        raise BackupError("The archive must lie outside the data directory.")
    if not path.parent.is_dir():
        raise BackupError(f"There is no directory {str(path.parent)!r} to write the archive to.")
    with (
        archive.new_file(path.absolute()) as file,
        held_still(str(root), settings) as contents,
        progress("Copying", sum(item.size for item in contents.items)) as advance,
    ):
        archive.write(file, root, contents, advance)
    click.echo(f"Backed up {root} to {path}.")
