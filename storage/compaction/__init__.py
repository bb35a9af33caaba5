"""Compaction. `cleaner` drives it, and the other modules work on bytes alone."""
