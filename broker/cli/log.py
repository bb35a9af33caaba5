"""klamm log: tools for the files of a broker that is not running."""

import logging
import os
from collections.abc import Callable
from random import Random

import click

from ...protocol.errors import KafkaError, MalformedMessage
from ...storage.disk.real import RealDisk
from ...storage.tools.check import SegmentFinding, check_directory
from ...storage.tools.dump import dump_segment
from ...storage.tools.journaled import JournaledSegments
from ...storage.tools.listing import segment_paths
from ...storage.tools.repair import repair as repair_findings
from ...storage.tools.transactions import Outcome, UnknownOutcomes
from ..config import ConfigError, data_dir_setting
from .starting import one_line_failures
from .variables import serves_settings

_DIRECTORY = click.Path(exists=True, file_okay=False, resolve_path=True)
_data_dir_argument = click.argument("data_dir", type=_DIRECTORY, default="klamm-data")


@click.group()
def log() -> None:
    """Check, repair, print, adopt or import log files."""
    logging.basicConfig(format="Warning: %(message)s")


def _find_damage(data_dir: str) -> list[SegmentFinding]:
    partitions = check_directory(RealDisk(), data_dir)
    findings = [finding for each in partitions.values() for finding in each]
    for finding in findings:
        for line in finding.lines():
            click.echo(f"{line}.")
    damage = [finding for finding in findings if finding.is_damage]
    damaged = {finding.folder.name for finding in damage}
    click.echo(f"Checked {len(partitions)} partition(s): {len(damaged) or 'none'} damaged.")
    return damage


@log.command()
@_data_dir_argument
@one_line_failures(OSError)
def check(data_dir: str) -> None:
    """Read every record in DATA_DIR (default ./klamm-data). Exit with 1 if any is damaged."""
    if _find_damage(data_dir):
        raise click.ClickException(
            "Restore a backup, or keep what is sound with `klamm log repair`."
        )


def _outcome_option(flag: str, text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(flag, multiple=True, metavar="TRANSACTION", help=f"{text} May be repeated.")


@log.command()
@_data_dir_argument
@_outcome_option("--commit", "Commit a transaction whose outcome is unknown, such as orders-0@17.")
@_outcome_option("--abort", "Abort one.")
@_outcome_option("--leave-open", "Say that one did not end among the lost offsets.")
@one_line_failures(OSError)
def repair(
    data_dir: str, commit: tuple[str, ...], abort: tuple[str, ...], leave_open: tuple[str, ...]
) -> None:
    """Remove the damaged batches in DATA_DIR (default ./klamm-data), and keep a copy of them."""
    outcomes: dict[str, Outcome] = {}
    for names, said in (
        (commit, Outcome.COMMIT),
        (abort, Outcome.ABORT),
        (leave_open, Outcome.GO_ON),
    ):
        for name in names:
            if outcomes.setdefault(name, said) is not said:
                raise click.UsageError(f"{name!r} is given two outcomes.")
    if not (damage := _find_damage(data_dir)):
        return
    try:
        for path in repair_findings(RealDisk(), data_dir, damage, Random(), outcomes, click.echo):
            click.echo(f"Kept the removed bytes in {path}.")
    except UnknownOutcomes as error:
        click.echo("\n".join(error.transactions.values()))
        raise click.ClickException(
            f"{error} Nothing has been changed. Name each with --commit, --abort or --leave-open, "
            f"as in `--abort {next(iter(error.transactions))}`."
        ) from None
    click.echo(f"Repaired {len(damage)} segment(s).")


@log.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, resolve_path=True))
@click.option("--records", is_flag=True, help="Follow each batch with its records.")
@click.option("--from-offset", default=0, metavar="N", help="Skip the batches that end below N.")
@one_line_failures(KafkaError, PermissionError)
def dump(paths: tuple[str, ...], records: bool, from_offset: int) -> None:
    """Print the batches of .log files, or of partition directories, as lines of JSON."""
    disk = RealDisk()
    for path in paths:
        segments = segment_paths(disk, path) if os.path.isdir(path) else [path]
        if not segments:
            raise click.ClickException(
                f"{path!r} holds no .log file: name a partition's directory."
            )
        data_dir = os.path.dirname(os.path.dirname(os.path.abspath(segments[0])))
        journaled = JournaledSegments(disk, data_dir)
        for segment in segments:
            for line in dump_segment(journaled, segment, records=records, from_offset=from_offset):
                print(line)


@log.command()
@click.argument("directories", metavar="DIRECTORY...", nargs=-1, required=True, type=_DIRECTORY)
@click.option("--topic", metavar="NAME", help="[default: the one in the directories' names]")
@click.option("--data-dir", type=_DIRECTORY, help="[default: the one that holds the directories]")
@click.option("--config", metavar="FILE.properties", help="The broker's settings, in a cluster.")
@one_line_failures(KafkaError, OSError)
def adopt(
    directories: tuple[str, ...], topic: str | None, data_dir: str | None, config: str | None
) -> None:
    """Make partition directories that were set aside, or that no topic owns, part of a topic."""
    import trio

    from ..host import real_host
    from .adopting import Adoption

    changes = data_dir_setting(data_dir or os.path.dirname(directories[0]))
    settings = serves_settings(config, changes)
    trio.run(Adoption(real_host(), directories, topic).run, settings, click.echo)


@log.command("import")
@click.argument("sources", metavar="KAFKA_DIR...", nargs=-1, required=True, type=_DIRECTORY)
@click.option("--data-dir", metavar="DIR", help="[default: log.dirs, or else ./klamm-data]")
@click.option("--config", metavar="FILE.properties", help="The settings that Klamm will run with.")
@click.option(
    "--topic", "topics", multiple=True, metavar="NAME", help="Only this. May be repeated."
)
@one_line_failures(KafkaError, MalformedMessage, OSError)
def import_(
    sources: tuple[str, ...], data_dir: str | None, config: str | None, topics: tuple[str, ...]
) -> None:
    """Copy topics and committed offsets out of a stopped Apache Kafka's data directories."""
    import trio

    from ..host import real_host
    from .importing.topics import Import

    changes = {"zookeeper.connect": ""}
    if data_dir is not None:
        changes |= data_dir_setting(data_dir)
    settings = serves_settings(config, changes)
    target = os.path.realpath(settings.data_dir) + os.sep
    if any(target.startswith(source + os.sep) for source in sources):
        raise ConfigError(
            f"The target {settings.data_dir!r} must lie outside Kafka's directories, which stay "
            "untouched. Name another with --data-dir."
        )
    trio.run(Import(real_host(), sources, topics).run, settings, click.echo)
