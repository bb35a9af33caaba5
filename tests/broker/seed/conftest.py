import textwrap

import pytest
from click.testing import CliRunner
from klamm.broker.cli import main


@pytest.fixture
def write(tmp_path):
    """Saves a seed, and files whose names have `_` for the dot. Returns the seed's path."""

    def save(seed, **files):
        for name, text in {"seed_toml": seed, **files}.items():
            (tmp_path / name.replace("_", ".")).write_text(textwrap.dedent(text).lstrip("\n"))
        return tmp_path / "seed.toml"

    return save


@pytest.fixture
def klamm():
    """Runs a command in this process, on a cluster and its registry."""

    def invoke(cluster, *arguments, status=0):
        environment = {
            "KAFKA_BOOTSTRAP_SERVERS": cluster.bootstrap_servers,
            "SCHEMA_REGISTRY_URL": cluster.schema_registry_url,
        }
        arguments = list(map(str, arguments))
        result = CliRunner().invoke(main, arguments, env=environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke
