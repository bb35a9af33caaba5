"""The ways in which releases of Kafka, and Klamm itself, answer the same request differently.

Each has one flag, which is false in the newest Kafka. `releases.py` says who sets which.
"""

import msgspec


class Behaviours(msgspec.Struct, frozen=True, kw_only=True):
    # Klamm's own. It answers sooner than Kafka, and waits where Kafka has the client retry.

    #: FindCoordinator waits for the internal topic that it creates, and a request to a
    #: coordinator waits for its state to load.
    waits_for_coordinator: bool = False
    #: The Metadata reply that creates a topic has that topic, and does not call it unknown.
    describes_topic_that_it_creates: bool = False
    #: An internal topic gets as many replicas as there are brokers, if a setting asks for more.
    fits_internal_topics_to_cluster: bool = False
    #: While a group is changing, its members are told to send heartbeats more often.
    quickens_heartbeats: bool = False
    #: A pattern's topics are looked up in the heartbeat that brings the pattern.
    matches_patterns_at_once: bool = False
    #: A share group's partitions are assigned before their state has been stored.
    assigns_shares_at_once: bool = False
    #: A transaction ends with no pause, and a request that meets one that is ending waits.
    hides_concurrent_transactions: bool = False
    #: A producer's retry of an epoch bump is still recognised after the coordinator has moved.
    remembers_epoch_bumps: bool = False
    #: A dead letter waits for a topic that is out of reach or unfit, and is never dropped.
    waits_for_dead_letter_topic: bool = False
    #: A consumer-protocol group's offsets are kept from when its last member left, as a classic
    #: group's are, and not from their commit.
    keeps_offsets_after_last_member: bool = False

    # Kafka before 4.0

    #: Some replies have an older shape, which `api/older_releases.py` gives them.
    mends_replies: bool = False
    #: Produce before version 3 is served, and not only advertised.
    takes_old_record_formats: bool = False
    #: A Fetch in such a format that starts at a marker has the next batch twice.
    repeats_batch_after_marker: bool = False
    #: A Fetch before version 3 gets nothing, and no error, for a zstd batch beyond its limit.
    overlooks_cut_zstd: bool = False
    #: A SCRAM client may repeat its own nonce before the broker's, as old librdkafka does.
    takes_doubled_scram_nonce: bool = False
    #: min.insync.replicas may be set for one broker, and is not always set for the cluster.
    has_min_isr_per_broker: bool = False
    #: Groups have no settings, and so no rights to describe or alter them.
    lacks_group_settings: bool = False
    #: UpdateFeatures gives each feature an answer of its own, not one for the whole request.
    answers_each_feature: bool = False
    #: A partition that ListOffsets names twice is answered twice.
    repeats_listed_offsets: bool = False
    #: A commit that is too large gets INVALID_COMMIT_OFFSET_SIZE, not UNKNOWN_SERVER_ERROR.
    names_oversized_commits: bool = False
    #: An OffsetFetch that names no group is never answered.
    ignores_empty_offset_fetch: bool = False
    #: A static member that restarts with other topics counts as subscribed to its old ones.
    keeps_topics_until_rebalance: bool = False
    #: An ACL may have an empty or malformed host, with which it matches nobody.
    stores_any_acl_host: bool = False
    #: A group with no members and no offsets goes at once, not at the next expiry.
    drops_idle_groups_at_once: bool = False
    #: A transactional id that starts afresh still shows when its last transaction began.
    keeps_last_transaction_start: bool = False
    #: A producer whose transaction the coordinator has aborted cannot ask for a new epoch.
    fences_aborted_producers: bool = False

    # Kafka 3.9 alone

    #: A change of broker settings has its values checked before the caller's rights.
    validates_configs_before_rights: bool = False

    # Kafka 2.8

    #: Some requests are read and checked in another way, which `api/older_requests.py` imitates.
    answers_as_on_zookeeper: bool = False
    #: OffsetCommit and OffsetFetch serve version 0 even with no ZooKeeper to keep its offsets.
    serves_zookeeper_offsets: bool = False
    #: UpdateFeatures refuses every feature as unknown.
    lacks_features: bool = False
    #: DescribeLogDirs also lists the topics of which no partition was asked for.
    lists_every_topic_in_log_dirs: bool = False
    #: A topic that Metadata is creating gets LEADER_NOT_AVAILABLE, not UNKNOWN_TOPIC_OR_PARTITION.
    reports_new_topic_as_leaderless: bool = False
    #: To ListOffsets, a negative time that it does not know is just a time long ago.
    takes_any_negative_time: bool = False
    #: With acks=all, min.insync.replicas counts even if the partition has fewer replicas.
    demands_min_isr_beyond_replicas: bool = False
    #: An ACL's resource cannot have a slash in its name, which would be a path in ZooKeeper.
    refuses_slash_in_acls: bool = False
    #: A transaction never ends if its producer has written with an epoch that it was not given.
    stalls_at_fenced_marker: bool = False
    #: A quota may be zero or less, and then limits nobody.
    stores_quotas_without_effect: bool = False
    #: One request may change several SCRAM mechanisms of a user.
    alters_scram_mechanisms_together: bool = False
    #: A reassignment raises the leader epoch, even one that moves nothing.
    reassigns_in_new_epoch: bool = False
    #: A classic group overlooks an instance id that it does not know. Of a transactional commit it
    #: checks the member and the generation each only if given, and one without a producer id
    #: takes effect at once.
    checks_members_loosely: bool = False
    #: A bad value in a change of settings gets INVALID_REQUEST, not INVALID_CONFIG.
    calls_bad_configs_invalid_requests: bool = False
    #: A change of a topic's settings looks for the topic first, even one with no name.
    finds_topic_before_checking_configs: bool = False
