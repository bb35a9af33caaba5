"""The file calls of Windows, where those of `os` fall short."""

import ctypes
import errno
import msvcrt
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import wintypes
from functools import cache

from .portable_calls import PortableCalls

assert sys.platform == "win32"  # Tells mypy to check this file only for Windows.

_GENERIC_READ, _GENERIC_WRITE = 0x80000000, 0x40000000
_SHARE_READ_WRITE_DELETE = 7
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_FILE_FLAG_BACKUP_SEMANTICS = 0x02000000  # Lets a directory be opened.
_INVALID_HANDLE = wintypes.HANDLE(-1).value
# Full access for the system, administrators and the owner, and nothing inherited.
_PRIVATE_RIGHTS = "D:P(A;;FA;;;SY)(A;;FA;;;BA)(A;;FA;;;OW)"
_RETRY_PAUSES_SECONDS = (0.001, 0.01, 0.04, 0.15, 0.3)


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (
        ("length", wintypes.DWORD),
        ("descriptor", wintypes.LPVOID),
        ("inherit_handle", wintypes.BOOL),
    )


# `_winapi.CreateFile` garbles names outside ASCII before Python 3.13.
_create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
_create_file.restype = wintypes.HANDLE
_create_file.argtypes = (
    wintypes.LPCWSTR,
    wintypes.DWORD,
    wintypes.DWORD,
    ctypes.POINTER(_SecurityAttributes),
    wintypes.DWORD,
    wintypes.DWORD,
    wintypes.HANDLE,
)


@cache
def _private_attributes() -> _SecurityAttributes:
    library = ctypes.WinDLL("advapi32", use_last_error=True)
    parse = library.ConvertStringSecurityDescriptorToSecurityDescriptorW
    descriptor, revision = wintypes.LPVOID(), 1
    if not parse(_PRIVATE_RIGHTS, revision, ctypes.byref(descriptor), None):
        raise ctypes.WinError(ctypes.get_last_error())
    return _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)


def _open(path: str, create: bool, writable: bool, private: bool = False, flags: int = 0) -> int:
    """Unlike `os.open`, lets another process rename and remove the file while it is open."""
    handle = _create_file(
        path,
        _GENERIC_READ | (_GENERIC_WRITE if writable else 0),
        _SHARE_READ_WRITE_DELETE,
        _private_attributes() if private else None,
        _OPEN_ALWAYS if create else _OPEN_EXISTING,
        flags,
        None,
    )
    if handle == _INVALID_HANDLE:
        code = ctypes.get_last_error()
        raise OSError(None, ctypes.FormatError(code).rstrip("."), path, code)
    return msvcrt.open_osfhandle(handle, os.O_BINARY | os.O_NOINHERIT)


def _patiently(call: Callable[..., None], *paths: str) -> None:
    """Virus scanners and indexers open each new file for a moment, which blocks these calls."""
    for pause in _RETRY_PAUSES_SECONDS:
        with suppress(PermissionError):
            return call(*paths)
        time.sleep(pause)
    return call(*paths)


class WindowsCalls(PortableCalls):
    def open(self, path: str, create: bool, writable: bool, private: bool = False) -> int:
        return _open(path, create, writable, private)

    def list_directory(self, path: str) -> list[str]:
        if os.path.isfile(path):  # Callers rely on this error, which has no one code on Windows.
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
        return super().list_directory(path)

    def rename(self, source: str, target: str) -> None:
        _patiently(super().rename, source, target)

    def remove(self, path: str) -> None:
        _patiently(super().remove, path)

    def sync_directory(self, path: str) -> None:
        """Windows does not promise that this call works, and some volumes refuse it.

        NTFS also commits its journal of names whenever a file is synced.
        """
        with suppress(OSError):
            fd = _open(path, create=False, writable=True, flags=_FILE_FLAG_BACKUP_SEMANTICS)
            try:
                os.fsync(fd)
            finally:
                os.close(fd)
