"""The rules of docs/architecture.md that import-linter does not hold."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = [path for top in ("broker", "protocol", "storage") for path in (ROOT / top).rglob("*.py")]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            home = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                places = (home / name.name, home)
                files = (f for p in places for f in (p.with_suffix(".py"), p / "__init__.py"))
                yield next(each for each in files if each.exists())


def test_no_files_import_each_other_in_a_circle():
    order = TopologicalSorter({path: set(imported_by(path)) for path in SOURCE}).static_order()
    assert set(order) >= set(SOURCE)


def test_no_folder_is_crowded():
    counts = Counter(path.parent for path in SOURCE if path.name != "__init__.py")
    del counts[ROOT / "protocol" / "messages"]
    assert {folder: count for folder, count in counts.items() if count > 21} == {}
