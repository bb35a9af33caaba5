"""klamm schemas."""

import functools
import sys
from collections.abc import Awaitable, Callable
from io import BufferedReader
from pathlib import PurePath
from typing import Any

import click
import msgspec

from ..client.client import CommandError
from ..client.registry import LEVELS, TYPES_BY_SUFFIX, RegistryClient, SchemaProposal
from ..formats import TYPES
from ..formats.catalog import Reference
from .connecting import pairs, run_or_explain
from .output import json_option, print_json, printable, say, show, write
from .registry.options import DEFAULT_URL, RegistryOptions, registry_options

_LARGEST_FILE = 16 * 1024 * 1024

Command = Callable[..., Awaitable[None]]


class _Subject(msgspec.Struct):
    subject: str
    type: str
    latest_id: int
    versions: list[int]


def _on_registry(command: Command) -> Callable[..., None]:
    """Gives a command a `RegistryClient` as its first argument."""

    @registry_options(f"[default: {DEFAULT_URL}]")
    @functools.wraps(command)
    def run(registry: RegistryOptions, **arguments: object) -> None:
        run_or_explain(lambda: command(registry.client(), **arguments))

    return run


def _with_proposal(command: Command) -> Command:
    """Gives a command `subject`, `schema` and `normalize`."""

    @click.argument("subject")
    @click.argument("file", type=click.File("rb"))
    @click.option(
        "-t",
        "--type",
        type=click.Choice(TYPES, case_sensitive=False),
        help="[default: by the file's ending: .avsc, .proto or .json]",
    )
    @click.option(
        "-r",
        "--reference",
        "references",
        multiple=True,
        callback=pairs,
        metavar="NAME=SUBJECT[@VERSION]",
        help="A schema that this one names, by default in its latest version. May be repeated.",
    )
    @click.option("--normalize", is_flag=True, help="Ignore order that has no meaning.")
    @functools.wraps(command)
    async def run(
        client: RegistryClient,
        file: BufferedReader,
        type: str | None,
        references: list[tuple[str, str]],
        **arguments: Any,
    ) -> None:
        type = type or TYPES_BY_SUFFIX.get(PurePath(getattr(file, "name", "")).suffix.lower())
        if type is None:
            raise click.UsageError("The file's name does not tell its format, so give --type.")
        resolved = [await _reference(client, *each) for each in references]
        await command(client, schema=SchemaProposal(_text_of(file), type, resolved), **arguments)

    return run


def _text_of(file: BufferedReader) -> str:
    raw = file.read(_LARGEST_FILE + 1)
    if len(raw) > _LARGEST_FILE:
        raise CommandError(f"The schema is larger than {_LARGEST_FILE >> 20} MiB.")
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise CommandError(
            f"The schema is not UTF-8, at byte {error.start}. Save it as UTF-8."
        ) from None
    if not text.strip():  # A registry would take it to mean the subject's latest schema.
        raise CommandError("The schema is empty.")
    return text


async def _reference(client: RegistryClient, name: str, target: str) -> Reference:
    subject, at, version = target.rpartition("@")
    if at and version.isdecimal():
        return Reference(name, subject, int(version))
    if (latest := await client.version(target)) is None:
        raise CommandError(
            f"The reference {name} names the subject {target}, which does not exist."
        )
    return Reference(name, target, latest.version)


@click.group()
def schemas() -> None:
    """List, show, register, check and delete the schemas of any registry."""


@schemas.command("list")
@click.option("--deleted", is_flag=True, help="Also what is soft-deleted.")
@json_option
@_on_registry
async def list_subjects(client: RegistryClient, deleted: bool, as_json: bool) -> None:
    """List the subjects, with their versions."""
    rows = []
    for subject in sorted(await client.subjects(deleted=deleted)):
        versions = await client.versions(subject, deleted=deleted)
        if versions and (latest := await client.version(subject, max(versions), deleted=deleted)):
            rows.append(_Subject(subject, latest.schema_type, latest.id, versions))
    show(rows, as_json, "There are no subjects.")


@schemas.command("show")
@click.argument("subject", required=False)
@click.option("-v", "--version", type=click.IntRange(1), help="[default: the latest]")
@click.option("--id", type=click.IntRange(1), help="The schema with this id.")
@json_option
@_on_registry
async def show_schema(
    client: RegistryClient, subject: str | None, version: int | None, id: int | None, as_json: bool
) -> None:
    """Print a schema, in a form that can be saved and registered."""
    if (subject is None and id is None) or (id and version):
        raise click.UsageError("Give a SUBJECT, with or without --version, or give --id.")
    if id:
        found, missing = await client.by_id(id, subject or ""), f"schema with the id {id}"
    else:
        found = await client.version(subject or "", version)
        missing = f"version {version} of {subject}" if version else f"subject {subject}"
    if found is None:
        raise CommandError(f"The registry has no {missing}.")
    if as_json:
        print_json(msgspec.structs.replace(found, id=found.id or id))
        return
    text = found.schema if found.schema_type == "PROTOBUF" else msgspec.json.format(found.schema)
    lines = text.rstrip("\n").split("\n")
    write("\n".join(map(printable, lines) if sys.stdout.isatty() else lines).encode() + b"\n")


@schemas.command()
@json_option
@_on_registry
@_with_proposal
async def register(
    client: RegistryClient, subject: str, schema: SchemaProposal, normalize: bool, as_json: bool
) -> None:
    """Register the schema in FILE under SUBJECT. If it is there already, nothing changes."""
    found = await client.register(subject, schema, normalize)
    if as_json:
        print_json({"subject": subject, "version": found.version, "id": found.id})
    else:
        say(f"It is version {found.version} of {subject}, with the id {found.id}.")


@schemas.command()
@json_option
@_on_registry
@_with_proposal
async def check(
    client: RegistryClient, subject: str, schema: SchemaProposal, normalize: bool, as_json: bool
) -> None:
    """Exit with 1 unless the schema in FILE is compatible with SUBJECT. It registers nothing."""
    reasons = await client.check(subject, schema, normalize)
    if as_json:
        print_json({"compatible": not reasons, "messages": reasons})
    else:
        say(
            f"It is not compatible with {subject}:"
            if reasons
            else f"It is compatible with {subject}."
        )
        for reason in reasons:
            say(f"  {reason}")
    if reasons:
        raise click.exceptions.Exit(1)
    if await client.version(subject) is None:  # Perhaps it is misspelt.
        click.echo(printable(f"{subject} has no version yet to compare it with."), err=True)


@schemas.command()
@click.argument("subject")
@click.option("-v", "--version", type=click.IntRange(1), help="[default: all]")
@click.option(
    "--permanent", is_flag=True, help="For good: records written with it become unreadable."
)
@_on_registry
async def delete(
    client: RegistryClient, subject: str, version: int | None, permanent: bool
) -> None:
    """Delete a subject or one version. Unless that is permanent, its records can still be read."""
    deleted = await client.delete(subject, version, permanent)
    say(f"Deleted versions of {subject}: {', '.join(map(str, deleted))}")


@schemas.command()
@click.argument("subject", required=False)
@click.option("--set", "level", type=click.Choice(LEVELS, case_sensitive=False))
@_on_registry
async def compatibility(client: RegistryClient, subject: str | None, level: str | None) -> None:
    """Show or set the level of compatibility of a subject, or the registry's default."""
    if level:
        await client.set_compatibility(subject, level)
    say(await client.compatibility(subject))
