"""quay.io/strimzi/kafka. Compose files call Kafka's own start script in it, with `--override`."""

from .table import ContainerImage

STRIMZI = ContainerImage(
    name="Strimzi",
    files=("/opt/kafka/config/server.properties",),
    kraft_files=("/opt/kafka/config/kraft/server.properties",),
    script_folders=("/opt/kafka/bin",),
)
