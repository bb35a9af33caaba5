"""klamm serve."""

import logging
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click
import trio

from ..config import ConfigError, Settings, data_dir_setting, load_settings
from ..config.containers.table import IMAGE_VARIABLE
from ..host import real_host
from ..host.events import log_event
from ..host.failures import side_job
from ..launch import Brokers, Seeder, with_ports
from ..monitoring.changes import ChangeLog
from ..node import Node
from .heap import collect_everything, keep_collections_short, share_one_heap, trim_heap
from .service import log_to_stderr, tell_systemd_ready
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
from .variables import CommandWithVariables

if TYPE_CHECKING:
    from ..console.port import ConsolePort
    from ..schemas.port import RegistryPort

_log = logging.getLogger(__name__)

# After each system call, the loop may wait this long for a thread that is running Python.
_LONGEST_LOCK_WAIT_SECONDS = 0.0005


@click.command(cls=CommandWithVariables)
@click.argument("file", required=False, metavar="[FILE.properties]")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The first listener's port; 0 picks a free one."
)
@click.option("--data-dir", metavar="DIR", help="Where to keep data.  [default: ./klamm-data]")
@click.option("--ephemeral", is_flag=True, help="Never sync, and delete all data on exit.")
@click.option(
    "--secure",
    is_flag=True,
    help="Use TLS and logins with a throwaway certificate and password, and print client settings.",
)
@click.option(
    "--http-port",
    type=click.IntRange(0, 65535),
    help="Serve the web console, /healthz and /metrics here; 0 picks a free port.",
)
@click.option(
    "--registry-port",
    type=click.IntRange(0, 65535),
    help="Serve the schema registry here, as a rule on 8081; 0 picks a free port.",
)
@click.option(
    "--http-host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Where the console and the schema registry listen.",
)
@click.option(
    "--http-name",
    "http_names",
    multiple=True,
    metavar="NAME",
    help="Another host name that they answer to. May be repeated.",
)
@click.option(
    "--http-control",
    is_flag=True,
    help="Allow reset and faults over HTTP, as --ephemeral does. A reset deletes all topics.",
)
@brokers_option
@topic_option
@seed_option
@override_option
@like_option
@click.option(
    "--ignore-zookeeper", is_flag=True, help="Run alone, whatever zookeeper.connect says."
)
@click.option(
    "--verbose", "-v", is_flag=True, help="Also log changes of topics, groups and leaders."
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
def serve(
    file: str | None,
    port: int | None,
    data_dir: str | None,
    ephemeral: bool,
    secure: bool,
    http_port: int | None,
    registry_port: int | None,
    http_host: str,
    http_names: tuple[str, ...],
    http_control: bool,
    count: int,
    topics: tuple[str, ...],
    seed_file: str | None,
    overrides: tuple[str, ...],
    like_kafka: str | None,
    ignore_zookeeper: bool,
    verbose: bool,
    log_format: str,
) -> None:
    """Run a broker, on 127.0.0.1:9092 unless told otherwise, until it is interrupted.

    Each option has a variable, such as KLAMM_HTTP_PORT for --http-port.
    """
    log_to_stderr(verbose, as_json=log_format == "json")
    unwind_on_signals()
    with one_line_failures(), ExitStack() as cleanup:
        seed, changes = read_seed(seed_file, given_settings(overrides, like_kafka))
        if ephemeral:
            if data_dir is not None:
                raise ConfigError("--ephemeral deletes its data, so it cannot go with --data-dir.")
            from ...storage.disk.temporary import temporary_directory

            data_dir = cleanup.enter_context(temporary_directory())
        if data_dir is not None:
            changes |= data_dir_setting(data_dir)
        if ignore_zookeeper:
            changes["zookeeper.connect"] = ""
        settings = with_topics(_load(file, changes), topics)
        if settings.broker_id == -1:
            from ...storage.disk.real import RealDisk
            from ..cluster.zookeeper.ids import with_generated_id

            settings = trio.run(with_generated_id, settings, RealDisk())
        if port is not None:
            settings = with_ports(settings, {settings.client_listeners[0].name: port})
        advice = ""
        if secure:
            settings, advice = _secured(settings, cleanup)
        console = registry = None
        if registry_port is not None:
            from ..schemas.port import RegistryPort

            registry = RegistryPort(settings, http_host, registry_port, http_names)
            cleanup.callback(registry.close)
            advice = f"\nThe schema registry is on {registry.url}{advice}"
        if http_port is not None:
            from ..console.port import ConsolePort

            # A throwaway member of a cluster must not be able to wipe the others.
            control = http_control or (ephemeral and not settings.zookeeper_connect)
            console = ConsolePort(settings, http_host, http_port, http_names, control)
            cleanup.callback(console.close)
            advice = f"\nThe console is on {console.url}{advice}"
        elif http_control:
            raise ConfigError("--http-control needs --http-port.")
        elif registry is None and (http_names or http_host != "127.0.0.1"):
            raise ConfigError("--http-host and --http-name need --http-port or --registry-port.")
        if IMAGE_VARIABLE in os.environ:
            from .container.start import kafkas_ready_line
            from .container.state import note_settings

            note_settings(settings)
            advice = kafkas_ready_line(settings) + advice
        _allow_many_connections()
        share_one_heap()
        trio.run(
            _serve_until_signal, settings, count, not ephemeral, advice, console, registry, seed
        )


def _load(file: str | None, changes: dict[str, str]) -> Settings:
    if IMAGE_VARIABLE not in os.environ:
        return load_settings(file, os.environ, changes)
    from .container.start import container_settings

    return container_settings(file, changes)


def _secured(settings: Settings, cleanup: ExitStack) -> tuple[Settings, str]:
    """The settings with throwaway protection, and what to tell the user about connecting."""
    import tempfile

    import javaproperties

    from ..security.throwaway import Throwaway

    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="klamm-"))
    throwaway, advice = Throwaway(settings, folder), ""
    for client, title in (
        ("java", "Java and Kafka's tools"),
        ("librdkafka", "librdkafka and kcat"),
    ):
        given, path = throwaway.client_settings(client), Path(folder, f"{client}.properties")
        lines = "".join(f"{name}={text}\n" for name, text in given.items())
        path.write_text(javaproperties.dumps(given) if client == "java" else lines)
        advice += f"\n\n# For {title}; also in {path}\n{lines.rstrip()}"
    return throwaway.settings, advice


