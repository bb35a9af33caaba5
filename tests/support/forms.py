"""Loads a compiled module from its source, as an install without a C compiler runs it."""

import functools
import importlib.util
from pathlib import Path

FORMS = ["as built", "interpreted"]


@functools.cache
def interpreted(module):
    source = Path(module.__file__).with_name(module.__name__.rpartition(".")[2] + ".py")
    spec = importlib.util.spec_from_file_location(module.__name__, source)
    twin = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(twin)
    return twin
