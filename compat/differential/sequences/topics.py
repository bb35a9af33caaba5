"""Topics and their settings."""

from ..messages import apis
from .player import move

TOPIC, BROKER, GROUP = 2, 4, 32
TIMEOUT = {"timeout_ms": 60_000}
_GOOD = (
    ("retention.ms", "86400000"),
    ("cleanup.policy", "compact"),
    ("cleanup.policy", "delete, compact"),
    ("max.message.bytes", "200"),
    ("message.timestamp.type", "LogAppendTime"),
    ("min.insync.replicas", "2"),
    ("compression.type", "uncompressed"),
    ("min.cleanable.dirty.ratio", ".5"),
    ("preallocate", " FALSE "),
    ("message.timestamp.before.max.ms", "1000"),
)
_BAD = (
    ("compression.type", "foo"),
    ("retention.ms", "-2"),
    ("retention.ms", "1.5"),
    ("segment.bytes", "13"),
    ("cleanup.policy", "keep"),
    ("min.cleanable.dirty.ratio", "2"),
    ("max.compaction.lag.ms", "0"),
    ("unclean.leader.election.enable", "yes"),
    ("leader.replication.throttled.replicas", "0"),
    ("no.such.setting", "1"),
)


def _settings(p) -> list[dict]:
    chosen = dict(p.rarely(each, *_BAD) for each in p.some(_GOOD))
    return [{"name": name, "value": value} for name, value in chosen.items()]


@move(apis.CreateTopics, 3)
def create(p):
    def topic(name):
        counted = {"num_partitions": p.pick(1, 2, 3, -1), "replication_factor": p.pick(1, -1)}
        placed = [{"partition_index": n, "broker_ids": [1]} for n in range(p.pick(1, 2))]
        by_hand = {"num_partitions": -1, "replication_factor": -1, "assignments": placed}
        size = p.pick(counted, counted, by_hand)
        return {"name": name, "configs": p.pick(_settings(p), [])} | size

    odd = (".", "..", p.name("x" * 250), p.name("\N{SNOWMAN}"))
    names = [p.rarely(each.name, *odd) for each in p.some(reversed(p.topics))]
    p.send(apis.CreateTopics, topics=[topic(name) for name in names], **TIMEOUT)
    p.look_at_topics()


@move(apis.Metadata, 2)
def metadata(p):
    version = p.version(apis.Metadata)

    def asked(topic):
        by_id = [{"name": None, "topic_id": topic.id}] if version >= 10 else []
        return p.pick({"name": topic.name}, {"name": topic.name}, *by_id)

    flags = ("include_topic_authorized_operations", "include_cluster_authorized_operations")
    p.send(
        apis.Metadata,
        version,
        topics=[asked(topic) for topic in p.some(p.topics)],
        allow_auto_topic_creation=p.pick(False, True),
        **{flag: p.pick(True, False) for flag in flags},
    )
    p.look_at_topics()


@move(apis.DescribeTopicPartitions)
def describe_partitions(p):
    topics = p.some(p.topics)
    cursor = {"topic_name": p.topic().name, "partition_index": p.pick(0, 1, 5)}
    p.send(
        apis.DescribeTopicPartitions,
        keep=["topics"],  # With none named, the pages would hold other cases' topics.
        topics=[{"name": p.rarely(each.name, "", p.name("no good"))} for each in topics],
        response_partition_limit=p.pick(2000, 1, 2, 3),
        cursor=p.pick(None, cursor),
    )


@move(apis.CreatePartitions)
def add_partitions(p):
    topics = [
        {
            "name": topic.name,
            "count": topic.partitions + 1,
            "assignments": p.pick(None, [{"broker_ids": [1]}]),
        }
        for topic in p.some(p.topics)
    ]
    p.send(apis.CreatePartitions, topics=topics, **TIMEOUT)
    p.look_at_topics()


def _resource(topic) -> dict:
    return {"resource_type": TOPIC, "resource_name": topic.name}


@move(apis.AlterConfigs)
def replace_settings(p):
    resources = [_resource(topic) | {"configs": _settings(p)} for topic in p.some(p.topics)]
    p.send(apis.AlterConfigs, resources=resources)


@move(apis.IncrementalAlterConfigs, 2)
def change_settings(p):
    def changes():
        return [each | {"config_operation": p.pick(0, 0, 0, 1, 2, 3)} for each in _settings(p)]

    resources = [_resource(topic) | {"configs": changes()} for topic in p.some(p.topics)]
    p.send(apis.IncrementalAlterConfigs, resources=resources)


@move(apis.DescribeConfigs, 2)
def describe_settings(p):
    keys = [name for name, _ in p.some(_GOOD)]
    same_release = p.twin.pair.judged is None  # Another one has other keys and defaults.
    keys = p.pick(None, keys) if same_release else keys
    p.send(
        apis.DescribeConfigs,
        keep=[] if same_release else ["configuration_keys"],
        resources=[_resource(topic) | {"configuration_keys": keys} for topic in p.some(p.topics)],
        include_synonyms=p.pick(True, False),
        include_documentation=p.pick(False, True),
    )


@move(apis.ListConfigResources)
def list_resources(p):
    p.send(apis.ListConfigResources, resource_types=p.some([TOPIC, BROKER, GROUP]))


@move(apis.ElectLeaders)
def elect(p):
    asked = [{"topic": topic.name, "partitions": indexes} for topic, indexes in p.spread()]
    p.send(apis.ElectLeaders, election_type=p.pick(0, 1), topic_partitions=asked)


@move(apis.AlterPartitionReassignments)
def reassign(p):
    def plan(index):
        return {"partition_index": index, "replicas": p.pick([1], None, [1, 2])}

    topics = [{"name": t.name, "partitions": list(map(plan, indexes))} for t, indexes in p.spread()]
    p.send(apis.AlterPartitionReassignments, topics=topics)
    asked = [{"name": topic.name, "partition_indexes": indexes} for topic, indexes in p.spread()]
    p.send(apis.ListPartitionReassignments, topics=asked)


@move(apis.DescribeLogDirs)
def log_directories(p):
    asked = [{"topic": topic.name, "partitions": indexes} for topic, indexes in p.spread()]
    p.send(apis.DescribeLogDirs, topics=asked)
    topics = [{"name": topic.name, "partitions": indexes} for topic, indexes in p.spread()]
    path = str(p.twin.pair.kafka.node().data_dir)
    p.send(apis.AlterReplicaLogDirs, dirs=[{"path": path, "topics": topics}])


@move(apis.DeleteTopics)
def delete(p):
    topics = p.some(reversed(p.topics))
    p.send(
        apis.DeleteTopics,
        topic_names=[topic.name for topic in topics],
        topics=[p.pick({"name": topic.name}, {"topic_id": topic.id}) for topic in topics],
        **TIMEOUT,
    )
