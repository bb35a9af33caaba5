"""Classic and consumer groups, and their committed offsets."""
