"""The clients, and what each cannot do with any broker."""

from collections.abc import Callable
from typing import NamedTuple

from harness.java import KAFKA_VERSION, OLD_KAFKA_VERSION

from .installing import with_go, with_maven, with_npm, with_pip


class Client(NamedTuple):
    library: str
    version: str
    install: Callable[[str], list[object]]  # takes the version
    lacks: tuple[str, ...] = ()  # of the features that scenarios need

    @property
    def name(self) -> str:
        return f"{self.library}-{self.version}"


_NEWER_GROUPS = ("static members", "cooperative", "server assignment")
_ADMIN_CALLS = ("topic admin", "add partitions", "delete records", "group admin")
_EXACTLY_ONCE = ("idempotence", "transactions")

#: Sets each scene and reports what really happened, whichever client is on trial.
WITNESS = Client("librdkafka", "2.16.2", lambda v: with_pip("librdkafka", f"confluent-kafka=={v}"))

CLIENTS = (
    Client(
        "java",
        "0.11.0.3",
        lambda v: with_maven(v, "early", "javax.xml.bind:jaxb-api:2.3.1"),  # Java 11 dropped it
        (*_NEWER_GROUPS, "zstd", "add partitions", "delete records", "group admin", "login errors"),
    ),
    Client("java", "2.6.3", lambda v: with_maven(v, "modern"), ("server assignment",)),
    Client("java", OLD_KAFKA_VERSION, lambda v: with_maven(v, "modern")),
    Client("java", KAFKA_VERSION, lambda v: with_maven(v, "modern")),
    Client(
        "librdkafka",
        "2.0.2",
        lambda v: with_pip("librdkafka", f"confluent-kafka=={v}", old=True),
        ("server assignment", "delete records"),
    ),
    WITNESS,
    Client(
        "kafka-python",
        "2.0.2",
        lambda v: with_pip("kafka_python", f"kafka-python=={v}", old=True),
        (*_NEWER_GROUPS, *_EXACTLY_ONCE, "delete records", "login errors"),
    ),
    Client(
        "kafka-python-as-0.10",  # It writes and reads record format 1.
        "2.0.2",
        lambda v: [
            "env",
            "BROKER_RELEASE=0.10.1",
            *with_pip("kafka_python", f"kafka-python=={v}", old=True),
        ],
        (*_NEWER_GROUPS, *_EXACTLY_ONCE, *_ADMIN_CALLS, "headers", "zstd", "login errors"),
    ),
    Client(
        "kafka-python",
        "3.0.13",
        lambda v: with_pip("kafka_python", f"kafka-python=={v}"),
        ("server assignment", "login errors"),
    ),
    Client(
        "aiokafka",
        "0.15.0",
        lambda v: with_pip("aiokafka", f"aiokafka=={v}"),
        ("cooperative", "server assignment", "delete groups", "login errors"),
    ),
    Client(
        "franz-go",
        "1.22.3",
        lambda v: with_go(
            "franz", f"github.com/twmb/franz-go@v{v}", "github.com/twmb/franz-go/pkg/kadm@v1.20.0"
        ),
    ),
    Client(
        "sarama",
        "1.62.0",
        lambda v: with_go(
            "sarama", f"github.com/IBM/sarama@v{v}", "github.com/xdg-go/scram@v1.1.2"
        ),
        ("server assignment",),
    ),
    Client(
        "kafka-go",
        "0.4.51",
        lambda v: with_go("kafkago", f"github.com/segmentio/kafka-go@v{v}"),
        # Its Reader panics on the empty batches that compaction leaves, Kafka's as well.
        (*_NEWER_GROUPS, *_EXACTLY_ONCE, "delete records", "empty batches"),
    ),
    Client(
        "kafkajs",
        "2.2.4",
        lambda v: with_npm("kafkajs", f"kafkajs@{v}", "kafkajs-snappy@1.1.0"),
        (*_NEWER_GROUPS, "lz4", "zstd"),
    ),
)
