"""docs/settings.md shows the tables as they are. Run this file to bring the page up to date."""

from pathlib import Path

from klamm.broker.config import GroupSettings, TopicSettings
from klamm.broker.config.keys.broker import BrokerKeys
from klamm.broker.config.values import LONG_MAX, write_value

PAGE = Path(__file__).parents[3] / "docs" / "settings.md"
MARK = "<!-- Below, written by: python tests/broker/config/test_settings_page.py -->\n"


def row(key):
    if key.broker_key:
        default = f"`{key.broker_key}`"
    else:
        default = "no limit" if key.default == LONG_MAX else write_value(key.default) or ""
        default = default.replace(",", ", ")
    kind = key.type.name.lower() + (", dynamic" if key.dynamic and not key.broker_key else "")
    meaning = key.description.replace("__", r"\_\_")
    return f"| `{key.name}` | {kind} | {default} | {meaning} |\n"


def tables():
    return "".join(
        f"\n## {table.__doc__}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n"
        + "".join(map(row, table.KEYS.values()))
        for table in (*BrokerKeys.__bases__, TopicSettings, GroupSettings)
    )


def current_page():
    return PAGE.read_text().partition(MARK)[0] + MARK + tables()


def test_the_page_matches_the_tables():
    assert PAGE.read_text() == current_page(), f"run python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(current_page())
