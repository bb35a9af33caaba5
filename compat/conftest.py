"""Fixtures that run a test on Klamm and again on Apache Kafka.

Brokers start when a test first needs them and are shared, so use `topic`, `group` and `unique`
for names. A test may stop a shared broker: it runs again before the next test.
"""

import contextlib

import pytest
from harness.admin import create_topic
from harness.brokers import KAFKA, KLAMM, Cluster
from harness.names import unique
from harness.requests import Topic
from harness.wire import Wire

_SHARED = ("broker", "cluster")


def pytest_addoption(parser):
    parser.addoption("--broker", choices=(KLAMM, KAFKA), help="leave out the other broker's tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "only(kind): run on this kind of broker alone")


def _kind_of(item) -> str | None:
    return item.callspec.params.get("kind") if hasattr(item, "callspec") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def is_wanted(item) -> bool:
        kind = _kind_of(item)
        wanted = {config.getoption("--broker"), *(m.args[0] for m in item.iter_markers("only"))}
        return kind is None or wanted <= {None, kind}

    items[:] = filter(is_wanted, items)
    for item in items:
        # With `-n 2 --dist loadgroup`, each shared broker then starts in only one worker.
        if kind := _kind_of(item):
            item.add_marker(pytest.mark.xdist_group(kind))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Shows the end of each broker's output under a failure."""
    report = yield
    if report.failed:
        for value in getattr(item, "funcargs", {}).values():
            if isinstance(value, Cluster):
                for node in value.nodes:
                    if node.log_path.exists():
                        report.sections.append((f"{value.kind} {node.id}", node.log()[-3000:]))
    return report


@pytest.fixture(scope="session", params=[KLAMM, KAFKA])
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def broker(kind):
    """A shared cluster of one node."""
    with Cluster(kind) as started:
        yield started


@pytest.fixture(scope="session")
def cluster(kind):
    """A shared cluster of three nodes."""
    with Cluster(kind, nodes=3) as started:
        yield started


@pytest.fixture(autouse=True)
def _revive_shared_brokers(request):
    shared = [request.getfixturevalue(name) for name in _SHARED if name in request.fixturenames]
    yield
    for each in shared:
        if not all(node.running and not node.paused for node in each.nodes):
            each.start()


@pytest.fixture
def start_cluster(kind):
    """Starts a cluster for this test alone; takes `Cluster`'s arguments after the kind."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            Cluster(kind, *arguments, **options)
        )


@pytest.fixture
def topic(broker):
    """A new topic of one partition on `broker`."""
    return create_topic(broker)


@pytest.fixture
def group():
    return unique("group")


@pytest.fixture
def wire(broker):
    with Wire(broker.node()) as connection:
        yield connection


@pytest.fixture
def log(wire):
    """A new topic of one partition, to send requests to. It keeps records of any age."""
    return Topic.create(wire, configs={"retention.ms": -1})
