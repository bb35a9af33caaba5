"""klamm run."""

import errno
import os
import random
import re
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress

import click
import trio

from ...storage.disk.temporary import temporary_directory
from ..config import ConfigError, Settings, data_dir_setting
from ..console.port import ConsolePort
from ..host.failures import side_job
from ..launch import Brokers, with_ports
from ..monitoring.errors import SentErrors
from ..sandbox.interception.interceptor import Interceptor
from ..sandbox.sandbox import Sandbox
from ..schemas.port import RegistryPort
from .service import log_to_stderr
from .starting import (
    brokers_option,
    given_settings,
    like_option,
    listening_for_signals,
    one_line_failures,
    override_option,
    read_seed,
    seed_option,
    topic_option,
    unwind_on_signals,
    with_topics,
)

# A shell's exit statuses.
_NOT_EXECUTABLE, _NOT_FOUND, _SIGNALLED = 126, 127, 128
# The command passed, never ran, or was told to stop.
_UNREPORTED = (
    0,
    _NOT_EXECUTABLE,
    _NOT_FOUND,
    _SIGNALLED + signal.SIGINT,
    _SIGNALLED + signal.SIGTERM,
)
_REGISTRY_URL = "SCHEMA_REGISTRY_URL"
_LASTING = ("log.dir", "log.dirs", "zookeeper.connect")


@click.command(context_settings={"allow_interspersed_args": False})
@brokers_option
@topic_option
@seed_option
@override_option
@like_option
@click.option("--chaos", is_flag=True, help="Do at random what a Kafka in production does.")
@click.option(
    "--chaos-seed",
    type=click.IntRange(0),
    metavar="SEED",
    help="Chaos, with an earlier run's seed.",
)
@click.argument("command", nargs=-1, required=True)
def run(
    count: int,
    topics: tuple[str, ...],
    seed_file: str | None,
    overrides: tuple[str, ...],
    like_kafka: str | None,
    chaos: bool,
    chaos_seed: int | None,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND beside a throwaway broker, and exit with its status.

    The broker's address is in KAFKA_BOOTSTRAP_SERVERS, its JSON API's in KLAMM_API_URL, and its
    schema registry's in SCHEMA_REGISTRY_URL unless that is set already. If COMMAND fails, the
    broker's report follows. It ignores KAFKA_* variables.
    """
    log_to_stderr(verbose=False)
    unwind_on_signals()
    if chaos and chaos_seed is None:
        chaos_seed = random.randrange(10**6)
    with one_line_failures(), temporary_directory() as data_dir:
        seed, given = read_seed(seed_file, given_settings(overrides, like_kafka))
        for name in given.keys() & _LASTING:
            raise ConfigError(f"A throwaway broker does not take {name}: use `klamm serve`.")
        settings = with_topics(Settings.parse(given | data_dir_setting(data_dir)), topics)
        if "listeners" not in given:
            settings = with_ports(settings, {settings.client_listeners[0].name: 0})
        console, registry = _console_port(settings), _registry_port(settings)
        watch = console.traffic.watch if console else None
        brokers = Brokers(settings, count, durable=False, on_start=watch, seed=seed)
        status = trio.run(_run_beside, brokers, console, registry, chaos_seed, command)
    sys.exit(status)


def _console_port(settings: Settings) -> ConsolePort | None:
    """None if the listeners allow none."""
    with suppress(ConfigError):
        return ConsolePort(settings, "127.0.0.1", 0, (), sandbox=True)
    return None


def _registry_port(settings: Settings) -> RegistryPort | None:
    """None if the command has another registry, or if the listeners allow none."""
    if not os.environ.get(_REGISTRY_URL):
        with suppress(ConfigError):
            return RegistryPort(settings)
    return None


async def _run_beside(
    brokers: Brokers,
    console: ConsolePort | None,
    registry: RegistryPort | None,
    chaos_seed: int | None,
    command: Sequence[str],
) -> int:
    # Signals are for the command, which may need the broker while it shuts down.
    with listening_for_signals() as signals:
        async with trio.open_nursery() as nursery:
            await nursery.start(brokers.run)
            variables = {"KAFKA_BOOTSTRAP_SERVERS": brokers.bootstrap_servers}
            async with trio.open_nursery() as beside:
                errors = console.traffic.sent_errors if console else SentErrors()
                sandbox = Sandbox(brokers, Interceptor(errors, record_errors=not console), beside)
                if chaos_seed is not None:
                    click.echo(f"Klamm runs with --chaos-seed {chaos_seed}", err=True)
                    sandbox.set_chaos(chaos_seed)
                if console is not None:
                    variables["KLAMM_API_URL"] = f"{console.url}/api"
                    serve = console.serve_when_asked
                    beside.start_soon(side_job, "The console", serve, brokers, sandbox)
                if registry is not None:
                    variables[_REGISTRY_URL] = registry.url
                    beside.start_soon(side_job, "The schema registry", registry.serve, brokers)
                status = await _run_command(command, os.environ | variables, signals)
                if status not in _UNREPORTED:
                    await sandbox.moves.over()
                    click.echo(f"\nKlamm's report\n{await sandbox.report()}", err=True)
                beside.cancel_scope.cancel()
            brokers.stop()
    return status


async def _run_command(
    command: Sequence[str], environ: Mapping[str, str], signals: AsyncIterator[int]
) -> int:
    try:
        process = await _start(command, environ)
    except OSError as error:
        click.echo(f"Error: Cannot run {command[0]!r}: {error.strerror}.", err=True)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_pass_on, signals, process)
            status = await process.wait()
            nursery.cancel_scope.cancel()
    finally:
        process.kill()  # It is still running only if the broker has failed.
    return status if status >= 0 else _SIGNALLED - status


async def _start(command: Sequence[str], environ: Mapping[str, str]) -> trio.Process:
    if sys.platform == "win32":
        # Windows itself looks only for `.exe`, and so misses `npm.cmd`.
        command = [shutil.which(command[0]) or command[0], *command[1:]]
        if command[0].lower().endswith((".bat", ".cmd")) and os.path.isfile(command[0]):
            # Through a variable, because cmd.exe does not expand the `%` signs in its value.
            environ = {**environ, "KLAMM_RUN_COMMAND": " ".join(map(_quoted_for_cmd, command))}
            shell = f'"{environ["COMSPEC"]}" /d /v:off /s /c "%KLAMM_RUN_COMMAND%"'
            return await trio.lowlevel.open_process(shell, env=environ)
    return await trio.lowlevel.open_process(command, env=environ)


def _quoted_for_cmd(argument: str) -> str:
    """So that it is one word, and only text, to cmd.exe and to the program that a script starts."""
    if "\n" in argument or "\r" in argument:
        raise OSError(errno.EINVAL, "A batch file cannot take an argument with a line break")
    if re.fullmatch(r"[\w./\\:@+-]+", argument):
        return argument
    # A backslash is special only before a quotation mark.
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", argument).replace('"', '""') + '"'


async def _pass_on(signals: AsyncIterator[int], process: trio.Process) -> None:
    if sys.platform == "win32":
        return  # Its only signals are a console's keys, which reach every process on it.
    async for number in signals:
        # A terminal sends Ctrl-C to the command too, and a second would cut its clean-up short.
        if number != signal.SIGINT or not os.isatty(0):
            process.send_signal(number)
