"""The write-ahead journal: one sync makes the small writes of every log durable.

A small batch is written to its segment and copied to the journal. It counts as stored once the
journal is synced, and the segment is synced later. After a crash the copies are written back into
the segments, before any log is opened.
"""
