"""For the scripts' forms that name ZooKeeper in place of a broker."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError

from ...client.client import CommandError, Unreachable
from ...cluster.zookeeper.kafka_layout import BROKER_IDS

_CONNECT_SECONDS = 3


@contextmanager
def _session(address: str) -> Iterator[KazooClient]:
    logging.getLogger("kazoo").setLevel(logging.CRITICAL)
    client = KazooClient(address)
    try:
        client.start(_CONNECT_SECONDS)
        yield client
    except KazooTimeoutError:
        raise Unreachable(f"ZooKeeper does not answer on {address}.") from None
    except KazooException as error:
        raise Unreachable(f"Cannot read the brokers from {address}: {error!r}.") from None
    finally:
        client.stop()
        client.close()


def check_serves(address: str) -> None:
    with _session(address):
        pass


def plain_listener(address: str) -> str:
    """HOST:PORT of a broker's first listener that needs neither TLS nor a login."""
    with _session(address) as client:
        ids = client.get_children(BROKER_IDS) if client.exists(BROKER_IDS) else []
        if not ids:
            raise Unreachable(
                f"No broker has registered in {address}. A change needs one that is running."
            )
        broker = json.loads(client.get(f"{BROKER_IDS}/{min(ids)}")[0])
    for endpoint in broker["endpoints"]:
        listener, _, place = endpoint.partition("://")
        if broker["listener_security_protocol_map"][listener] == "PLAINTEXT":
            return str(place)
    raise CommandError(
        "--zookeeper needs a broker with a PLAINTEXT listener. "
        "Give --bootstrap-server and --command-config instead."
    )
