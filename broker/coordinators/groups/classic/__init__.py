"""Classic groups, in which one of the members assigns the partitions."""
