"""Encrypts the passwords and keys that the admin API gives one broker, before they are stored.

The metadata may be in ZooKeeper, where others can read it. The key stays in the data directory.
"""

from os.path import join

from cryptography.fernet import Fernet, InvalidToken

from ...storage.data_dir import DataDirectory
from ..config import ConfigError

_FILE = ".settings-key"


class Sealer:
    def __init__(self, directory: DataDirectory) -> None:
        self._disk = directory.disk
        self._path = join(directory.path, _FILE)

    def seal(self, text: str) -> str:
        try:
            if not self._disk.exists(self._path):
                self._disk.replace_file(self._path, Fernet.generate_key(), private=True)
            return self._cipher().encrypt(text.encode()).decode()
        except (OSError, ValueError):
            raise ConfigError(f"Cannot use the key in {self._path}.") from None

    def unseal(self, name: str, sealed: str) -> str:
        try:
            return self._cipher().decrypt(sealed).decode()
        except (OSError, ValueError, InvalidToken):
            raise ConfigError(
                f"{name!r} was stored under a key that is no longer in {self._path}."
            ) from None

    def _cipher(self) -> Fernet:
        return Fernet(self._disk.read_file(self._path))
