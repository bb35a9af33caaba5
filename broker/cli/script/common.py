"""How Kafka's scripts read their options, and how they connect."""

import functools
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

import click
import trio

from ....protocol.errors import KafkaError
from ...client.client import ClusterClient, CommandError, Unreachable
from ..connecting import client_properties, new_client, pairs, run_or_explain, with_options
from ..output import printable, write

# As long as Kafka's scripts wait. Init containers count on them to wait for the broker's start.
_PATIENCE_SECONDS = 60
_PAUSE = 0.2


class Script(click.Command):
    """Like Kafka's scripts, it takes any unambiguous start of an option, such as --bootstrap."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self.spell_out(ctx, args))

    def spell_out(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {name: each for each in self.get_params(ctx) for name in each.opts}
        spelled: list[str] = []
        is_value = False
        for argument in args:
            name, equals, value = argument.partition("=")
            if is_value or not name.startswith("-"):
                is_value = False
            else:
                name = self._whole_name(ctx, options, name)
                argument = name + equals + value
                option = options[name]
                assert isinstance(option, click.Option)
                is_value = not (equals or option.is_flag)
            spelled.append(argument)
        return spelled

    def _whole_name(
        self, ctx: click.Context, options: dict[str, click.Parameter], given: str
    ) -> str:
        long = "--" + given.lstrip("-")
        if exact := [name for name in (given, long) if name in options]:
            return exact[0]
        begun = {each: name for name, each in options.items() if name.startswith(long)}
        if len(begun) != 1:
            raise click.UsageError(f"Klamm's stand-in for {self.name} has no option {given}.", ctx)
        return begun.popitem()[1]


def flags(*names: str) -> Callable[[Any], Any]:
    return with_options(*(click.option(f"--{name}", is_flag=True) for name in names))


def actions(*names: str) -> Callable[[Any], Any]:
    """Options of which exactly one must be given. The command gets its name as `action`."""

    def add_to(command: Callable[..., None]) -> Any:
        @functools.wraps(command)
        def run(**arguments: object) -> None:
            given = [name for name in names if arguments.pop(name.replace("-", "_"))]
            if len(given) != 1:
                raise click.UsageError(f"Give exactly one of --{', --'.join(names)}.")
            command(action=given[0], **arguments)

        return flags(*names)(run)

    return add_to


def connected(role: str = "") -> Callable[[Callable[..., Awaitable[None]]], Callable[..., None]]:
    """Give a script the options that connect, and as its first argument a client that has.

    A "producer" or a "consumer" has older names for them, and gets the client's `properties` too.
    """
    older_file, older_property = (
        ([f"--{role}.config"], [f"--{role}-property"]) if role else ([], [])
    )

    def add_to(command: Callable[..., Awaitable[None]]) -> Callable[..., None]:
        @click.option("--bootstrap-server", "--broker-list", "-b", "servers")
        @click.option("--zookeeper", help="Where to look the brokers up.")
        @click.option("--command-config", *older_file, "file")
        @click.option(
            "--command-property", *older_property, "-X", "given", multiple=True, callback=pairs
        )
        @functools.wraps(command)
        def run(
            servers: str | None,
            zookeeper: str | None,
            file: str | None,
            given: list[tuple[str, str]],
            **arguments: object,
        ) -> None:
            async def main() -> None:
                properties = client_properties(file, given)
                if role:
                    arguments["properties"] = properties
                found = servers or (zookeeper and await servers_in(zookeeper, _PATIENCE_SECONDS))
                with new_client(found, properties, _PATIENCE_SECONDS) as client:
                    await wait_for_brokers(client, 1)
                    await command(client, **arguments)

            run_or_explain(main)

        return run

    return add_to


async def keep_trying(attempt: Callable[[], Awaitable[Any]], seconds: float) -> Any:
    """Repeat `attempt` while what it needs is not up. After `seconds`, raise its last failure."""
    failure: Exception = CommandError(f"There was no answer within {seconds:g} s.")
    with trio.move_on_after(seconds):
        while True:
            try:
                return await attempt()
            except (Unreachable, OSError, KafkaError) as error:
                failure = error
            await trio.sleep(_PAUSE)
    raise failure


async def wait_for_brokers(client: ClusterClient, count: int) -> None:
    async def attempt() -> None:
        if (live := len(await client.broker_ids())) < count:
            raise Unreachable(f"Expected {count} brokers, but found only {live}.")

    await keep_trying(attempt, client.timeout)


async def servers_in(zookeeper: str, seconds: float) -> str:
    """The address of a broker that has registered in ZooKeeper."""
    from .zookeeper import plain_listener

    found: str = await keep_trying(
        lambda: trio.to_thread.run_sync(plain_listener, zookeeper, abandon_on_cancel=True), seconds
    )
    return found


async def topics_matching(client: ClusterClient, pattern: str | None, internal: bool) -> list[str]:
    """`pattern` is a regular expression, in which a comma means "or".

    What could be a topic's name means only that topic, though its dots would match any character.
    """
    topics = (await client.metadata(None)).topics
    names = sorted(each.name or "" for each in topics if internal or not each.is_internal)
    if pattern is None:
        return names
    if re.fullmatch(r"[\w.,-]+", pattern):
        return [name for name in names if name in pattern.split(",")]
    try:
        wanted = re.compile(pattern.replace(",", "|").replace(" ", "").strip("\"'"))
    except re.error as error:
        raise CommandError(f"{pattern!r} is not a regular expression: {error}.") from None
    return list(filter(wanted.fullmatch, names))


def is_true(properties: dict[str, str], key: str, default: bool = False) -> bool:
    return properties.get(key, str(default)).strip().lower() == "true"


def refuse_others(properties: Iterable[str], known: Iterable[str]) -> None:
    if others := sorted(set(properties) - set(known)):
        raise click.UsageError(f"Klamm's stand-in has no property {others[0]}.")


def say_fields(*fields: str) -> None:
    """A line with tabs between its fields."""
    write("\t".join(map(printable, fields)).encode() + b"\n")


def say_table(titles: str, rows: Sequence[Sequence[object]], gap: bool = True) -> None:
    """In columns as wide as Kafka's usual ones, and with `gap` after an empty line."""
    lines = [
        titles.split(),
        *([printable("-" if cell is None else str(cell)) for cell in row] for row in rows),
    ]
    widths = [max(15, *map(len, column)) for column in zip(*lines, strict=True)]
    text = "".join(" ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
    write(b"\n" * gap + text.encode())
