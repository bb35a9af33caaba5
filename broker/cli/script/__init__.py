"""Stand-ins for the scripts that health checks and init containers call in Kafka's images.

The container image has a script of each name, which runs `klamm script NAME`. They take the usual
options and print what Kafka's print. Any other option is an error.
"""

from .. import LazyGroup

script = LazyGroup(
    "script",
    __name__,
    {
        "kafka-topics": "topics",
        "kafka-configs": "configs",
        "kafka-acls": "acls",
        "kafka-console-producer": "console_producer",
        "kafka-console-consumer": "console_consumer",
        "kafka-consumer-groups": "groups",
        "kafka-get-offsets": "topics",
        "kafka-storage": "storage",
        "kafka-broker-api-versions": "cluster",
        "kafka-cluster": "cluster",
        "cub": "waiting",
        "nc": "waiting",
    },
    help="Stand in for one of Kafka's scripts.",
    hidden=True,
)
