"""A transaction commits offsets only for a member that is up to date (KIP-447, KIP-848)."""

from harness.members.groups import Consumer, await_coordinator
from klamm.protocol.errors import ErrorCode as Code


def test_a_commit_names_a_current_member_or_none(producer, wire, log, group):
    await_coordinator(wire, group)
    writer = producer(1)
    writer.do(writer.add_offsets(group))

    def codes(*member):
        """In a version that knows only generations, and in one that knows epochs."""
        ask = writer.commit_offset(group, log.name, 1, *member)
        ask.request.topics[0].topic_id = log.id
        return writer.ask(ask.at(4)), writer.ask(ask.at(6))

    assert codes("member", 1) == (Code.ILLEGAL_GENERATION, Code.GROUP_ID_NOT_FOUND)
    member = Consumer(wire, group, log.name)
    member.await_partitions(1)
    assert codes("stranger", member.epoch) == (Code.UNKNOWN_MEMBER_ID,) * 2
    assert codes(member.id, member.epoch - 1) == (Code.ILLEGAL_GENERATION, Code.STALE_MEMBER_EPOCH)
    assert codes(member.id, member.epoch) == codes() == (Code.NONE,) * 2
    writer.finish(False)
