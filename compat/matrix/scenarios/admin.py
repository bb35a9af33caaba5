"""The client's admin calls change what the witness sees, and report it."""

import re

from ..scene import eventually, expect, numbered, refusal, values
from .groups import settled
from .registry import scenario


@scenario("create, list, delete topic", "topic admin")
def topics(scene):
    admin, observer, topic = scene.client.admin(), scene.observer, scene.topic_name()
    shape = {"partitions": 3, "replicas": scene.replicas, "configs": {"retention.ms": "7654321"}}
    admin.create_topic(topic=topic, **shape)
    scene.await_topic(topic, 3)
    eventually(
        lambda: [len(each["replicas"]) for each in observer.placement(topic=topic)],
        [scene.replicas] * 3,
        "the replicas",
    )
    eventually(lambda: observer.config(topic=topic, name="retention.ms"), "7654321", "the setting")
    error = refusal(lambda: admin.create_topic(topic=topic, **shape), "a second topic of that name")
    assert re.search("already.?exists", error, re.IGNORECASE), error
    eventually(lambda: topic in admin.topics(), True, "the topic to be listed")
    eventually(lambda: admin.leaders(topic=topic), observer.leaders(topic=topic), "the leaders")
    admin.delete_topic(topic=topic)
    eventually(lambda: topic in observer.topics(), False, "the topic to be listed")


@scenario("topic settings", "topic admin")
def configs(scene):
    admin, topic = scene.client.admin(), scene.topic(configs={"retention.ms": "7654321"})
    setting = {"topic": topic, "name": "retention.ms"}
    eventually(lambda: admin.config(**setting), "7654321", "the setting")
    admin.set_config(**setting, value="8765432")
    eventually(lambda: scene.observer.config(**setting), "8765432", "the changed setting")


@scenario("add partitions", "add partitions")
def add_partitions(scene):
    admin, topic = scene.client.admin(), scene.topic(partitions=2)
    admin.add_partitions(topic=topic, total=5)
    eventually(lambda: len(scene.observer.leaders(topic=topic)), 5, "the number of partitions")
    refusal(lambda: admin.add_partitions(topic=topic, total=3), "taking partitions away")


@scenario("delete records", "delete records")
def delete_records(scene):
    topic, sent = scene.topic(), numbered("record", 10)
    scene.write(topic, sent)
    scene.client.admin().delete_records(topic=topic, offset=4)
    expect(values(scene.contents(topic)), values(sent[4:]), "the records left")


def _member_at_seven(scene):
    topic, group = scene.topic(), scene.name()
    scene.write(topic, numbered("record", 7))
    member = scene.client.reader(topic, group)
    member.through("record-6")
    member.commit()
    settled(scene, group, members=1, partitions=1)
    return topic, group, member


@scenario("list and describe groups", "group admin")
def groups(scene):
    topic, group, _ = _member_at_seven(scene)
    admin = scene.client.admin()
    assert group in admin.groups(), "the group is not listed"
    state, members = admin.group_state(group=group)
    expect((state.lower(), members), ("stable", 1), "the group's state and size")
    expect(admin.group_offset(group=group, topic=topic), 7, "the group's offset")


@scenario("delete group", "group admin", "delete groups")
def delete_group(scene):
    topic, group, member = _member_at_seven(scene)
    member.close()
    eventually(lambda: scene.observer.group_state(group=group), ["EMPTY", 0], "the group's state")
    scene.client.admin().delete_group(group=group)
    scene.await_offsets(group, topic, [-1])
    assert group not in scene.observer.groups(), "the group is still listed"
