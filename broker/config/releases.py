"""The releases of Apache Kafka that `like.kafka` names: their APIs, defaults and behaviours.

compat/config_tests/test_releases.py holds each against the real one.
"""

from collections.abc import Mapping
from typing import Literal

import msgspec
from msgspec.structs import replace

from .behaviours import Behaviours
from .values import LONG_MAX


class Release(msgspec.Struct, frozen=True, kw_only=True):
    number: tuple[int, int]
    behaviour: Behaviours = Behaviours()
    #: Which table of `keys/topic.py` it has.
    topic_table: Literal["newest", "older", "oldest"] = "newest"
    #: The first and last version of each API, by key, where Klamm itself serves more.
    apis: Mapping[int, tuple[int, int]] = {}
    absent_apis: frozenset[int] = frozenset()
    #: The lowest level of each feature, and the highest, at which a new cluster starts.
    features: Mapping[str, tuple[int, int]]
    #: Defaults of broker settings, where Klamm's own differ.
    defaults: Mapping[str, str] = {}
    #: How the names of the broker and topic settings begin that it does not have.
    absent_keys: tuple[str, ...] = ()

    def narrow(self, key: int, versions: range) -> range:
        """Those of an API's `versions` that this release has."""
        if key in self.absent_apis:
            return range(0)
        first, last = self.apis.get(key, (versions[0], versions[-1]))
        return range(max(first, versions.start), min(last + 1, versions.stop))

    def has_key(self, name: str) -> bool:
        return not name.startswith(self.absent_keys)


# User interfaces read metadata.version to learn which release a broker matches.
_FEATURES = {
    "metadata.version": (33, 33),
    "transaction.version": (0, 2),
    "group.version": (0, 1),
    "share.version": (0, 2),
    "streams.version": (0, 1),
    "eligible.leader.replicas.version": (1, 1),
}

_DEFAULTS = {
    "group.initial.rebalance.delay.ms": "3000",
    "group.min.session.timeout.ms": "6000",
    "group.consumer.min.session.timeout.ms": "45000",
    "group.consumer.min.heartbeat.interval.ms": "5000",
    "group.consumer.assignment.interval.ms": "1000",
    "group.share.min.session.timeout.ms": "45000",
    "group.share.min.heartbeat.interval.ms": "5000",
    "group.share.min.record.lock.duration.ms": "15000",
    "group.share.assignment.interval.ms": "1000",
    "group.streams.min.session.timeout.ms": "45000",
    "group.streams.min.heartbeat.interval.ms": "5000",
    "group.streams.assignment.interval.ms": "1000",
    "group.streams.initial.rebalance.delay.ms": "3000",
    "offsets.topic.segment.bytes": "104857600",
    "share.coordinator.state.topic.segment.bytes": "104857600",
    "transaction.state.log.segment.bytes": "104857600",
}

_REMOVED_IN_4 = (
    "log.message.downconversion.",
    "log.message.format.",
    "log.message.timestamp.difference.",
)

_BEFORE_4 = Behaviours(
    mends_replies=True,
    repeats_batch_after_marker=True,
    overlooks_cut_zstd=True,
    takes_old_record_formats=True,
    takes_doubled_scram_nonce=True,
    has_min_isr_per_broker=True,
    lacks_group_settings=True,
    answers_each_feature=True,
    repeats_listed_offsets=True,
    names_oversized_commits=True,
    ignores_empty_offset_fetch=True,
    keeps_topics_until_rebalance=True,
    stores_any_acl_host=True,
    drops_idle_groups_at_once=True,
    keeps_last_transaction_start=True,
    fences_aborted_producers=True,
)

#: Klamm when it is like no release: the newest one, but quicker, and with the older API versions.
KLAMM = Release(
    number=(4, 4),
    behaviour=Behaviours(
        waits_for_coordinator=True,
        describes_topic_that_it_creates=True,
        fits_internal_topics_to_cluster=True,
        quickens_heartbeats=True,
        matches_patterns_at_once=True,
        assigns_shares_at_once=True,
        hides_concurrent_transactions=True,
        remembers_epoch_bumps=True,
        waits_for_dead_letter_topic=True,
        keeps_offsets_after_last_member=True,
        takes_old_record_formats=True,
        takes_doubled_scram_nonce=True,
    ),
    features=_FEATURES,
    absent_keys=_REMOVED_IN_4,
)

_4_4 = Release(
    number=(4, 4),
    apis={
        1: (4, 18),  # Fetch
        2: (1, 11),  # ListOffsets
        8: (2, 10),  # OffsetCommit
        9: (1, 10),  # OffsetFetch
        19: (2, 7),  # CreateTopics
        20: (1, 6),  # DeleteTopics
        23: (2, 4),  # OffsetForLeaderEpoch
        27: (1, 2),  # WriteTxnMarkers
        29: (1, 3),  # DescribeAcls
        30: (1, 3),  # CreateAcls
        31: (1, 3),  # DeleteAcls
        32: (1, 4),  # DescribeConfigs
        34: (1, 2),  # AlterReplicaLogDirs
        35: (1, 5),  # DescribeLogDirs
        38: (1, 3),  # CreateDelegationToken
        39: (1, 2),  # RenewDelegationToken
        40: (1, 2),  # ExpireDelegationToken
        41: (1, 3),  # DescribeDelegationToken
    },
    features=_FEATURES,
    defaults=_DEFAULTS,
    absent_keys=_REMOVED_IN_4,
)

