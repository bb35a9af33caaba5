import pytest
from klamm.protocol import headers, records, validation, walk
from support.forms import FORMS, interpreted


@pytest.fixture(params=FORMS)
def form(request, monkeypatch):
    """The validation module in one form, with the same form of the walk under it."""
    if request.param == "as built":
        return validation
    for user in (headers, records, interpreted(validation)):
        monkeypatch.setattr(user, "Walk", interpreted(walk).Walk)
    return interpreted(validation)
