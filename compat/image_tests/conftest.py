import contextlib
import shutil

import pytest
from harness.containers import BuiltImage, Network
from harness.names import unique


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    built = BuiltImage(tmp_path_factory.mktemp("image"))
    built.build()
    yield built
    shutil.rmtree(built.directory)


@pytest.fixture
def network(image):
    with contextlib.closing(Network(image)) as made:
        yield made


@pytest.fixture
def round_trip(network):
    """Writes a record with kcat, and returns all that a group then reads from the topic."""

    def check(address, *options, topic="orders"):
        kcat, value = ["kcat", "-b", address, *options], unique("value")
        network.run(*kcat, "-P", "-t", topic, input=value)
        read = network.run(
            *kcat, "-e", "-q", "-o", "beginning", "-G", unique(), topic
        ).stdout.split()
        assert value in read
        return read

    return check
