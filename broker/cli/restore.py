"""klamm restore."""

import time
from pathlib import Path

import click

from ..backup import BackupError, restoring
from .backup import config_option, data_dir_option, locate, progress
from .starting import one_line_failures, unwind_on_signals


@click.command()
@click.argument(
    "path", metavar="ARCHIVE", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@data_dir_option
@config_option
@one_line_failures(BackupError, OSError)
def restore(path: Path, data_dir: str | None, config: str | None) -> None:
    """Verify an ARCHIVE of `klamm backup`, and unpack it into a new or empty data directory."""
    unwind_on_signals()
    root, _ = locate(data_dir, config)
    with progress("Restoring", path.stat().st_size) as advance:
        header = restoring.restore(path, root, advance)
    made_at = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(header.made_at))
    click.echo(f"Restored {root} as it was at {made_at}.")
