"""Groups of every protocol and their committed offsets, kept in `__consumer_offsets`."""
