"""Which member a fetching connection is taken for, where all have the same client id."""

from types import SimpleNamespace as Fake

import pytest
from klamm.broker.api.caller import Caller
from klamm.broker.monitoring.consumers import Consumers

IMAGE = Fake(topics={"orders": Fake(name="orders", partitions=[None])}, topics_by_id={})


def connection():
    return Caller(Fake(cluster=Fake(image=IMAGE)), "", ("127.0.0.1", 1), ("127.0.0.1", 2))


@pytest.mark.parametrize(
    ("groups", "member_id"),
    [(["a"], "0"), (["a", "a"], "1"), (["a", "b"], None)],
    ids=["alone", "handed over before the first fetch", "in doubt"],
)
def test_a_fetch_belongs_to_the_only_member_that_was_about_to_start(groups, member_id):
    consumers = Consumers()
    no_offset = Fake(partition_index=0, error_code=0, committed_offset=-1)
    for number, group in enumerate(groups):
        caller, request = connection(), Fake(group_id=group, member_id=str(number))
        consumers.note_member(caller, request, None)
        response = Fake(groups=[], topics=[Fake(name="orders", partitions=[no_offset])])
        consumers.note_offsets(caller, request, response)
    wanted = Fake(topic="orders", topic_id=None, partitions=[Fake(partition=0, fetch_offset=3)])
    consumers.note_fetch(fetcher := connection(), Fake(topics=[wanted]))
    member = consumers.of(fetcher).starts["orders"][0].member
    assert (member and member.member_id) == member_id
