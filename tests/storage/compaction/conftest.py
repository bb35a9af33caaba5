import pytest
from klamm.protocol import walk
from klamm.storage.compaction import batch_table, chunk, cleaner, keys, sieve
from support.forms import FORMS, interpreted


@pytest.fixture(params=FORMS)
def form(request, monkeypatch):
    if request.param == "interpreted":
        monkeypatch.setattr(cleaner, "KeyMap", interpreted(keys).KeyMap)
        monkeypatch.setattr(cleaner, "BatchTable", interpreted(batch_table).BatchTable)
        monkeypatch.setattr(chunk, "locate_keys", interpreted(walk).locate_keys)
        monkeypatch.setattr(sieve, "Walk", interpreted(walk).Walk)
