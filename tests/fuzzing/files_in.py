"""A partition's files, damaged while the broker is down."""

from contextlib import suppress

from klamm.protocol.errors import KafkaError
from klamm.storage.simulated_disk import SimulatedDisk
from support.logs import append, commit, contents, open_directory, open_log

from .damage import damaged

_FOLDER = "/data/events-0"


def segments(random):
    """The log opens, and serves only values that were written, or says that it is damaged."""
    disk = SimulatedDisk(random)
    directory = open_directory(disk)
    log = open_log(directory)
    values = [random.randbytes(40) for _ in range(15)]
    for number, value in enumerate(values):
        append(log, value, producer_id=7, producer_epoch=0, base_sequence=number)
    commit(log)
    random.choice((directory.close, directory.abandon))()
    disk.kill()
    path = f"{_FOLDER}/{random.choice(sorted(disk.list_directory(_FOLDER)))}"
    disk.write_file(path, damaged(disk.read_file(path), random))

    with suppress(KafkaError):
        log = open_log(open_directory(disk))
        if not log.offline:
            assert set(contents(log).values()) <= set(values)
