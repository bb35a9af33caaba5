"""A compacted log on a simulated disk, and what a reader of committed records sees in it."""

from random import Random

from klamm.protocol.records import Record, build_batch, iter_records
from klamm.storage.compaction.cleaner import plan_cleaning
from simulation.machine.disk import SimulatedDisk

from .logs import NOW, append_batch, batches_of, commit, open_directory, open_log, run

EVERYWHERE = 1 << 62


class Compacted:
    def __init__(self, disk=None, **config):
        self.disk = disk or SimulatedDisk(Random(1))
        self.config = {"cleanup_policy": ("compact",)} | config
        self.open()

    def open(self):
        self.directory = open_directory(self.disk)
        self.log = open_log(self.directory, **self.config)

    def reopen(self):
        self.directory.close()
        self.open()

    def put(self, *entries, time=NOW, **options):
        """Appends one batch. An entry is "key=value", or "key" for a tombstone."""
        parts = (entry.encode().partition(b"=") for entry in entries)
        records = [Record(key, value if equals else None) for key, equals, value in parts]
        return append_batch(self.log, build_batch(records, time, **options))

    def close_segment(self):
        self.log.roll(NOW)
        commit(self.log)

    def plan(self, now=NOW, memory=1 << 16, delete_below=EVERYWHERE):
        return plan_cleaning(self.log, now, memory, delete_below)

    def clean(self, now=NOW, **options):
        self.close_segment()
        job = self.plan(now, **options)
        assert job is not None
        run(job)

    def headers(self):
        return [header for header, _ in batches_of(self.log)]

    def stored(self):
        """Every entry that is there, aborted or not, by offset."""
        return {
            record.offset: _entry(record)
            for header, batch in batches_of(self.log)
            for record in iter_records(batch)
            if not header.is_control
        }

    def committed(self):
        """As a client filters: by the list of aborted transactions, each until its marker."""
        log = self.log
        pending = log.aborted_transactions(log.start_offset, log.end_offset)
        aborting, seen = set(), {}
        for header, batch in batches_of(log):
            aborting |= {id for id, first in pending if first <= header.last_offset}
            pending = [(id, first) for id, first in pending if first > header.last_offset]
            if header.is_control:
                aborting.discard(header.producer_id)
            elif not (header.is_transactional and header.producer_id in aborting):
                seen |= {record.offset: _entry(record) for record in iter_records(batch)}
        return seen


def _entry(record):
    return (record.key if record.value is None else record.key + b"=" + record.value).decode()


def table_of(entries):
    """The value of each key that is not deleted, after replaying entries by offset."""
    latest = dict(entry.partition("=")[::2] for _, entry in sorted(entries.items()))
    return {key: value for key, value in latest.items() if value}
