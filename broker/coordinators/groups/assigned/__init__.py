"""What consumer groups and share groups have in common: the broker assigns their partitions."""
