import pytest
from klamm.broker.config.containers import table


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """A folder that stands for the container's file system."""
    monkeypatch.setattr(table, "ROOT", tmp_path)
    return tmp_path
