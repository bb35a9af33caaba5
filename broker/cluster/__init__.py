"""What brokers share: the metadata log, membership and calls to each other."""
