"""The cluster's metadata: an immutable image, and the records that change it."""
