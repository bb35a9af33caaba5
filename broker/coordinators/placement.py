"""Which partition of an internal topic holds a key."""

import functools


def java_hash(key: str) -> int:
    result = 0
    for unit in memoryview(key.encode("utf-16")).cast("H")[1:]:  # After the byte order mark.
        result = (31 * result + unit) & 0xFFFFFFFF
    return result


@functools.lru_cache(maxsize=256)
def partition_for(key: str, count: int) -> int:
    """The partition that Kafka gives a key: by the absolute value of Java's String.hashCode."""
    unsigned = java_hash(key)
    return (min(unsigned, 2**32 - unsigned) & 0x7FFFFFFF) % count
