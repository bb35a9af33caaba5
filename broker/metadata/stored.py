"""The base of all that is written to the metadata log."""

from msgspec import Struct


class Stored(Struct, frozen=True, forbid_unknown_fields=True):
    """A broker that skipped a field it does not know would come to another image than its peers."""
