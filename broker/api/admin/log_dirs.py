"""The calls about log directories, answered as by a Kafka broker that has one."""

from collections.abc import Callable

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.alter_replica_log_dirs import (
    ALTER_REPLICA_LOG_DIRS,
    AlterReplicaLogDirPartitionResult,
    AlterReplicaLogDirsRequest,
    AlterReplicaLogDirsResponse,
    AlterReplicaLogDirTopicResult,
)
from ....protocol.messages.describe_log_dirs import (
    DESCRIBE_LOG_DIRS,
    DescribeLogDirsPartition,
    DescribeLogDirsRequest,
    DescribeLogDirsResponse,
    DescribeLogDirsResult,
    DescribeLogDirsTopic,
)
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles


@handles(DESCRIBE_LOG_DIRS, needs=OnCluster(Operation.DESCRIBE))
def describe_log_dirs(caller: Caller, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse:
    wanted = {(each.topic, index) for each in request.topics or () for index in each.partitions}
    topics: dict[str, list[DescribeLogDirsPartition]] = {}
    for replica in caller.broker.replicas.all():
        if caller.broker.settings.behaviour.lists_every_topic_in_log_dirs:
            topics.setdefault(replica.topic, [])
        if request.topics is None or (replica.topic, replica.index) in wanted:
            topics.setdefault(replica.topic, []).append(
                DescribeLogDirsPartition(
                    partition_index=replica.index, partition_size=replica.log.size
                )
            )
    directory = caller.broker.directory
    total, usable = directory.disk.space(directory.path)
    result = DescribeLogDirsResult(
        log_dir=directory.path,
        topics=[DescribeLogDirsTopic(name=name, partitions=each) for name, each in topics.items()],
        total_bytes=total,
        usable_bytes=usable,
    )
    return DescribeLogDirsResponse(results=[result])


def _refuse_moves(
    caller: Caller, request: AlterReplicaLogDirsRequest, error: KafkaError
) -> AlterReplicaLogDirsResponse:
    return _outcomes(request, lambda path, topic, index: error.code)


@handles(ALTER_REPLICA_LOG_DIRS, needs=OnCluster(Operation.ALTER), refuse=_refuse_moves)
def alter_replica_log_dirs(
    caller: Caller, request: AlterReplicaLogDirsRequest
) -> AlterReplicaLogDirsResponse:
    """A replica can only be asked to stay where it is."""
    log_dir, topics = caller.broker.directory.path, caller.broker.cluster.image.topics
    held = {(replica.topic, replica.index) for replica in caller.broker.replicas.all()}

    def outcome(path: str, topic: str, index: int) -> ErrorCode:
        if path != log_dir:
            return ErrorCode.LOG_DIR_NOT_FOUND
        if (topic, index) in held:
            return ErrorCode.NONE
        if topic in topics and 0 <= index < len(topics[topic].partitions):
            return ErrorCode.REPLICA_NOT_AVAILABLE
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION

    response = _outcomes(request, outcome)
    response.results = [topic for topic in response.results if topic.partitions]
    return response


def _outcomes(
    request: AlterReplicaLogDirsRequest, outcome: Callable[[str, str, int], ErrorCode]
) -> AlterReplicaLogDirsResponse:
    results = [
        AlterReplicaLogDirTopicResult(
            topic_name=topic.name,
            partitions=[
                AlterReplicaLogDirPartitionResult(
                    partition_index=index, error_code=outcome(directory.path, topic.name, index)
                )
                for index in topic.partitions
            ],
        )
        for directory in request.dirs
        for topic in directory.topics
    ]
    return AlterReplicaLogDirsResponse(results=results)
