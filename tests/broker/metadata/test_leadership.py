"""Who may lead: the ISR, eligible replicas, restarts and reassignments."""

from random import Random
from typing import Any

import pytest
from klamm.broker.config.changes import Action
from klamm.broker.controller.configs import alter_configs
from klamm.broker.controller.partitions import (
    cancel_reassignment,
    elect_any,
    elect_preferred,
    reassign,
)
from klamm.broker.controller.topics import NewTopic
from klamm.broker.metadata.decisions import fence
from klamm.broker.metadata.encoding import (
    UnreadableMetadata,
    decode_entry,
    decode_snapshot,
    encode_entry,
    encode_snapshot,
)
from klamm.broker.metadata.image import MIN_ISR, NO_LEADER, ConfigKind
from klamm.broker.metadata.isr import change_isr, resign
from klamm.broker.metadata.records import ClusterCreated, ConfigsChanged, TopicDeleted
from klamm.broker.metadata.security import Acl, ScramCredential
from klamm.protocol.errors import KafkaError
from msgspec import defstruct, msgpack, structs
from support.images import Metadata


def test_fencing_the_leader_elects_the_next_in_sync_replica():
    m = Metadata().with_topic(1, 2, 3)
    m.set_isr(1, 3)
    m.fence(1)
    assert (m.partition.leader, m.partition.isr, m.partition.leader_epoch) == (3, (3,), 1)


def test_untouched_topics_keep_their_identity():
    m = Metadata().with_topic(1, 2)
    before = m.image.topics["t"]
    m.fence(3)
    m.register(3)
    assert m.image.topics["t"] is before


def test_an_intact_restart_keeps_the_isr_under_a_new_leader_epoch():
    m = Metadata().with_topic(1, 2, 3)
    m.register(1)
    assert (m.partition.leader, m.partition.isr, m.partition.leader_epoch) == (1, (1, 2, 3), 1)


def test_the_last_leader_that_lost_its_tail_waits_for_an_eligible_replica():
    m = Metadata(min_isr=2).with_topic(1, 2, 3)
    for node in (3, 2, 1):
        m.fence(node)
    m.register(1, lost=True)
    m.register(3)
    assert (m.partition.leader, m.partition.eligible) == (NO_LEADER, (2,))
    m.register(2)
    assert m.partition.leader == 2


def test_a_lower_minimum_ends_eligibility():
    m = Metadata(min_isr=2).with_topic(1, 2)
    m.fence(2)
    assert m.partition.eligible == (2,)
    m.add(ConfigsChanged(ConfigKind.BROKER, "", {MIN_ISR: "1"}))
    assert m.partition.eligible == ()


@pytest.mark.parametrize("how", ["lost", "wiped"])
def test_a_lone_replica_always_leads_again(how):
    m = Metadata(1).with_topic(1)
    m.register(1, **{how: True})
    assert (m.partition.leader, m.partition.leader_epoch) == (1, 1)


def test_a_wiped_last_leader_leads_only_if_asked_to_or_all_are_wiped():
    m = Metadata().with_topic(1, 2)
    m.fence(2)
    m.register(1, wiped=True)
    m.register(2)
    assert m.partition.leader == NO_LEADER
    assert elect_any(m.image, "t", 0).reply.leader == 2
    m.register(2, wiped=True)
    assert m.partition.leader == 1


def test_an_old_epoch_cannot_fence_a_broker():
    m = Metadata()
    old = m.image.brokers[1].epoch
    m.register(1)
    m.decide(fence, {1: old})
    assert m.image.is_live(1)


def test_the_isr_refuses_fenced_and_restarted_brokers_and_stale_leaders():
    m = Metadata().with_topic(1, 2, 3)
    old = m.image.brokers[3].epoch
    m.fence(2, 3)
    m.register(3, wiped=True)
    for members, epochs in [((1, 2), {}), ((1, 3), {3: old}), ((1, 3), {3: -1})]:
        with pytest.raises(KafkaError, match="INELIGIBLE_REPLICA"):
            m.set_isr(*members, epochs=epochs)
    topic_id = m.image.topics["t"].id
    with pytest.raises(KafkaError, match="INVALID_UPDATE_VERSION"):
        change_isr(m.image, topic_id, 0, 1, 0, 0, {1: -1})
    with pytest.raises(KafkaError, match="FENCED_LEADER_EPOCH"):
        change_isr(m.image, topic_id, 0, 2, 0, m.partition.partition_epoch, {2: -1})


def test_a_reassignment_ends_when_its_new_replicas_are_in_sync():
    m = Metadata(4).with_topic(1, 2)
    m.decide(reassign, "t", 0, [3, 4])
    m.set_isr(1, 2, 3)
    assert (m.partition.replicas, m.partition.leader) == ((3, 4, 1, 2), 1)
    m.set_isr(1, 2, 3, 4)
    assert (m.partition.replicas, m.partition.leader, m.partition.is_moving) == ((3, 4), 3, False)


