"""Reads settings from files, most of which are in Java's properties format."""

import re
from pathlib import Path

from .values import ConfigError


def read_properties(file: str) -> dict[str, str]:
    """Comments may be in any encoding."""
    import javaproperties

    try:
        text = Path(file).read_text(encoding="utf-8-sig", errors="replace")
        # A stray space after a backslash would otherwise end a continued line.
        pairs = javaproperties.loads("\n".join(line.strip() for line in text.split("\n")))
    except OSError as error:
        raise ConfigError(f"Cannot read {file!r}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"Cannot read {file!r}: {error}; write a backslash as \\\\") from None
    settings = {name.strip(): value for name, value in pairs.items()}
    for name, value in settings.items():
        if not name.isprintable() or "\N{REPLACEMENT CHARACTER}" in name + value:
            raise ConfigError(f"Cannot read {name[:60]!r} in {file!r}: save it as plain UTF-8 text")
    return settings


def read_secret(file: str | Path, shown_as: str) -> str:
    """The text of a file that holds one value, without the line break that editors add."""
    try:
        return Path(file).read_text(encoding="utf-8-sig").rstrip("\n")
    except OSError as error:
        raise ConfigError(f"Cannot read {shown_as}: {error.strerror}") from None
    except ValueError:
        raise ConfigError(f"Cannot read {shown_as}: save it as plain UTF-8 text") from None


def unescaped(name: str, text: str) -> str:
    """What `text` means as the value of `name` in a properties file."""
    if "\\" not in text:
        return text
    import javaproperties

    try:
        return javaproperties.unescape(re.sub(r"(?<!\\)\\\r?\n\s*", "", text))  # joins lines
    except ValueError:
        raise ConfigError(f"{name} has a faulty \\u escape; write a backslash as \\\\") from None
