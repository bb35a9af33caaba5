import pytest
from klamm import LocalCluster
from support.registry import Registry


@pytest.fixture
def cluster():
    with LocalCluster() as running:
        yield running


@pytest.fixture
def registry(cluster):
    return Registry(cluster.schema_registry_url)
