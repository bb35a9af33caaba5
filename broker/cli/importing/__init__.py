"""The parts of `klamm log import` that know about metadata and groups."""
