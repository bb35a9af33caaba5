"""DescribeLogDirs, AlterReplicaLogDirs, and feature levels."""

import pytest
from confluent_kafka import Producer
from harness.waiting import wait_until
from klamm.broker.api.registry import handler_of
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_replica_log_dirs as moving
from klamm.protocol.messages import describe_log_dirs as describing
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from klamm.protocol.messages.update_features import (
    UPDATE_FEATURES,
    FeatureUpdateKey,
    UpdateFeaturesRequest,
)
from support.probes import error_codes, probe

VERSIONS = ApiVersionsRequest(client_software_name="compat", client_software_version="1")


def test_a_partitions_size_is_that_of_its_segments(broker, wire, topic):
    producer = Producer({"bootstrap.servers": broker.bootstrap})
    producer.produce(topic, b"x" * 1000)
    assert producer.flush(30) == 0
    asked = [describing.DescribableLogDirTopic(topic=topic, partitions=[0, 7])]
    request = describing.DescribeLogDirsRequest(topics=asked)

    (directory,) = wire.call(describing.DESCRIBE_LOG_DIRS, request).results

    data_dir = broker.node().data_dir
    on_disk = sum(path.stat().st_size for path in (data_dir / f"{topic}-0").glob("*.log"))
    partition = describing.DescribeLogDirsPartition(partition_index=0, partition_size=on_disk)
    assert directory.topics == [describing.DescribeLogDirsTopic(name=topic, partitions=[partition])]
    assert directory.log_dir == str(data_dir)
    assert 0 < directory.usable_bytes < directory.total_bytes


def test_a_replica_can_only_stay_in_the_one_directory(broker, wire, topic):
    def move(path, index):
        topics = [moving.AlterReplicaLogDirTopic(name=topic, partitions=[index])]
        dirs = [moving.AlterReplicaLogDir(path=str(path), topics=topics)]
        request = moving.AlterReplicaLogDirsRequest(dirs=dirs)
        return wire.call(moving.ALTER_REPLICA_LOG_DIRS, request).results[0].partitions[0].error_code

    data_dir = broker.node().data_dir
    assert move(data_dir, 0) == ErrorCode.NONE
    assert move(data_dir, 7) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert move(data_dir.with_name("other"), 0) == ErrorCode.LOG_DIR_NOT_FOUND


def test_features_are_reported_with_their_apis(wire):
    response = wire.call(API_VERSIONS, VERSIONS, 4)
    levels = {each.name: each.max_version_level for each in response.finalized_features}
    served = {each.api_key for each in response.api_keys}
    assert response.finalized_features_epoch >= 0
    assert levels["metadata.version"] == 33
    assert levels.get("transaction.version") == (2 if 26 in served else None)
    assert levels.get("group.version") == (1 if 68 in served else None)
    assert levels["share.version"] == 2
    assert levels.keys() <= {each.name for each in response.supported_features}


def test_a_feature_can_be_set_to_its_level_and_not_beyond(wire):
    def update(feature, level, version):
        updates = [FeatureUpdateKey(feature=feature, max_version_level=level)]
        response = wire.call(
            UPDATE_FEATURES, UpdateFeaturesRequest(feature_updates=updates), version
        )
        return response.error_code, [each.feature for each in response.results]

    assert update("metadata.version", 33, 1) == (ErrorCode.NONE, ["metadata.version"])
    assert update("metadata.version", 33, 2) == (ErrorCode.NONE, [])
    assert update("metadata.version", 999, 2) == (ErrorCode.INVALID_UPDATE_VERSION, [])
    assert update("metadata.version", 20, 1) == (ErrorCode.INVALID_UPDATE_VERSION, [])
    assert update("no.such.feature", 1, 2) == (ErrorCode.INVALID_UPDATE_VERSION, [])


def level(wire, feature):
    finalized = wire.call(API_VERSIONS, VERSIONS, 4).finalized_features
    return next((each.max_version_level for each in finalized if each.name == feature), None)


def change(wire, feature, to, kind, **fields):
    updates = [FeatureUpdateKey(feature=feature, max_version_level=to, upgrade_type=kind)]
    request = UpdateFeaturesRequest(feature_updates=updates, **fields)
    return wire.call(UPDATE_FEATURES, request).error_code


@pytest.mark.parametrize(
    ("feature", "highest", "keys"),
    [
        ("transaction.version", 2, ()),
        ("group.version", 1, (68, 69)),
        ("share.version", 2, (76, 77, 78, 79, 90, 91, 92)),
    ],
)
def test_a_feature_is_turned_off_with_its_apis_and_on_again(wire, log, feature, highest, keys):
    def refused():
        apis = [handler_of(key).api for key in keys]
        requests = {api: probe(api, api.versions[-1], log.name, log.id) for api in apis}
        codes = {api.key: error_codes(wire.call(api, each)) for api, each in requests.items()}
        return [key for key in keys if ErrorCode.UNSUPPORTED_VERSION in codes[key]]

    upgrade, downgrade = 1, 2
    for to, kind in ((0, upgrade), (-1, downgrade), (highest + 1, upgrade), (highest, 0)):
        assert change(wire, feature, to, kind) is ErrorCode.INVALID_UPDATE_VERSION
    assert not change(wire, feature, 0, downgrade, validate_only=True)
    assert level(wire, feature) == highest
    assert not change(wire, feature, 0, downgrade)
    try:
        wait_until(lambda: level(wire, feature) is None)
        assert refused() == list(keys)
        assert change(wire, feature, 1, downgrade) is ErrorCode.INVALID_UPDATE_VERSION
    finally:
        assert not change(wire, feature, highest, upgrade)
        wait_until(lambda: level(wire, feature) == highest)


def test_older_clients_are_not_told_of_features_that_can_be_off(wire):
    supported = wire.call(API_VERSIONS, VERSIONS, 3).supported_features
    assert all(each.min_version for each in supported)
