"""The base of all that is written to the metadata log."""

from msgspec import Struct


class Stored(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A broker that skipped a field it does not know would come to another image than its peers.

    A field at its default is not written, so an older release can read what does not use it.
    """
