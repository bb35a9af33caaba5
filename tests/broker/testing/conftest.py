import pytest
from support.embedded import Clients


@pytest.fixture
def clients(kafka_cluster):
    with Clients(kafka_cluster) as made:
        yield made
