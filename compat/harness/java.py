"""Command lines for Kafka's tools and for our own Java programs.

Give one to `run` or `Process`: `run(*tool("topics"), "--list", "--bootstrap-server", address)`.
"""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from . import maven
from .cache import cached
from .processes import run

KAFKA_VERSION = "4.4.0"
OLD_KAFKA_VERSION = "3.9.1"  # the reference for the request versions that 4.0 removed
#: The real Kafka of each release that `--like-kafka` takes.
RELEASES = {"2.8": "2.8.2", "3.9": OLD_KAFKA_VERSION, "4.4": KAFKA_VERSION}

LOGGER = "org.slf4j:slf4j-simple:1.7.36"

# Tests pay for a JVM's start, not for its peak speed. Benchmarks pass Kafka's own flags.
QUICK_FLAGS = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-Xms128m",
    "-Xmx768m",
)
# Those of kafka-run-class.sh, without its JMX listener and garbage collection log.
STOCK_FLAGS = (
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
)

# By the name of Kafka's script, `kafka-NAME.sh`.
_TOOLS = {
    "acls": "AclCommand",
    "broker-api-versions": "BrokerApiVersionsCommand",
    "cluster": "ClusterTool",
    "configs": "ConfigCommand",
    "console-consumer": "consumer.ConsoleConsumer",
    "console-producer": "ConsoleProducer",
    "console-share-consumer": "consumer.ConsoleShareConsumer",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "consumer-perf-test": "ConsumerPerformance",
    "delete-records": "DeleteRecordsCommand",
    "dump-log": "DumpLogSegments",
    "e2e-latency": "EndToEndLatency",
    "features": "FeatureCommand",
    "get-offsets": "GetOffsetShell",
    "groups": "GroupsCommand",
    "leader-election": "LeaderElectionCommand",
    "log-dirs": "LogDirsCommand",
    "metadata-quorum": "MetadataQuorumCommand",
    "producer-perf-test": "ProducerPerformance",
    "reassign-partitions": "reassign.ReassignPartitionsCommand",
    "share-consumer-perf-test": "ShareConsumerPerformance",
    "share-groups": "consumer.group.ShareGroupCommand",
    "streams-application-reset": "StreamsResetter",
    "streams-groups": "streams.StreamsGroupCommand",
    "topics": "TopicCommand",
    "transactions": "TransactionsCommand",
    "verifiable-consumer": "VerifiableConsumer",
    "verifiable-producer": "VerifiableProducer",
}
_ARTIFACTS = ("kafka_2.13", "kafka-tools", "kafka-streams")
_OTHER_LOGGERS = ("log4j-slf4j", "slf4j-reload4j", "logback-")


def with_logger(*coordinates: str) -> str:
    """A class path whose only logging backend is the simple one, which writes to stderr."""
    jars = maven.classpath(LOGGER, *coordinates).split(os.pathsep)
    return os.pathsep.join(jar for jar in jars if not Path(jar).name.startswith(_OTHER_LOGGERS))


@functools.cache
def kafka_classpath(version: str = KAFKA_VERSION) -> str:
    """The broker, the clients, the tools, Streams and Connect's runtime."""
    names = _ARTIFACTS[:1] if version.startswith("2.") else _ARTIFACTS  # Its broker is enough.
    return with_logger(*(f"org.apache.kafka:{name}:{version}" for name in names))


def java(
    main_class: str,
    classpath: str | None = None,
    *,
    flags: Sequence[str] = QUICK_FLAGS,
    log_level: str = "warn",
) -> list[str]:
    """The command that runs a class, by default one of Kafka's."""
    return [
        "java",
        *flags,
        f"-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}",
        "-Dorg.slf4j.simpleLogger.showDateTime=true",
        "-cp",
        classpath or kafka_classpath(),
        main_class,
    ]


def tool(name: str, **options) -> list[str]:
    """The command of `kafka-NAME.sh`, or of a class in `org.apache.kafka.tools`."""
    return java(f"org.apache.kafka.tools.{_TOOLS.get(name, name)}", **options)


def program(source: Path, *more_sources: Path, classpath: str | None = None, **options):
    """The command that runs the class in `source`, compiled once against Kafka's jars."""
    classpath = classpath or kafka_classpath()
    sources = (source, *more_sources)

    def compile_into(directory: Path) -> None:
        quick_start = (f"-J{flag}" for flag in QUICK_FLAGS)
        run("javac", *quick_start, "-proc:none", "-cp", classpath, "-d", directory, *sources)

    classes = cached("classes", (classpath, [path.read_bytes() for path in sources]), compile_into)
    return java(source.stem, f"{classpath}{os.pathsep}{classes}", **options)
