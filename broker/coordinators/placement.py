"""Which partition of an internal topic holds a key."""

import functools


def _java_hash(key: str) -> int:
    result = 0
    units = key.encode("utf-16-be")
    for high, low in zip(units[::2], units[1::2], strict=True):
        result = (31 * result + (high << 8 | low)) & 0xFFFFFFFF
    return result


@functools.lru_cache(maxsize=1024)
def partition_for(key: str, count: int) -> int:
    """The partition that Kafka gives a key: by the absolute value of Java's String.hashCode."""
    unsigned = _java_hash(key)
    return (min(unsigned, 2**32 - unsigned) & 0x7FFFFFFF) % count
