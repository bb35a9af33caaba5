"""Requests about the broker as a whole. All sequences share it, so none may change it."""

from ..messages import apis
from .player import move
from .topics import BROKER

_DESCRIBED = (
    "num.partitions",
    "auto.create.topics.enable",
    "log.retention.ms",
    "message.max.bytes",
)
_CHANGES = (
    ("message.max.bytes", "2000000"),
    ("log.cleanup.policy", "compact"),
    ("log.retention.ms", "soon"),
    ("auto.create.topics.enable", "false"),
    ("compression.type", "foo"),
)


@move(apis.ApiVersions)
def versions(p):
    p.send(apis.ApiVersions, client_software_name="compat", client_software_version="1.0")


@move(apis.DescribeCluster)
def describe(p):
    p.send(apis.DescribeCluster, include_cluster_authorized_operations=p.pick(True, False))


@move(apis.FindCoordinator, 2)
def find_coordinator(p):
    keys = [p.name(label) for label in p.some("xyz")]
    p.send(apis.FindCoordinator, key=keys[0], coordinator_keys=keys, key_type=p.pick(0, 1))


def _broker(p) -> dict:
    return {"resource_type": BROKER, "resource_name": p.rarely(p.pick("1", ""), "2", "one")}


@move(apis.DescribeConfigs)
def describe_settings(p):
    resource = _broker(p) | {"configuration_keys": p.some(_DESCRIBED)}
    p.send(apis.DescribeConfigs, keep=["resources"], resources=[resource], include_synonyms=True)


@move(apis.IncrementalAlterConfigs)
def try_settings(p):
    configs = [{"name": name, "value": value} for name, value in p.some(_CHANGES)]
    p.send(
        p.pick(apis.IncrementalAlterConfigs, apis.AlterConfigs),
        keep=["validate_only", "resource_type", "name"],
        resources=[_broker(p) | {"configs": configs}],
        validate_only=True,
    )


@move(apis.UpdateFeatures)
def update_features(p):
    wishes = [("no.such.feature", 1), ("transaction.version", 99), ("group.version", -1)]
    updates = [{"feature": name, "max_version_level": level} for name, level in p.some(wishes)]
    p.send(apis.UpdateFeatures, keep=["max_version_level"], feature_updates=updates)


@move(apis.UnregisterBroker)
def unregister(p):
    p.send(apis.UnregisterBroker, keep=["broker_id"], broker_id=p.pick(9, -1))


@move(apis.SaslHandshake)
def log_in_needlessly(p):
    p.send(apis.SaslHandshake, mechanism="PLAIN")
    p.send(apis.SaslAuthenticate, auth_bytes=b"\0alice\0guess")
