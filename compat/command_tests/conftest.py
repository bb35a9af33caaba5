import pytest
from harness.brokers import Cluster
from support import security


@pytest.fixture(scope="session")
def managed(kind):
    """A broker with ACLs, a SCRAM listener, and no check that keeps transactions from hanging."""
    settings = security.ACLS_ON | {
        "super.users": "User:ANONYMOUS",
        "transaction.partition.verification.enable": False,
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.scram.scram-sha-512.sasl.jaas.config": security.jaas("SCRAM-SHA-512"),
    }
    with Cluster(kind, 1, settings, listeners={"SCRAM": "SASL_PLAINTEXT"}) as started:
        yield started