def _allow_many_connections() -> None:
    """As the JVM does, lift the soft limit on descriptors, which is often only 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


async def _serve_until_signal(
    settings: Settings,
    count: int,
    durable: bool,
    advice: str,
    console: "ConsolePort | None",
    registry: "RegistryPort | None",
    seed: Seeder | None,
) -> None:
    """The first signal stops the brokers cleanly. One during the start, or a second, cuts short."""
    new_host = real_host if console is None else console.new_host
    changes = ChangeLog()

    def on_start(node: Node) -> None:
        changes.watch(node)
        if console:
            console.traffic.watch(node)
        if ready.is_set():
            collect_everything()  # A restart leaves the whole of the old broker as dead cycles.

    brokers = Brokers(
        settings, count, durable=durable, new_host=new_host, on_start=on_start, seed=seed
    )
    ready = trio.Event()

    async def run(scope: trio.CancelScope) -> None:
        async with trio.open_nursery() as running:
            await running.start(brokers.run)
            nursery.start_soon(side_job, "Collecting garbage", keep_collections_short)
            sys.setswitchinterval(_LONGEST_LOCK_WAIT_SECONDS)
            click.echo(f"Klamm is ready on {brokers.bootstrap_servers}{advice}")
            tell_systemd_ready()
            ready.set()
            nursery.start_soon(side_job, "Trimming the heap", trim_heap)
            if console is not None:
                nursery.start_soon(side_job, "The console", console.serve, brokers)
            if registry is not None:
                nursery.start_soon(side_job, "The schema registry", registry.serve, brokers)
        log_event(_log, "stopped", "Stopped cleanly")
        scope.cancel()

    with listening_for_signals() as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run, nursery.cancel_scope)
            cause = signal.Signals(await anext(signals)).name
            log_event(_log, "stopping", "Stopping on %(signal)s", signal=cause)
            if ready.is_set():
                brokers.stop()
                while await anext(signals) not in (signal.SIGINT, signal.SIGTERM):
                    pass  # A hang-up may come twice, and is no sign of impatience.
                _log.warning("A second signal has cut the shutdown short.")
            nursery.cancel_scope.cancel()
