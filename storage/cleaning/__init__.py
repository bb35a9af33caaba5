"""The parts of compaction that work on bytes alone. `storage.cleaner` drives them."""
