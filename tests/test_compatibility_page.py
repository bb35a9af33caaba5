"""docs/compatibility.md lists the APIs that are served. Run this file to bring it up to date."""

import importlib
import pkgutil
from pathlib import Path

from klamm.broker.api.registry import served_versions
from klamm.protocol import messages
from klamm.protocol.api import Api

PAGE = Path(__file__).parents[1] / "docs" / "compatibility.md"
COMMAND = "python tests/test_compatibility_page.py"
MARK = f"<!-- Below, written by: {COMMAND} -->\n"


def api_names():
    return {
        each.key: each.name
        for module in pkgutil.iter_modules(messages.__path__, f"{messages.__name__}.")
        for each in vars(importlib.import_module(module.name)).values()
        if isinstance(each, Api)
    }


def current_page():
    names = api_names()
    rows = "".join(
        f"| {key} | {names[key]} | {versions[0]} | {versions[-1]} |\n"
        for key, versions in served_versions().items()
    )
    head = "\n| Key | API | First version | Last version |\n|---|---|---|---|\n"
    return PAGE.read_text().partition(MARK)[0] + MARK + head + rows


def test_the_page_lists_the_apis_that_are_served():
    assert PAGE.read_text() == current_page(), f"the API table is stale: run {COMMAND}"


if __name__ == "__main__":
    PAGE.write_text(current_page())
