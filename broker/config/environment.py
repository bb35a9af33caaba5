"""Settings from `KAFKA_*` variables, spelled as Kafka's container images spell them."""

from collections.abc import Mapping

from .containers.table import IMAGE_VARIABLE
from .implied import OLDER_KEYS
from .keys.broker import BrokerKeys
from .keys.security import EMPTY_COUNTS, LinkKeys
from .properties import unescaped
from .protection import CLIENT_AUTH

_FOR_OTHER_PROGRAMS = (
    # The scripts that launch a JVM.
    "KAFKA_OPTS",
    "KAFKA_HOME",
    "KAFKA_DEBUG",
    "KAFKA_VERSION",
    "KAFKA_HEAP_OPTS",
    "KAFKA_GC_LOG_OPTS",
    "KAFKA_JVM_",
    "KAFKA_JMX_",
    "KAFKA_LOG4J_",
    "KAFKA_TOOLS_",
    # Clients, and the addresses that Kubernetes exports for a service named kafka.
    "KAFKA_BOOTSTRAP_SERVER",
    "KAFKA_SERVICE_",
    "KAFKA_PORT_",
)

# A developer's shell may hold these for a client, where they mean something else.
_ALSO_FOR_CLIENTS = frozenset(
    {
        "cluster.id",
        "compression.type",
        "compression.gzip.level",
        "compression.lz4.level",
        "compression.zstd.level",
        "connections.max.idle.ms",
        "fetch.max.bytes",
        "host.name",
        "max.connections",
        "port",
        "request.timeout.ms",
        "socket.connection.setup.timeout.ms",
        *LinkKeys.KEYS.keys() - {CLIENT_AUTH, "sasl.enabled.mechanisms"},
    }
)


def key_for(spelling: str) -> str:
    """One underscore is a dot, two are an underscore, and three are a hyphen."""
    return spelling.lower().replace("_", ".").replace("...", "-").replace("..", "_")


def read_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """The settings that the variables stand for. `KAFKA_CFG_*` beats `KAFKA_*`.

    Variables that clients use too count only in the image, or beside one that is a broker's
    alone. Otherwise they keep their own names, and so are reported as ignored.
    """
    plain, prefixed = {}, {}
    for variable, text in environ.items():
        is_unset = not text.strip() and not key_for(variable).endswith((EMPTY_COUNTS, CLIENT_AUTH))
        if variable.startswith(_FOR_OTHER_PROGRAMS) or is_unset:
            continue
        # The images write variables into a properties file, which gives backslashes a meaning.
        # Elsewhere a value may be a Windows path.
        if variable.startswith("KAFKA_") and (IMAGE_VARIABLE in environ or "_JAAS_" in variable):
            text = unescaped(variable, text)
        if variable.startswith("KAFKA_CFG_"):
            prefixed[key_for(variable.removeprefix("KAFKA_CFG_"))] = text
        elif variable.startswith("KAFKA_") and not (variable == "KAFKA_PORT" and "://" in text):
            plain[key_for(variable.removeprefix("KAFKA_"))] = text
    for_brokers = {*BrokerKeys.KEYS, *OLDER_KEYS, "process.roles"} - _ALSO_FOR_CLIENTS
    if IMAGE_VARIABLE not in environ and not prefixed and for_brokers.isdisjoint(plain):
        return {
            f"KAFKA_{name.upper().replace('.', '_')}" if name in _ALSO_FOR_CLIENTS else name: text
            for name, text in plain.items()
        }
    if cluster_id := plain.pop("kraft.cluster.id", None) or environ.get("CLUSTER_ID"):
        plain.setdefault("cluster.id", cluster_id)
    return plain | prefixed
