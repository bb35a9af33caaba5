"""CRC-32C, of batches and of Klamm's own files.

The `crc32c` package takes about 10 ms to import, so the first checksum imports it.
"""

from collections.abc import Callable
from functools import partial


def _import_and_compute(data: bytes | bytearray | memoryview) -> int:
    from crc32c import crc32c as compute

    # Points the partial at the package's function, so that later calls run no Python code.
    crc32c.__setstate__((compute, (), None, None))  # type: ignore[attr-defined]
    return compute(data)


crc32c: Callable[[bytes | bytearray | memoryview], int] = partial(_import_and_compute)
