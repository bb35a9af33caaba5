"""The stand-ins for Kafka's scripts print what Kafka's own tools print about the same broker."""

import re
import shlex

import pytest
from harness.admin import create_topic
from harness.brokers import KAFKA
from harness.commands import Commands
from harness.java import tool
from harness.names import unique
from harness.processes import run
from harness.waiting import wait_until

# Each comparison starts a JVM, and the stand-ins run on Klamm in tests/.
pytestmark = pytest.mark.only(KAFKA)


class Scripts:
    def __init__(self, cluster):
        self._cluster = cluster

    def ours(self, line, input=None):
        return Commands(self._cluster.bootstrap).run(f"script kafka-{line}", input).stdout

    def kafkas(self, line):
        name, *arguments = shlex.split(line)
        return run(*tool(name), *arguments, "--bootstrap-server", self._cluster.bootstrap).stdout

    def agreed(self, line, parse=str.splitlines):
        """What both print, after `parse` has removed what Kafka leaves to chance."""
        ours = self.ours(line)
        assert parse(ours) == parse(self.kafkas(line))
        return ours


@pytest.fixture
def scripts(managed):
    return Scripts(managed)


def in_any_order(text):
    return sorted(text.splitlines())


def test_topics_and_their_settings(scripts):
    topic = unique("topic")
    created = scripts.ours(f"topics --create --topic {topic} --partitions 2 --config flush.ms=5")
    assert created == f"Created topic {topic}.\n"
    scripts.ours(f"configs --alter --topic {topic} --add-config cleanup.policy=[compact,delete]")
    wait_until(lambda: "compact,delete" in scripts.ours(f"configs --describe --topic {topic}"))

    def without_elr(text):  # The stand-in does not ask for the eligible leaders.
        lines = re.sub(r"\tElr: .*", "", text).splitlines()
        return [sorted(re.split(r"\t|,|(?<=Configs:) ", line)) for line in lines]

    assert "PartitionCount: 2" in scripts.agreed(f"topics --describe --topic {topic}", without_elr)
    scripts.agreed(f"configs --describe --entity-type topics --entity-name {topic}")


def test_users_and_quotas(scripts):
    user = "--entity-type users --entity-name ann"
    scripts.ours(
        f"configs --alter {user} --add-config 'SCRAM-SHA-512=[iterations=8192,password=x]'"
    )
    scripts.ours(f"configs --alter {user} --add-config consumer_byte_rate=20000000")
    scripts.ours(
        "configs --alter --entity-type users --entity-default --add-config request_percentage=999"
    )
    describe = "configs --describe --entity-type users"
    wait_until(lambda: "default user" in scripts.ours(describe))

    assert "SCRAM-SHA-512=iterations=8192" in scripts.agreed(describe, in_any_order)
    scripts.ours("configs --alter --user-defaults --delete-config request_percentage")


def test_acls(scripts):
    name = unique("app")
    scripts.ours(
        f"acls --add --allow-principal User:{name} --producer --consumer --idempotent "
        f"--topic {name} --group {name} --transactional-id {name} --resource-pattern-type prefixed"
    )
    listing = f"acls --list --principal User:{name}"
    wait_until(lambda: scripts.ours(listing).count("principal=") == 8)
    scripts.agreed(listing, in_any_order)


def test_records_and_groups(scripts, managed, group):
    topic = create_topic(managed, partitions=2)
    reading = "--property parse.key=true --property key.separator=:"
    scripts.ours(f"console-producer --topic {topic} {reading}", "k:a\nk:b\nk:c\n")
    consume = f"console-consumer --topic {topic} --from-beginning --max-messages 2"
    fields = ("timestamp", "partition", "offset", "headers", "key")
    printing = "".join(f" --formatter-property print.{name}=true" for name in fields)
    assert scripts.agreed(consume + printing).endswith("\tNO_HEADERS\tk\tb\n")

    assert scripts.ours(f"{consume} --group {group}") == "a\nb\n"
    scripts.agreed(
        f"consumer-groups --describe --group {group}",
        lambda text: sorted(map(str.split, text.splitlines())),
    )


def test_api_versions(scripts):
    def common_apis(text):  # The stand-in has no names for the APIs that Klamm lacks.
        title, *apis, end = text.splitlines()
        return title, [line.partition(" [")[0] for line in apis[:20]], end

    assert "\tProduce(0): " in scripts.agreed("broker-api-versions", common_apis)
