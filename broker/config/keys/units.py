"""Sizes in bytes and durations in milliseconds, the units of most settings."""

KIB, MIB, GIB = 2**10, 2**20, 2**30
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
