"""Writing and reading."""

from harness.requests import LATEST, Topic, batch, values

from . import case


@case
def a_record_comes_back(twin):
    topic = Topic.create(twin, name=twin.name("topic"))
    topic.append(batch(b"hello"))
    assert values(topic.fetch(0)) == [b"hello"]
    assert topic.list_offset(LATEST).offset == 1
