"""klamm seed."""

from pathlib import Path

import click

from ..client.client import ClusterClient, CommandError
from ..seed.applying import Application
from ..seed.mistakes import SeedError
from ..seed.plan import Note, Step
from ..seed.reading import Seed
from .completion import complete_topic
from .connecting import on_cluster, pairs
from .output import printable, say
from .registry.options import DEFAULT_URL, RegistryOptions, registry_options

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group()
def seed() -> None:
    """Apply a seed file to any Kafka, or export one from it."""


@seed.command()
@click.argument("file", type=_FILE)
@click.option("--dry-run", is_flag=True, help="Check it and print the changes, but make none.")
@registry_options(f"For a seed with schemas.  [default: {DEFAULT_URL}]")
@on_cluster
async def apply(
    client: ClusterClient, file: Path, dry_run: bool, registry: RegistryOptions
) -> None:
    """Add what FILE describes and the cluster lacks. It deletes nothing."""
    given = Seed(file)
    application = Application(given, client, registry.client, given.document.settings)
    steps, notes = await application.check()
    _print_notes(notes)
    if not steps:
        say("There is nothing to change.")
    elif dry_run:
        for step in steps:
            _print_step(step)
        say("That was a dry run, and nothing has changed.")
    else:
        try:
            await application.apply(_print_step)
        except (SeedError, OSError) as error:
            raise CommandError(
                f"{error} The changes above stay. Apply it again to go on."
            ) from error


@seed.command()
@click.argument("file", type=_FILE)
@click.option(
    "-t",
    "--topic",
    "topics",
    multiple=True,
    metavar="PATTERN",
    shell_complete=complete_topic,
    help="Only these topics, such as 'shop.*'. May be repeated.",
)
@click.option(
    "-r",
    "--records",
    multiple=True,
    callback=pairs,
    metavar="PATTERN=N",
    help="Take the last N records of each of these topics. May be repeated.",
)
@click.option("--force", is_flag=True, help="Write over an earlier export.")
@registry_options("Export its schemas too.")
@on_cluster
async def export(
    client: ClusterClient,
    file: Path,
    topics: tuple[str, ...],
    records: list[tuple[str, str]],
    force: bool,
    registry: RegistryOptions,
) -> None:
    """Describe the cluster in FILE. Records and schemas go in a folder beside it."""
    from ..seed.exporting import Export

    for pattern, count in records:
        if not (count.isdecimal() and len(count) < 10):
            raise CommandError(f"--records takes a number of records, as in {pattern}=100.")
    result = Export(client, file)
    for path in (file, result.folder):
        if path.exists() and not force:
            raise CommandError(f"{path} exists. To write over it, give --force.")
    counts = {pattern: int(count) for pattern, count in records}
    await result.gather(topics, counts, registry.client() if registry.url else None)
    result.write()
    _print_notes(result.notes)
    found = result.document
    say(
        f"Wrote {file}, with {len(found.topics)} topic(s), {len(found.schemas)} subject(s)"
        f" and {len(found.groups)} group(s)."
    )


def _print_step(step: Step) -> None:
    say(f"{step.place}: {step.what}")


def _print_notes(notes: list[Note]) -> None:
    for note in notes:
        click.echo(printable(f"Note: {note.place}: {note.text}."), err=True)
