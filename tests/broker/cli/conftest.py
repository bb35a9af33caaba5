import pytest
from click.testing import CliRunner
from klamm.broker.cli import main


@pytest.fixture
def klamm(kafka_cluster):
    """Runs a command in this process, on `kafka_cluster`, and checks its exit status."""

    def invoke(*arguments, input=None, status=0):
        environment = {"KAFKA_BOOTSTRAP_SERVERS": kafka_cluster.bootstrap_servers}
        result = CliRunner().invoke(main, arguments, input, environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
