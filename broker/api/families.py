"""Where each API's handler is. A module is imported when a request first needs it.

ApiVersions answers from here, before any of them is loaded. `handles` refuses a handler that
differs from its row.
"""

#: By key: the module, and the first and the last version.
FAMILIES: dict[int, tuple[str, int, int]] = {
    0: ("produce.handler", 0, 13),  # Produce
    1: ("fetch.handler", 0, 18),  # Fetch
    2: ("fetch.log_offsets", 0, 11),  # ListOffsets
    3: ("discovery.metadata", 0, 13),  # Metadata
    8: ("groups.offset_commit", 0, 10),  # OffsetCommit
    9: ("groups.offset_fetch", 0, 10),  # OffsetFetch
    10: ("discovery.find_coordinator", 0, 6),  # FindCoordinator
    11: ("groups.members", 0, 9),  # JoinGroup
    12: ("groups.members", 0, 4),  # Heartbeat
    13: ("groups.members", 0, 5),  # LeaveGroup
    14: ("groups.members", 0, 5),  # SyncGroup
    15: ("groups.admin", 0, 6),  # DescribeGroups
    16: ("groups.admin", 0, 5),  # ListGroups
    17: ("security.sasl", 0, 1),  # SaslHandshake
    18: ("versions", 0, 5),  # ApiVersions
    19: ("admin.topics", 0, 7),  # CreateTopics
    20: ("admin.topics", 0, 6),  # DeleteTopics
    21: ("fetch.log_offsets", 0, 2),  # DeleteRecords
    22: ("transactions.producer_ids", 0, 5),  # InitProducerId
    23: ("fetch.log_offsets", 0, 4),  # OffsetForLeaderEpoch
    24: ("transactions.steps", 0, 5),  # AddPartitionsToTxn
    25: ("transactions.steps", 0, 4),  # AddOffsetsToTxn
    26: ("transactions.steps", 0, 5),  # EndTxn
    27: ("transactions.steps", 0, 2),  # WriteTxnMarkers
    28: ("groups.offset_commit", 0, 6),  # TxnOffsetCommit
    29: ("security.acls", 0, 3),  # DescribeAcls
    30: ("security.acls", 0, 3),  # CreateAcls
    31: ("security.acls", 0, 3),  # DeleteAcls
    32: ("admin.describe_configs", 0, 4),  # DescribeConfigs
    33: ("admin.alter_configs", 0, 2),  # AlterConfigs
    34: ("admin.log_dirs", 0, 2),  # AlterReplicaLogDirs
    35: ("admin.log_dirs", 0, 5),  # DescribeLogDirs
    36: ("security.sasl", 0, 2),  # SaslAuthenticate
    37: ("admin.topics", 0, 3),  # CreatePartitions
    38: ("security.tokens", 0, 3),  # CreateDelegationToken
    39: ("security.tokens", 0, 2),  # RenewDelegationToken
    40: ("security.tokens", 0, 2),  # ExpireDelegationToken
    41: ("security.tokens", 0, 3),  # DescribeDelegationToken
    42: ("groups.admin", 0, 3),  # DeleteGroups
    43: ("admin.elections", 0, 2),  # ElectLeaders
    44: ("admin.alter_configs", 0, 1),  # IncrementalAlterConfigs
    45: ("admin.reassignments", 0, 1),  # AlterPartitionReassignments
    46: ("admin.reassignments", 0, 0),  # ListPartitionReassignments
    47: ("groups.offset_commit", 0, 0),  # OffsetDelete
    48: ("security.quotas", 0, 1),  # DescribeClientQuotas
    49: ("security.quotas", 0, 1),  # AlterClientQuotas
    50: ("security.scram_users", 0, 0),  # DescribeUserScramCredentials
    51: ("security.scram_users", 0, 0),  # AlterUserScramCredentials
    55: ("discovery.quorum", 0, 2),  # DescribeQuorum
    57: ("admin.features", 0, 2),  # UpdateFeatures
    60: ("discovery.brokers", 0, 2),  # DescribeCluster
    61: ("transactions.admin", 0, 0),  # DescribeProducers
    64: ("discovery.brokers", 0, 0),  # UnregisterBroker
    65: ("transactions.admin", 0, 0),  # DescribeTransactions
    66: ("transactions.admin", 0, 2),  # ListTransactions
    68: ("groups.members", 0, 1),  # ConsumerGroupHeartbeat
    69: ("groups.admin", 0, 1),  # ConsumerGroupDescribe
    74: ("admin.describe_configs", 0, 1),  # ListConfigResources
    75: ("discovery.describe_partitions", 0, 0),  # DescribeTopicPartitions
    76: ("shares.groups", 1, 1),  # ShareGroupHeartbeat
    77: ("shares.groups", 1, 1),  # ShareGroupDescribe
    78: ("shares.fetch", 1, 2),  # ShareFetch
    79: ("shares.acknowledge", 1, 2),  # ShareAcknowledge
    83: ("shares.state", 0, 0),  # InitializeShareGroupState
    84: ("shares.state", 0, 0),  # ReadShareGroupState
    85: ("shares.state", 0, 1),  # WriteShareGroupState
    86: ("shares.state", 0, 0),  # DeleteShareGroupState
    87: ("shares.state", 0, 1),  # ReadShareGroupStateSummary
    88: ("groups.streams", 0, 1),  # StreamsGroupHeartbeat
    89: ("groups.streams", 0, 1),  # StreamsGroupDescribe
    90: ("shares.offsets", 0, 1),  # DescribeShareGroupOffsets
    91: ("shares.offsets", 0, 0),  # AlterShareGroupOffsets
    92: ("shares.offsets", 0, 0),  # DeleteShareGroupOffsets
    20000: ("fetch.cleaned_offsets", 0, 0),  # CleanedOffsets
    20001: ("fetch.log_ends", 0, 0),  # LogEnds
    20020: ("schema_calls", 0, 0),  # RegistryCall
    20030: ("groups.zookeeper_groups", 0, 0),  # ZooKeeperGroup
}
