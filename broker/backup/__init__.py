"""Backups of a data directory: what they hold, their archive, and the running broker's part."""


class BackupError(Exception):
    """Why a backup or a restore did not happen, in one line."""
