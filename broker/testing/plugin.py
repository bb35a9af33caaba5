"""The pytest plugin. Every run of pytest loads it, so it imports the broker only when asked."""

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from . import plugin_options

if TYPE_CHECKING:
    from .local_cluster import LocalCluster

_MARKER = "kafka_cluster"
#: The cluster that was started before collection.
_EARLY = pytest.StashKey["LocalCluster"]()
#: Those that are running, for the report of a failure.
_RUNNING = pytest.StashKey[list["LocalCluster"]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    plugin_options.add_options(parser)
    purpose = (
        "start one cluster before collection, put its address in this environment variable,"
        " and reset it between tests"
    )
    parser.getgroup("klamm").addoption("--kafka-env", metavar="VARIABLE", help=purpose)
    parser.addini("kafka_env", purpose)
    parser.addini("kafka_keep_groups", "with kafka_env, groups that outlive a reset", type="args")
    parser.addini("schema_registry_env", "with kafka_env, a variable for the schema registry's URL")
    purpose = "make clusters like this release of Apache Kafka: 2.8, 3.9 or 4.x"
    parser.getgroup("klamm").addoption("--like-kafka", metavar="VERSION", help=purpose)
    parser.addini("kafka_like", purpose)
    parser.addini("kafka_brokers", "brokers of a cluster that no marker describes", default="1")
    parser.addini("kafka_topics", "its topics, each NAME[:PARTITIONS[:REPLICAS]]", type="args")
    parser.addini("kafka_seed", "its seed file, from the folder of this configuration")
    parser.addini("kafka_settings", "its settings, a KEY=VALUE on each line", type="linelist")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """A conftest.py may import the service, and so may a plugin such as pytest-django."""
    config = early_config
    plugin_options.choose_chaos_seed(config, args)
    variable = config.known_args_namespace.kafka_env or config.getini("kafka_env")
    if not variable:
        return
    from ..config import ConfigError

    try:
        cluster = config.stash[_EARLY] = _new_cluster(config, {}).start()
    except (ConfigError, ValueError) as error:
        raise pytest.UsageError(f"Cannot start the cluster for {variable}: {error}") from error
    config.add_cleanup(cluster.stop)
    config.stash[_RUNNING] = [cluster]
    patch = pytest.MonkeyPatch()
    patch.setitem(os.environ, variable, cluster.bootstrap_servers)
    if variable := config.getini("schema_registry_env"):
        patch.setitem(os.environ, variable, cluster.schema_registry_url)
    config.add_cleanup(patch.undo)


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if (seed := config.stash.get(plugin_options.CHAOS_SEED, None)) is not None:
        terminalreporter.write_line(f"Klamm ran with --kafka-chaos={seed}")


def pytest_configure(config: pytest.Config) -> None:
    plugin_options.check_hold(config)
    config.addinivalue_line(
        "markers", f"{_MARKER}(brokers=1, topics=(), settings=None): arguments of the LocalCluster"
    )


def _new_cluster(config: pytest.Config, marked: dict[str, Any]) -> "LocalCluster":
    from .local_cluster import LocalCluster

    pairs = (line.partition("=") for line in config.getini("kafka_settings"))
    settings = {key.strip(): value for key, _, value in pairs} | (marked.get("settings") or {})
    defaults: dict[str, Any] = {
        "brokers": int(config.getini("kafka_brokers")),
        "topics": config.getini("kafka_topics"),
        "record_errors": True,
        "chaos": config.stash.get(plugin_options.CHAOS_SEED, None),
        "like_kafka": config.known_args_namespace.like_kafka or config.getini("kafka_like") or None,
    }
    arguments = defaults | marked
    arguments["settings"] = settings
    if seed := arguments.get("seed", config.getini("kafka_seed")):
        arguments["seed"] = (config.inipath.parent if config.inipath else config.rootpath) / seed
    return LocalCluster(**arguments)


def _provide(request: pytest.FixtureRequest) -> Iterator["LocalCluster"]:
    config = request.config
    marked: dict[str, Any] = {}
    # The closest marker has the last word: a test's over its class's and its module's.
    for marker in reversed(list(request.node.iter_markers(_MARKER))):
        if marker.args:
            pytest.fail(f"The marker {_MARKER} takes only keywords, as in brokers=3.", False)
        settings = marked.get("settings", {}) | dict(marker.kwargs.get("settings") or {})
        marked |= {**marker.kwargs, "settings": settings}
    if _EARLY in config.stash and request.scope == "function":
        if marked:
            pytest.fail(
                "With kafka_env all tests share one cluster, which a marker cannot change."
                " Set kafka_brokers, kafka_topics and kafka_settings in pytest's configuration.",
                pytrace=False,
            )
        yield config.stash[_EARLY]
        return
    running = config.stash.setdefault(_RUNNING, [])
    with _new_cluster(config, marked) as cluster:
        running.append(cluster)
        yield cluster
        running.remove(cluster)


@pytest.fixture
def kafka_cluster(request: pytest.FixtureRequest) -> Iterator["LocalCluster"]:
    """A fresh klamm.LocalCluster. `@pytest.mark.kafka_cluster(...)` gives its arguments."""
    yield from _provide(request)


@pytest.fixture(scope="class")
def kafka_cluster_class(request: pytest.FixtureRequest) -> Iterator["LocalCluster"]:
    """A klamm.LocalCluster that the tests of a class share."""
    yield from _provide(request)


@pytest.fixture(scope="module")
def kafka_cluster_module(request: pytest.FixtureRequest) -> Iterator["LocalCluster"]:
    """A klamm.LocalCluster that the tests of a module share."""
    yield from _provide(request)


@pytest.fixture(scope="session")
def kafka_cluster_session(request: pytest.FixtureRequest) -> Iterator["LocalCluster"]:
    """A klamm.LocalCluster that all tests share; under xdist, those of one worker."""
    if _EARLY in request.config.stash:
        yield request.config.stash[_EARLY]
    else:
        yield from _provide(request)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    try:
        return (yield)
    finally:
        if _EARLY in item.config.stash:
            item.config.stash[_EARLY].reset(item.config.getini("kafka_keep_groups"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown":
        for cluster in item.config.stash.get(_RUNNING, []):
            try:
                text = cluster.report()
            except RuntimeError as error:  # The test stopped it.
                text = str(error)
            report.sections.append((repr(cluster).strip("<>"), text))
    return report


@pytest.hookimpl(trylast=True)
def pytest_exception_interact(node: pytest.Item | pytest.Collector, report: object) -> None:
    """Before the test's fixtures end, and after pytest-timeout has stopped its timer."""
    config = node.config
    holds = config.getoption("kafka_hold")
    if holds and isinstance(report, pytest.TestReport) and report.when != "teardown":
        plugin_options.hold(config, report, config.stash.get(_RUNNING, []))
