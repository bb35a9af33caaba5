"""What Kafka 2.8 answers in its own way. compat/differential holds these against the real one."""

import msgspec
import pytest
import trio
from klamm.protocol.acl import Operation, PatternType, Permission, ResourceType
from klamm.protocol.compression import Codec
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.add_partitions_to_txn import ADD_PARTITIONS_TO_TXN
from klamm.protocol.messages.alter_client_quotas import ALTER_CLIENT_QUOTAS
from klamm.protocol.messages.alter_configs import ALTER_CONFIGS
from klamm.protocol.messages.alter_partition_reassignments import ALTER_PARTITION_REASSIGNMENTS
from klamm.protocol.messages.alter_replica_log_dirs import ALTER_REPLICA_LOG_DIRS
from klamm.protocol.messages.alter_user_scram_credentials import ALTER_USER_SCRAM_CREDENTIALS
from klamm.protocol.messages.create_acls import CREATE_ACLS
from klamm.protocol.messages.create_topics import CREATE_TOPICS
from klamm.protocol.messages.delete_acls import DELETE_ACLS
from klamm.protocol.messages.delete_topics import DELETE_TOPICS
from klamm.protocol.messages.describe_client_quotas import DESCRIBE_CLIENT_QUOTAS
from klamm.protocol.messages.describe_producers import DESCRIBE_PRODUCERS
from klamm.protocol.messages.describe_user_scram_credentials import DESCRIBE_USER_SCRAM_CREDENTIALS
from klamm.protocol.messages.elect_leaders import ELECT_LEADERS
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR
from klamm.protocol.messages.heartbeat import HEARTBEAT
from klamm.protocol.messages.incremental_alter_configs import INCREMENTAL_ALTER_CONFIGS
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.messages.list_groups import LIST_GROUPS
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.offset_delete import OFFSET_DELETE
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.messages.sync_group import SYNC_GROUP
from klamm.protocol.messages.txn_offset_commit import TXN_OFFSET_COMMIT
from klamm.protocol.messages.write_txn_markers import WRITE_TXN_MARKERS
from klamm.protocol.records import Record, build_batch
from klamm.protocol.types import NO_UUID
from support import group_requests as groups
from support.security import ACLS_ON
from support.simulated import fetch_request, produce_request, simulated
from support.transaction_requests import Session

OLD = {"like.kafka": "2.8", "offsets.topic.num.partitions": "1"}
# Everybody may do all that no ACL is about.
GUARDED = OLD | ACLS_ON | {"allow.everyone.if.no.acl.found": "true"}
NONE, INVALID = ErrorCode.NONE, ErrorCode.INVALID_REQUEST
DENIED = ErrorCode.TOPIC_AUTHORIZATION_FAILED


async def ask(cluster, api, **fields):
    """In the newest version that the release has."""
    version = cluster.running[0].services.settings.release.narrow(api.key, api.versions)[-1]
    return await cluster.request(api, msgspec.convert(fields, api.request), version)


async def write(cluster, value, index=0, **options):
    batch = build_batch([Record(None, value)], cluster.now(), **options)
    request = produce_request("t", batch, index, -1)
    [result] = (await cluster.request(PRODUCE, request, 9)).responses[0].partition_responses
    return result.error_code, result.base_offset


def codes(results):
    return [each.error_code for each in results]


def topic(name="t", count=1, factor=1, configs={}):  # noqa: B006
    named = [{"name": key, "value": value} for key, value in configs.items()]
    return {"name": name, "num_partitions": count, "replication_factor": factor, "configs": named}


def acl(name="t", host="*", operation=Operation.READ):
    return {
        "resource_type": ResourceType.TOPIC,
        "resource_name": name,
        "resource_pattern_type": PatternType.LITERAL,
        "principal": "User:somebody-else",
        "host": host,
        "operation": operation,
        "permission_type": Permission.ALLOW,
    }


@simulated(settings=OLD)
async def test_a_new_topics_size_is_checked_before_its_name_and_settings(cluster):
    wanted = [
        topic("..", 0, 0),
        topic(".", factor=2),
        topic("null", configs={"retention.ms": None}),
        *[topic("twice")] * 2,
    ]
    assert codes((await ask(cluster, CREATE_TOPICS, topics=wanted)).topics) == [
        ErrorCode.INVALID_PARTITIONS,
        ErrorCode.INVALID_REPLICATION_FACTOR,
        *[INVALID] * 3,
    ]