_3_9 = Release(
    number=(3, 9),
    behaviour=replace(_BEFORE_4, validates_configs_before_rights=True),
    topic_table="older",
    apis={
        0: (0, 11),  # Produce
        1: (0, 17),  # Fetch
        2: (0, 9),  # ListOffsets
        3: (0, 12),  # Metadata
        8: (0, 9),  # OffsetCommit
        9: (0, 9),  # OffsetFetch
        15: (0, 5),  # DescribeGroups
        18: (0, 4),  # ApiVersions
        26: (0, 4),  # EndTxn
        27: (0, 1),  # WriteTxnMarkers
        28: (0, 4),  # TxnOffsetCommit
        35: (0, 4),  # DescribeLogDirs
        42: (0, 2),  # DeleteGroups
        45: (0, 0),  # AlterPartitionReassignments
        57: (0, 1),  # UpdateFeatures
        60: (0, 1),  # DescribeCluster
        66: (0, 1),  # ListTransactions
        68: (0, 0),  # ConsumerGroupHeartbeat
        69: (0, 0),  # ConsumerGroupDescribe
        74: (0, 0),  # ListConfigResources
    },
    absent_apis=frozenset(range(76, 93)),  # share groups
    features={"metadata.version": (21, 21)},
    defaults=_DEFAULTS
    | {
        "group.share.partition.max.record.locks": "200",
        "log.message.timestamp.after.max.ms": str(LONG_MAX),
    },
    absent_keys=(
        "errors.deadletterqueue.",
        "group.consumer.assignment.",
        "group.consumer.max.assignment.",
        "group.consumer.migration.",
        "group.consumer.min.assignment.",
        "group.share.assignment.",
        "group.share.max.assignment.",
        "group.share.max.delivery.",
        "group.share.max.partition.",
        "group.share.max.share.",
        "group.share.min.assignment.",
        "group.share.min.delivery.",
        "group.share.min.partition.",
        "group.streams.",
        "log.remote.",
        "max.decompressed.",
        "remote.copy.lag.",
        "share.coordinator.",
    ),
)

_2_8 = Release(
    number=(2, 8),
    behaviour=replace(
        _BEFORE_4,
        answers_as_on_zookeeper=True,
        serves_zookeeper_offsets=True,
        lacks_features=True,
        lists_every_topic_in_log_dirs=True,
        reports_new_topic_as_leaderless=True,
        takes_any_negative_time=True,
        demands_min_isr_beyond_replicas=True,
        refuses_slash_in_acls=True,
        stalls_at_fenced_marker=True,
        stores_quotas_without_effect=True,
        alters_scram_mechanisms_together=True,
        reassigns_in_new_epoch=True,
        checks_members_loosely=True,
        calls_bad_configs_invalid_requests=True,
        finds_topic_before_checking_configs=True,
    ),
    topic_table="oldest",
    apis={
        **_3_9.apis,
        0: (0, 9),  # Produce
        1: (0, 12),  # Fetch
        2: (0, 6),  # ListOffsets
        3: (0, 11),  # Metadata
        8: (0, 8),  # OffsetCommit
        9: (0, 7),  # OffsetFetch
        10: (0, 3),  # FindCoordinator
        11: (0, 7),  # JoinGroup
        13: (0, 4),  # LeaveGroup
        16: (0, 4),  # ListGroups
        18: (0, 3),  # ApiVersions
        22: (0, 4),  # InitProducerId
        24: (0, 3),  # AddPartitionsToTxn
        25: (0, 3),  # AddOffsetsToTxn
        26: (0, 3),  # EndTxn
        28: (0, 3),  # TxnOffsetCommit
        29: (0, 2),  # DescribeAcls
        30: (0, 2),  # CreateAcls
        31: (0, 2),  # DeleteAcls
        35: (0, 2),  # DescribeLogDirs
        38: (0, 2),  # CreateDelegationToken
        41: (0, 2),  # DescribeDelegationToken
        57: (0, 0),  # UpdateFeatures
        60: (0, 0),  # DescribeCluster
    },
    absent_apis=frozenset((55, *range(62, 93))),
    features={},
    defaults={
        **_3_9.defaults,
        "log.message.format.version": "2.8-IV1",
        "transaction.partition.verification.enable": "false",
    },
    absent_keys=(
        *_3_9.absent_keys,
        "compression.gzip.",
        "compression.lz4.",
        "compression.zstd.",
        "controller.listener.",
        "group.consumer.",
        "group.share.",
        "local.retention.",
        "log.local.",
        "log.message.timestamp.after.",
        "log.message.timestamp.before.",
        "max.request.partition.",
        "message.timestamp.after.",
        "message.timestamp.before.",
        "node.id",
        "producer.id.",
        "remote.",
        "sasl.oauthbearer.",
        "transaction.partition.",
    ),
)

RELEASES = {"2.8": _2_8, "3.9": _3_9, "4.4": _4_4, "4.x": _4_4}
