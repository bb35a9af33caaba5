"""DescribeLogDirs, AlterReplicaLogDirs, and feature levels."""

from confluent_kafka import Producer
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_replica_log_dirs as moving
from klamm.protocol.messages import describe_log_dirs as describing
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from klamm.protocol.messages.update_features import (
    UPDATE_FEATURES,
    FeatureUpdateKey,
    UpdateFeaturesRequest,
)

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
    assert ("share.version" in levels) == (76 in served)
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
