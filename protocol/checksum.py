"""CRC-32C, of batches and of Klamm's own files.

fastcrc takes half the time of the `crc32c` package on large inputs, and imports 15 ms sooner.
"""

from fastcrc.crc32 import iscsi

crc32c = iscsi
