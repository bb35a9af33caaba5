"""Files that are slow to make, kept between runs in the user's cache directory."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "klamm-compat"


def cached(kind: str, key: object, fill: Callable[[Path], object]) -> Path:
    """The directory that `fill` made for `key`. Concurrent runs make it once, and whole."""
    directory = ROOT / f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
    if not directory.exists():
        ROOT.mkdir(parents=True, exist_ok=True)
        with directory.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not directory.exists():
                with tempfile.TemporaryDirectory(dir=ROOT) as scratch:
                    draft = Path(scratch, "draft")
                    draft.mkdir()
                    fill(draft)
                    draft.rename(directory)
    return directory
