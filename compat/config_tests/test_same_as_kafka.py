"""Our tables against what Apache Kafka describes, and against the list of differences."""

import re
from pathlib import Path

import pytest
from harness.settings import default_of, described
from klamm.broker.config import GroupSettings, Settings, TopicSettings
from klamm.broker.config.keys.legacy import RemovedKeys
from klamm.broker.config.values import write_value

pytestmark = pytest.mark.only("kafka")

DOCS = Path(__file__).parents[2] / "docs"
OWN_KEYS = (DOCS / "settings.md").read_text().partition("does not list\n")[2].partition("\n## ")[0]
DOCUMENTED = set(re.findall(r"`([a-z.]+)`", (DOCS / "compatibility.md").read_text() + OWN_KEYS))

# Kafka has these too, but DescribeConfigs leaves them out.
HIDDEN = {"internal.segment.bytes", "producer.id.expiration.check.interval.ms"}
# Klamm lists these only where they are set, so that a tool can copy any other topic to Kafka.
CONFLUENTS = {"confluent.key.schema.validation", "confluent.value.schema.validation"}


def differences(table, entries):
    """The keys that Kafka lacks, or gives another default. Types must never differ."""
    found = set()
    for name, key in table.KEYS.items():
        if entry := entries.get(name):
            assert (name, key.type, key.sensitive) == (name, entry.config_type, entry.is_sensitive)
        if not entry or write_value(key.default) != default_of(entry):
            found.add(name)
    return found - HIDDEN - RemovedKeys.KEYS.keys()


def test_broker_settings(wire):
    entries = described(wire, 4, "1")
    assert sorted(differences(Settings, entries) - DOCUMENTED) == []
    shared = entries.keys() & Settings.KEYS.keys()
    other_mode = {name for name in shared if Settings.KEYS[name].dynamic == entries[name].read_only}
    assert other_mode == set()


def test_topic_settings(wire, topic):
    entries = described(wire, 2, topic)
    assert entries.keys() == TopicSettings.KEYS.keys() - HIDDEN - CONFLUENTS
    assert differences(TopicSettings, entries) - DOCUMENTED == set()
    for name, key in TopicSettings.KEYS.items():
        if key.broker_key and entries[name].synonyms:
            assert entries[name].synonyms[0].name == key.broker_key


def test_group_settings(wire, group):
    entries = described(wire, 32, group)
    inherited = {
        GroupSettings.KEYS[name].broker_key for name in differences(GroupSettings, entries)
    }
    assert inherited <= DOCUMENTED
    missing = entries.keys() - GroupSettings.KEYS.keys()
    assert all(name.startswith("streams.") for name in missing)