def test_cancelling_restores_the_replicas_unless_only_new_ones_are_in_sync():
    m = Metadata(4).with_topic(1, 2)
    m.decide(reassign, "t", 0, [3, 4])
    m.set_isr(1, 2, 3)
    assert cancel_reassignment(m.image, "t", 0).reply.replicas == (1, 2)
    m.fence(1, 2)
    with pytest.raises(KafkaError, match="unclean"):
        cancel_reassignment(m.image, "t", 0)


@pytest.mark.parametrize("text", [" 2", "+02", "2\x1f"])
def test_every_spelling_of_the_minimum_that_is_accepted_can_be_applied(text):
    m = Metadata()
    edits = [(MIN_ISR, Action.SET, text)]
    m.decide(alter_configs, m.settings, ConfigKind.BROKER, "", edits, replace_all=False)
    m.with_topic(1, 2).fence(2)
    assert m.partition.eligible == (2,)


def with_one_more_field(struct):
    fields = [(name, Any) for name in (*struct.__struct_fields__, "newer")]
    config = struct.__struct_config__
    options = {"array_like": config.array_like, "tag": config.tag, "frozen": True}
    return defstruct("Newer", fields, **options)(*structs.astuple(struct), 1)


def test_a_field_of_a_newer_version_is_refused_at_any_depth():
    m = Metadata().with_topic(1)
    broker, topic = m.image.brokers[1], m.image.topics["t"]
    endpoints = {"A": with_one_more_field(broker.endpoints["PLAINTEXT"])}
    for change in (
        {"brokers": {1: with_one_more_field(broker)}},
        {"brokers": {1: structs.replace(broker, endpoints=endpoints)}},
        {"topics": {"t": with_one_more_field(topic)}},
        {"topics": {"t": structs.replace(topic, partitions=[with_one_more_field(m.partition)])}},
        {"acls": [with_one_more_field(Acl(2, "t", 3, "User:a", "*", 3, 3))]},
        {"scram_credentials": {("a", "b"): with_one_more_field(ScramCredential(b"", 1, b"", b""))}},
    ):
        with pytest.raises(UnreadableMetadata):
            decode_snapshot(encode_snapshot(structs.replace(m.image, **change)))
    with pytest.raises(UnreadableMetadata):
        decode_entry(b"\0" + msgpack.encode([1, [], "newer"]))


def test_snapshots_round_trip_and_unknown_records_are_refused():
    m = Metadata().with_topic(1, 2, **{"retention.ms": "5"})
    gone, _ = m.create(NewTopic("gone", 3), NewTopic("wide", 2000, 3))
    m.add(TopicDeleted(gone.id))
    assert decode_snapshot(encode_snapshot(m.image)) == m.image
    assert (m.image.partition_count, list(m.image.deleted_topics)) == (2001, [gone.id])
    with pytest.raises(UnreadableMetadata):
        decode_entry(encode_entry(1, [ClusterCreated("x")]).replace(b"Created", b"Renamed"))


@pytest.mark.parametrize("min_isr", [1, 2, 3])
def test_whoever_is_in_sync_or_eligible_has_every_committed_record(min_isr):
    for seed in range(60):
        random, m = Random(seed), Metadata(4, min_isr=min_isr).with_topic(1, 2, 3)
        complete = {1, 2, 3}
        for _ in range(60):
            node, step, now = random.randint(1, 4), random.randrange(8), m.partition
            try:
                if step == 0:
                    m.fence(node)
                elif step == 1:
                    m.register(node)
                elif step == 2 and complete - {node}:
                    complete.discard(node)
                    m.register(node, wiped=True)
                elif step == 3:
                    m.decide(reassign, "t", 0, random.sample(range(1, 5), random.randint(1, 4)))
                elif step == 4:
                    m.decide(random.choice([elect_preferred, cancel_reassignment]), "t", 0)
                elif step == 5:
                    m.decide(resign, m.image.topics["t"].id, 0, node, False)
                elif now.leader != NO_LEADER:
                    m.set_isr(*sorted({now.leader} | (set(now.isr) ^ {node})))
                    complete |= {node} - set(now.isr)
            except KafkaError:
                continue
            now = m.partition
            if set(now.emptied) | ({node} if step == 2 else set()) >= set(now.replicas):
                break  # every copy is gone
            assert {*now.isr, *now.eligible} <= complete & set(now.replicas), seed
            assert all(map(m.image.is_live, now.isr))
            assert now.leader in now.isr or (now.leader == NO_LEADER and not now.isr)
            if len(now.isr) >= min(min_isr, len(now.replicas)):
                complete = set(now.isr)  # the leader commits