@simulated(settings=OLD)
async def test_a_new_topics_settings_come_back_as_parsed(cluster):
    wanted = [topic(configs={"min.cleanable.dirty.ratio": ".5"})]
    [result] = (await ask(cluster, CREATE_TOPICS, topics=wanted, validate_only=True)).topics
    assert {each.name: each.value for each in result.configs}["min.cleanable.dirty.ratio"] == "0.5"
    assert result.topic_id == NO_UUID


@simulated(settings=OLD)
async def test_each_entry_of_a_deletion_is_answered_as_it_was_asked(cluster):
    made = await cluster.create_topic("t")
    both = [{"name": "t"}, {"name": "t", "topic_id": made.id}]
    assert codes((await ask(cluster, DELETE_TOPICS, topics=both)).responses) == [INVALID] * 2
    asked = [{"name": "t"}, {"topic_id": made.id}, {"name": "other"}]
    results = (await ask(cluster, DELETE_TOPICS, topics=asked, timeout_ms=1000)).responses
    assert [(each.name, each.topic_id, each.error_code) for each in results] == [
        ("t", NO_UUID, NONE),
        ("t", made.id, NONE),
        ("other", NO_UUID, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
    ]
    assert "t" not in cluster.image.topics


@simulated(settings=GUARDED)
async def test_rights_on_a_topic_come_first_and_none_on_the_cluster_deletes_it(cluster):
    await cluster.create_topic("t")
    await ask(cluster, CREATE_ACLS, creations=[acl()])
    assert codes((await ask(cluster, DELETE_TOPICS, topics=[{"name": "t"}])).responses) == [DENIED]
    null = {"resource_type": 2, "resource_name": "t", "configs": [{"name": "x", "value": None}]}
    reply = await ask(cluster, INCREMENTAL_ALTER_CONFIGS, resources=[null])
    assert codes(reply.responses) == [DENIED]
    twice = (await ask(cluster, CREATE_TOPICS, topics=[topic()] * 2)).topics
    assert [each.topic_config_error_code for each in twice] == [DENIED] * 2


@simulated(settings=OLD)
async def test_the_last_value_of_a_setting_counts_and_an_unknown_resource_fails_all(cluster):
    await cluster.create_topic("t")
    configs = [{"name": "retention.ms", "value": value} for value in "12"]
    good = {"resource_type": 2, "resource_name": "t", "configs": configs}
    reply = await ask(cluster, ALTER_CONFIGS, resources=[good, good | {"resource_type": 32}])
    assert codes(reply.responses) == [INVALID] * 2 and not cluster.image.configs
    assert codes((await ask(cluster, ALTER_CONFIGS, resources=[good])).responses) == [NONE]
    assert cluster.image.configs[2, "t"] == {"retention.ms": "2"}


@simulated(settings=OLD)
async def test_a_reassignment_raises_the_epoch_and_is_checked_before_its_partition(cluster):
    await cluster.create_topic("t")
    assert await write(cluster, b"before") == (NONE, 0)
    wishes = [[1], [1], [1, 2], None]
    partitions = [{"partition_index": n, "replicas": each} for n, each in enumerate(wishes)]
    asked = [{"name": "t", "partitions": partitions}]
    [result] = (await ask(cluster, ALTER_PARTITION_REASSIGNMENTS, topics=asked)).responses
    assert codes(result.partitions) == [
        NONE,
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.INVALID_REPLICA_ASSIGNMENT,
        ErrorCode.NO_REASSIGNMENT_IN_PROGRESS,
    ]
    assert cluster.image.topics["t"].partitions[0].leader_epoch == 1
    assert await write(cluster, b"after") == (NONE, 1)


@simulated(settings=OLD)
async def test_replies_have_each_partition_once_and_no_empty_topic(cluster):
    asked = [{"topic": "t", "partitions": [0, 0]}, {"topic": "empty", "partitions": []}]
    [result] = (await ask(cluster, ELECT_LEADERS, topic_partitions=asked)).replica_election_results
    assert len(result.partition_result) == 1
    empty = [{"name": "t", "partitions": []}]
    for api in (OFFSET_COMMIT, TXN_OFFSET_COMMIT):
        assert (await ask(cluster, api, group_id="g", topics=empty)).topics == []
    reply = await ask(cluster, ADD_PARTITIONS_TO_TXN, v3_and_below_topics=empty)
    assert reply.results_by_topic_v3_and_below == []


@simulated(settings=OLD)
async def test_quotas_take_effect_in_turn_and_may_limit_nobody(cluster):
    def entry(*pairs):
        ops = [{"key": key, "value": value} for key, value in pairs]
        return {"entity": [{"entity_type": "client-id", "entity_name": "test"}], "ops": ops}

    entries = [
        entry(("producer_byte_rate", 5.0), ("producer_byte_rate", 0.0)),
        entry(("request_percentage", -1.0)),
    ]
    assert codes((await ask(cluster, ALTER_CLIENT_QUOTAS, entries=entries)).entries) == [NONE]
    any_client = [{"entity_type": "client-id", "match_type": 2, "match": "ignored"}]
    reply = await ask(cluster, DESCRIBE_CLIENT_QUOTAS, components=any_client)
    stored = {each.key: each.value for each in reply.entries[0].values}
    assert stored == {"producer_byte_rate": 0, "request_percentage": -1}
    quotas = cluster.running[0].services.quotas
    assert [quotas.bucket(key, "", "test", 0) for key in stored] == [None, None]


@pytest.mark.parametrize(
    ("deleted", "added", "code", "stored"),
    [
        ([], [1, 2], NONE, 2),
        ([1], [1], ErrorCode.DUPLICATE_RESOURCE, 0),
        ([1], [2], ErrorCode.RESOURCE_NOT_FOUND, 0),
        ([], [1, 1, 7], ErrorCode.UNSUPPORTED_SASL_MECHANISM, 0),
    ],
)
@simulated(settings=OLD)
async def test_a_users_scram_mechanisms_change_together(cluster, deleted, added, code, stored):
    secret = {"iterations": 4096, "salt": b"salt", "salted_password": b"p" * 32}
    reply = await ask(
        cluster,
        ALTER_USER_SCRAM_CREDENTIALS,
        deletions=[{"name": "u", "mechanism": each} for each in deleted],
        upsertions=[{"name": "u", "mechanism": each} | secret for each in added],
    )
    assert (codes(reply.results), len(cluster.image.scram_credentials)) == ([code], stored)


@simulated(settings=GUARDED)
async def test_any_host_is_stored_and_a_deleted_acl_is_told_once(cluster):
    assert codes((await ask(cluster, CREATE_ACLS, creations=[acl(host="a/b")])).results) == [NONE]
    everything = dict.fromkeys(("resource_name_filter", "principal_filter", "host_filter"))
    everything |= dict.fromkeys(
        ("resource_type_filter", "pattern_type_filter", "operation", "permission_type"), 1
    )
    filters = [everything | {"operation": -1}, everything, everything]
    results = (await ask(cluster, DELETE_ACLS, filters=filters)).filter_results
    assert codes(results) == [NONE] * 3
    assert [len(each.matching_acls) for each in results] == [0, 1, 0]


@simulated(settings=OLD)
async def test_too_few_replicas_are_named_before_a_bad_batch(cluster):
    await cluster.create_topic("t", configs={"min.insync.replicas": "2", "max.message.bytes": "99"})
    assert await write(cluster, b"x" * 100) == (ErrorCode.NOT_ENOUGH_REPLICAS, -1)
    assert await mark(cluster, 0) == [ErrorCode.NOT_ENOUGH_REPLICAS]


async def mark(cluster, epoch):
    topics = [{"name": "t", "partition_indexes": [0]}]
    marker = {"producer_id": 1, "producer_epoch": epoch, "topics": topics}
    return groups.codes_in((await ask(cluster, WRITE_TXN_MARKERS, markers=[marker])).markers[0])


@simulated(settings=OLD)
async def test_an_old_fetch_from_a_marker_has_the_next_batch_twice(cluster):
    await cluster.create_topic("t")
    await mark(cluster, 0)
    await write(cluster, b"first")
    await write(cluster, b"second")
    for offset, times in ((0, 2), (1, 1)):
        reply = await cluster.request(FETCH, fetch_request("t", offset, 0), 3)
        data = bytes(reply.responses[0].partitions[0].records)
        assert (data.count(b"first"), data.count(b"second")) == (times, 1)


@simulated(settings=OLD)
async def test_an_old_fetch_is_refused_zstd_only_if_the_batch_is_within_its_limit(cluster):
    await cluster.create_topic("t")
    await write(cluster, b"value", codec=Codec.ZSTD)
    for limit, code in ((1, NONE), (1000, ErrorCode.UNSUPPORTED_COMPRESSION_TYPE)):
        request = fetch_request("t", 0, 0)
        request.topics[0].partitions[0].partition_max_bytes = limit
        [result] = (await cluster.request(FETCH, request, 2)).responses[0].partitions
        assert result.error_code == code and not result.records


@simulated(settings=OLD)
async def test_a_marker_with_a_negative_epoch_is_fenced(cluster):
    await cluster.create_topic("t")
    assert await mark(cluster, -2) == [ErrorCode.INVALID_PRODUCER_EPOCH]


@pytest.mark.parametrize("release", ["2.8", "3.9", "4.4"])
def test_before_4_a_producer_stays_fenced_once_its_transaction_is_aborted(release):
    @simulated(settings={"like.kafka": release})
    async def run(cluster):
        async def send(session, request):
            code = session.take(await cluster.request(*request))
            await trio.sleep(1)
            return code

        await cluster.create_topic("t")
        await ask(cluster, FIND_COORDINATOR, key="w", coordinator_keys=["w"], key_type=1)
        await trio.sleep(1)
        old, new = Session("w", 1, None), Session("w", 1, None)
        assert await send(old, old.init()) == await send(old, old.add("t")) == NONE
        assert await send(new, new.init()) == ErrorCode.CONCURRENT_TRANSACTIONS
        expected = NONE if release == "4.4" else ErrorCode.PRODUCER_FENCED
        assert await send(old, old.init()) == expected

    run()


@simulated(settings=GUARDED)
async def test_later_kinds_of_acl_and_illegal_names_are_just_unknown(cluster):
    later = [acl() | {"resource_type": ResourceType.USER}, acl(operation=Operation.CREATE_TOKENS)]
    assert codes((await ask(cluster, CREATE_ACLS, creations=later)).results) == [INVALID] * 2
    reply = await ask(cluster, DESCRIBE_PRODUCERS, topics=[{"name": "", "partition_indexes": [0]}])
    assert groups.codes_in(reply) == [ErrorCode.UNKNOWN_TOPIC_OR_PARTITION]


@simulated(settings=OLD | ACLS_ON)
async def test_a_denied_move_between_directories_repeats_the_request(cluster):
    dirs = [{"path": "/data", "topics": [{"name": "empty", "partitions": []}]}]
    [result] = (await ask(cluster, ALTER_REPLICA_LOG_DIRS, dirs=dirs)).results
    assert result.topic_name == "empty"


async def with_coordinator(cluster):
    await cluster.create_topic("t")
    await ask(cluster, FIND_COORDINATOR, key="g")
    await trio.sleep(1)


@simulated(settings=OLD)
async def test_a_transactional_commit_without_a_producer_takes_effect_at_once(cluster):
    await with_coordinator(cluster)
    topics = [{"name": "t", "partitions": [{"partition_index": 0, "committed_offset": 5}]}]
    fields = {"group_id": "g", "producer_id": -1, "producer_epoch": -1, "topics": topics}
    stranger = await ask(cluster, TXN_OFFSET_COMMIT, member_id="stranger", **fields)
    assert groups.codes_in(stranger) == [ErrorCode.UNKNOWN_MEMBER_ID]
    assert groups.codes_in(await ask(cluster, TXN_OFFSET_COMMIT, **fields)) == [NONE]
    assert groups.offsets_in(await cluster.request(OFFSET_FETCH, groups.fetch("g"), 7)) == {0: 5}


@simulated(settings=OLD)
async def test_a_static_member_keeps_its_topics_and_an_unknown_instance_is_overlooked(cluster):
    async def start(name):
        protocols = {"range": groups.subscription(name)}
        request = groups.join("g", protocols=protocols, group_instance_id="one")
        return await cluster.request(JOIN_GROUP, request, 7)

    await with_coordinator(cluster)
    first = await start("t")
    await cluster.request(SYNC_GROUP, groups.sync("g", first.member_id, 1), 3)
    who = {"group_id": "g", "generation_id": 1, "member_id": (await start("other")).member_id}
    assert (await ask(cluster, HEARTBEAT, group_instance_id="unknown", **who)).error_code == NONE
    topics = [{"name": "t", "partitions": [{"partition_index": 0}]}]
    reply = await ask(cluster, OFFSET_DELETE, group_id="g", topics=topics)
    assert groups.codes_in(reply) == [ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC]


@simulated(settings=OLD)
async def test_a_groups_state_must_be_spelt_exactly(cluster):
    await with_coordinator(cluster)
    await cluster.request(OFFSET_COMMIT, groups.commit("g", "t", {0: 1}), 8)
    for state, count in (("Empty", 1), ("empty", 0)):
        assert len((await ask(cluster, LIST_GROUPS, states_filter=[state])).groups) == count


@simulated(settings=OLD)
async def test_a_group_outlasts_the_deletion_of_its_pending_offsets(cluster):
    await with_coordinator(cluster)
    topics = [{"name": "t", "partitions": [{"partition_index": 0}]}]
    reply = await ask(cluster, TXN_OFFSET_COMMIT, group_id="g", producer_id=1, topics=topics)
    assert groups.codes_in(reply) == [NONE]
    await ask(cluster, OFFSET_DELETE, group_id="g", topics=topics)
    assert len((await ask(cluster, LIST_GROUPS)).groups) == 1


async def in_transaction(cluster):
    """A session that has added the topic, and the function that sends its requests."""
    await cluster.create_topic("t")
    await ask(cluster, FIND_COORDINATOR, key="w", key_type=1)
    await trio.sleep(1)
    session = Session("w", 1, cluster.now)

    async def send(request):
        return session.take(await cluster.request(*request.at(3)))

    assert await send(session.init()) == await send(session.add("t")) == NONE
    return session, send


async def write_with_the_next_epoch(session, send):
    session.epoch += 1
    assert await send(session.produce("t", b"early")) == NONE
    session.epoch -= 1


@simulated(settings=OLD)
async def test_a_transaction_never_ends_if_a_partition_fences_its_marker(cluster):
    session, send = await in_transaction(cluster)
    await write_with_the_next_epoch(session, send)
    assert await send(session.end(True)) == NONE
    await trio.sleep(60)
    assert await send(session.end(True)) == ErrorCode.CONCURRENT_TRANSACTIONS
    await cluster.running[0].restart()  # It does not hold up a stop.


@simulated(settings=OLD)
async def test_the_coordinators_abort_ends_a_write_in_the_marker_epoch(cluster):
    session, send = await in_transaction(cluster)
    await write_with_the_next_epoch(session, send)
    assert await send(session.init()) == ErrorCode.CONCURRENT_TRANSACTIONS
    await trio.sleep(1)
    assert await write(cluster, b"after the marker") == (NONE, 2)


@simulated(settings=OLD)
async def test_a_transaction_that_is_ending_is_concurrent_to_either_verdict(cluster):
    session, send = await in_transaction(cluster)
    assert await send(session.end(False)) == NONE
    assert await send(session.end(True)) == ErrorCode.CONCURRENT_TRANSACTIONS


@simulated(settings=OLD)
async def test_an_empty_name_has_no_settings_and_no_quotas(cluster):
    reply = await ask(cluster, INCREMENTAL_ALTER_CONFIGS, resources=[{"resource_type": 2}])
    assert codes(reply.responses) == [INVALID]
    nobody = [{"entity_type": "user", "match": ""}]
    reply = await ask(cluster, DESCRIBE_CLIENT_QUOTAS, components=nobody, strict=True)
    assert reply.error_code == ErrorCode.UNKNOWN_SERVER_ERROR


@simulated(settings=OLD | ACLS_ON)
async def test_a_denied_description_of_users_has_no_results(cluster):
    reply = await ask(cluster, DESCRIBE_USER_SCRAM_CREDENTIALS, users=[{"name": "u"}])
    assert (reply.error_code, reply.results) == (ErrorCode.CLUSTER_AUTHORIZATION_FAILED, [])


@simulated(settings=OLD)
async def test_a_partition_that_only_had_news_goes_to_the_back_of_its_session(cluster):
    async def served(**fields):
        reply = await ask(cluster, FETCH, max_bytes=1, **fields)
        parts = [each for topic in reply.responses for each in topic.partitions]
        return reply.session_id, [each.partition_index for each in parts if each.records]

    await cluster.create_topic("t", 2)
    wanted = [{"topic": "t", "partitions": [{"partition": n} for n in (0, 1)]}]
    session, _ = await served(session_epoch=0, topics=wanted)
    for index in (0, 1):
        await write(cluster, b"new", index)
    for epoch in (1, 2):  # Partition 1 tells of its new end in the first reply.
        assert await served(session_id=session, session_epoch=epoch) == (session, [0])
