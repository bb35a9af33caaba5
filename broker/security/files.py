"""Reads the files and URLs that the operator's settings name. No client's text gets here."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import trio

from ..config import ConfigError

_MOST_BYTES = 1024 * 1024
_TIMEOUT_SECONDS = 10


def read_file(path: str | Path, shown_as: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {shown_as}: {error.strerror}.") from None
    except ValueError:
        raise ConfigError(f"Cannot read {shown_as}: that is no path.") from None


def is_file(url: str) -> bool:
    return url.startswith("file:")


async def read_url(url: str, form: bytes | None = None, headers: Mapping[str, str] = {}) -> bytes:
    """With `form`, a POST. Follows no redirect, so it reaches only that URL. Raises OSError."""
    if is_file(url):
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(url).path)).read_bytes()
    with trio.move_on_after(_TIMEOUT_SECONDS):
        return await trio.to_thread.run_sync(_ask, url, form, headers, abandon_on_cancel=True)
    raise TimeoutError("it does not answer")


def _ask(url: str, form: bytes | None, headers: Mapping[str, str]) -> bytes:
    from contextlib import closing
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    try:
        parts = urlsplit(url)
        kind = {"http": HTTPConnection, "https": HTTPSConnection}.get(parts.scheme)
        if kind is None or not parts.hostname:
            raise OSError("it is not a file:, https: or http: URL")
        with closing(kind(parts.netloc, timeout=_TIMEOUT_SECONDS)) as connection:
            target = parts._replace(scheme="", netloc="", fragment="").geturl() or "/"
            connection.request("GET" if form is None else "POST", target, form, headers)
            response = connection.getresponse()
            if response.status != 200:
                raise OSError(f"it answers with status {response.status}")
            return bytes(response.read(_MOST_BYTES))
    except (HTTPException, ValueError) as error:
        raise OSError(f"the HTTP exchange failed with {type(error).__name__}") from None
