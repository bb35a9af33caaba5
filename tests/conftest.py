import pytest
from support.leftovers import end_clients_beyond, running_clients


@pytest.fixture(autouse=True)
def _no_client_outlives_its_test(request):
    before, failures = running_clients(), request.session.testsfailed
    yield
    if request.session.testsfailed == failures:  # A failure's traceback holds the test's variables.
        assert not end_clients_beyond(before), "The test left a librdkafka client open."
