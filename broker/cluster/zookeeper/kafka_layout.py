"""The paths and JSON that Kafka kept in ZooKeeper, which its older tools read and write."""

from collections.abc import Mapping

from msgspec import DecodeError, Struct, json

from ....protocol.types import uuid_text
from ...config import Settings
from ...metadata.image import Partition, Topic
from ...metadata.records import BrokerRegistered

BROKER_IDS = "/brokers/ids"
TOPICS = "/brokers/topics"
CONTROLLER = "/controller"
CONSUMERS = "/consumers"
CLUSTER_ID = "/cluster/id"
TOPIC_CONFIGS = "/config/topics"
CONFIG_CHANGES = "/config/changes"
ADMIN = "/admin"
DELETIONS = "/admin/delete_topics"
#: What tools may ask for under ADMIN, and Klamm does only through its own port.
UNSERVED = ("reassign_partitions", "preferred_replica_election")
DIRECTORIES = (
    *("/brokers", BROKER_IDS, TOPICS, "/cluster"),
    *("/config", TOPIC_CONFIGS, CONFIG_CHANGES, ADMIN, DELETIONS, CONSUMERS),
)


class _Broker(Struct):
    host: str | None = None
    port: int = -1
    directory_id: str = ""


class _Controller(Struct):
    brokerid: int


class Assignment(Struct):
    partitions: dict[int, tuple[int, ...]]
    is_view: bool = False  # Kafka's tools do not write this, which is how their changes stand out


class TopicConfigs(Struct):
    config: dict[str, str]


class ConfigChange(Struct):
    entity_path: str


def broker_json(broker: BrokerRegistered, settings: Settings) -> bytes:
    addresses = {
        name: (end.host or "localhost", end.port) for name, end in broker.endpoints.items()
    }
    protocols = {each.name: str(each.security_protocol) for each in settings.client_listeners}
    host, port = next(iter(addresses.values()))
    return json.encode(
        {
            "version": 4,
            "host": host,
            "port": port,
            "endpoints": [
                f"{name}://[{host}]:{port}" if ":" in host else f"{name}://{host}:{port}"
                for name, (host, port) in addresses.items()
            ],
            "listener_security_protocol_map": protocols,
            "jmx_port": -1,
            **({"rack": broker.rack} if broker.rack else {}),
            "directory_id": uuid_text(broker.directory_id),
        }
    )


def has_directory(data: bytes, directory_id: bytes) -> bool:
    return _read_broker(data).directory_id == uuid_text(directory_id)


def address_in(data: bytes) -> str:
    broker = _read_broker(data)
    return f"{broker.host}:{broker.port}"


def controller_json(node_id: int) -> bytes:
    return json.encode({"version": 1, "brokerid": node_id})


def controller_in(data: bytes) -> int | None:
    try:
        return json.decode(data, type=_Controller).brokerid
    except DecodeError:
        return None


def cluster_json(cluster_id: str) -> bytes:
    return json.encode({"version": "1", "id": cluster_id})


def assignment_json(topic: Topic) -> bytes:
    partitions = list(enumerate(topic.partitions))
    return json.encode(
        {
            "version": 2,
            "topic_id": uuid_text(topic.id),
            "partitions": {index: each.replicas for index, each in partitions},
            "adding_replicas": {index: each.adding for index, each in partitions if each.adding},
            "removing_replicas": {i: each.removing for i, each in partitions if each.removing},
            "is_view": True,
        }
    )


def state_json(partition: Partition) -> bytes:
    return json.encode(
        {
            "version": 1,
            "controller_epoch": 1,
            "leader": partition.leader,
            "leader_epoch": partition.leader_epoch,
            "isr": partition.isr,
        }
    )


def configs_json(configs: Mapping[str, str]) -> bytes:
    return json.encode({"version": 1, "config": configs})


def _read_broker(data: bytes) -> _Broker:
    try:
        return json.decode(data, type=_Broker)
    except DecodeError:
        return _Broker()
