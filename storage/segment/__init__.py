"""One file of batches, and the files that describe it."""
