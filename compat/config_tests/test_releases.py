"""`--like-kafka` against each real release: its API versions, feature levels and defaults."""

import pytest
from harness import java
from harness.brokers import KAFKA, KLAMM, Cluster
from harness.requests import Topic
from harness.settings import default_of, described
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.broker.api.registry import served_versions
from klamm.broker.config import Settings
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest

pytestmark = pytest.mark.xdist_group("releases")

# Where and how the broker runs, and its finite limits, stay Klamm's in every release.
OWN_DEFAULTS = (
    "authorizer.class.name",
    "broker.id",
    "controller.listener.names",
    "group.consumer.assignors",
    "group.consumer.max.size",
    "group.max.size",
    "group.streams.max.size",
    "listener",
    "log.dir",
    "max.connections",
    "node.id",
    "queued.max.request.bytes",
    "sasl.",
    "ssl.",
    "zookeeper.",
)
ABSENT_FEATURES = {"kraft.version"}


@pytest.fixture(scope="module", params=java.RELEASES)
def wires(request):
    with (
        Cluster(KLAMM, release=request.param) as klamm,
        Cluster(KAFKA, release=request.param) as kafka,
        Wire(klamm.node()) as ours,
        Wire(kafka.node()) as theirs,
    ):
        yield ours, theirs


def versions_of(wire):
    request = ApiVersionsRequest(client_software_name="compat", client_software_version="1")
    return wire.call(API_VERSIONS, request, 3)


def test_api_versions(wires):
    ours, theirs = (
        {api.api_key: range(api.min_version, api.max_version + 1) for api in reply.api_keys}
        for reply in map(versions_of, wires)
    )
    assert ours == {
        key: range(max(theirs[key].start, served.start), theirs[key].stop)
        for key, served in served_versions().items()
        if key in theirs
    }


def test_feature_levels(wires):
    ours, theirs = (
        {each.name: each.max_version_level for each in reply.finalized_features}
        for reply in map(versions_of, wires)
    )
    for name in ("metadata.version", "transaction.version", "group.version", "share.version"):
        assert ours.get(name) == theirs.get(name)


def test_broker_defaults(wires):
    ours, theirs = (described(wire, 4, "1") for wire in wires)
    # A release lists any key that it was given, with no type if it does not know it.
    theirs = {name: entry for name, entry in theirs.items() if entry.config_type}
    shared = [name for name in Settings.KEYS if name in theirs]
    assert [name for name in shared if name not in ours] == []
    compared = [name for name in shared if not name.startswith(OWN_DEFAULTS)]
    assert {name: default_of(ours[name]) for name in compared} == {
        name: default_of(theirs[name]) for name in compared
    }


def test_topic_defaults(wires):
    def defaults(wire):
        name = Topic.create(wire).name
        entries = wait_until(lambda: described(wire, 2, name), "the topic's settings")
        return {key: (entry.value, entry.config_type) for key, entry in entries.items()}

    ours, theirs = map(defaults, wires)
    assert ours == theirs
