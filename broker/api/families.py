"""Where each API's handler is. A module is imported when a request first needs it.

ApiVersions answers from here, before any of them is loaded. `handles` refuses a handler that
differs from its row.
"""

#: By key: the module, and the first and the last version.
FAMILIES: dict[int, tuple[str, int, int]] = {
    0: ("produce", 0, 13),  # Produce
    1: ("fetch", 4, 18),  # Fetch
    2: ("log_offsets", 1, 11),  # ListOffsets
    3: ("metadata", 0, 13),  # Metadata
    8: ("offset_commit", 0, 10),  # OffsetCommit
    9: ("offset_fetch", 0, 10),  # OffsetFetch
    10: ("find_coordinator", 0, 6),  # FindCoordinator
    11: ("group_members", 0, 9),  # JoinGroup
    12: ("group_members", 0, 4),  # Heartbeat
    13: ("group_members", 0, 5),  # LeaveGroup
    14: ("group_members", 0, 5),  # SyncGroup
    15: ("group_admin", 0, 6),  # DescribeGroups
    16: ("group_admin", 0, 5),  # ListGroups
    17: ("sasl", 0, 1),  # SaslHandshake
    18: ("versions", 0, 5),  # ApiVersions
    19: ("topics", 0, 7),  # CreateTopics
    20: ("topics", 0, 6),  # DeleteTopics
    21: ("log_offsets", 0, 2),  # DeleteRecords
    22: ("producer_ids", 0, 5),  # InitProducerId
    23: ("log_offsets", 0, 4),  # OffsetForLeaderEpoch
    24: ("transactions", 0, 5),  # AddPartitionsToTxn
    25: ("transactions", 0, 4),  # AddOffsetsToTxn
    26: ("transactions", 0, 5),  # EndTxn
    27: ("transactions", 0, 2),  # WriteTxnMarkers
    28: ("offset_commit", 0, 6),  # TxnOffsetCommit
    29: ("acls", 0, 3),  # DescribeAcls
    30: ("acls", 0, 3),  # CreateAcls
    31: ("acls", 0, 3),  # DeleteAcls
    32: ("describe_configs", 0, 4),  # DescribeConfigs
    33: ("alter_configs", 0, 2),  # AlterConfigs
    34: ("log_dirs", 0, 2),  # AlterReplicaLogDirs
    35: ("log_dirs", 0, 5),  # DescribeLogDirs
    36: ("sasl", 0, 2),  # SaslAuthenticate
    37: ("topics", 0, 3),  # CreatePartitions
    42: ("group_admin", 0, 3),  # DeleteGroups
    43: ("elections", 0, 2),  # ElectLeaders
    44: ("alter_configs", 0, 1),  # IncrementalAlterConfigs
    45: ("reassignments", 0, 1),  # AlterPartitionReassignments
    46: ("reassignments", 0, 0),  # ListPartitionReassignments
    47: ("offset_commit", 0, 0),  # OffsetDelete
    48: ("quotas", 0, 1),  # DescribeClientQuotas
    49: ("quotas", 0, 1),  # AlterClientQuotas
    50: ("scram_users", 0, 0),  # DescribeUserScramCredentials
    51: ("scram_users", 0, 0),  # AlterUserScramCredentials
    57: ("features", 0, 2),  # UpdateFeatures
    60: ("brokers", 0, 2),  # DescribeCluster
    61: ("transaction_admin", 0, 0),  # DescribeProducers
    64: ("brokers", 0, 0),  # UnregisterBroker
    65: ("transaction_admin", 0, 0),  # DescribeTransactions
    66: ("transaction_admin", 0, 2),  # ListTransactions
    68: ("group_members", 0, 1),  # ConsumerGroupHeartbeat
    69: ("group_admin", 0, 1),  # ConsumerGroupDescribe
    74: ("describe_configs", 0, 1),  # ListConfigResources
    75: ("describe_partitions", 0, 0),  # DescribeTopicPartitions
    76: ("share_groups", 1, 1),  # ShareGroupHeartbeat
    77: ("share_groups", 1, 1),  # ShareGroupDescribe
    78: ("share_fetch", 1, 2),  # ShareFetch
    79: ("share_acknowledge", 1, 2),  # ShareAcknowledge
    83: ("share_state", 0, 0),  # InitializeShareGroupState
    84: ("share_state", 0, 0),  # ReadShareGroupState
    85: ("share_state", 0, 1),  # WriteShareGroupState
    86: ("share_state", 0, 0),  # DeleteShareGroupState
    87: ("share_state", 0, 1),  # ReadShareGroupStateSummary
    90: ("share_offsets", 0, 1),  # DescribeShareGroupOffsets
    91: ("share_offsets", 0, 0),  # AlterShareGroupOffsets
    92: ("share_offsets", 0, 0),  # DeleteShareGroupOffsets
    20000: ("cleaned_offsets", 0, 0),  # CleanedOffsets
}
