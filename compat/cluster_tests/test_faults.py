"""Three brokers on three ZooKeeper nodes are killed, paused and cut off, under load.

KLAMM_FAULTS=100 gives the long form, and KLAMM_FAULTS_SEED another order.
"""

import contextlib
import itertools
import os
import time
from random import Random

import pytest
from harness.admin import wait_until_in_sync
from harness.brokers import KLAMM, Cluster
from harness.faults.ensemble import Ensemble
from harness.faults.history import anomalies
from harness.faults.links import Links
from harness.names import LOOPBACK

FAULTS = int(os.environ.get("KLAMM_FAULTS", "6"))
SESSION_SECONDS = 2
KINDS = ("kill", "pause", "isolate")


@pytest.fixture
def links():
    with contextlib.closing(Links()) as started:
        yield started


@pytest.fixture
def proxied(links):
    """Servers reach each other only through `links`. Clients reach even an isolated broker."""
    settings = {
        "inter.broker.listener.name": "PEERS",
        "zookeeper.session.timeout.ms": SESSION_SECONDS * 1000,
        "zookeeper.connection.timeout.ms": 60_000,
        "replica.lag.time.max.ms": 3000,
        "min.insync.replicas": 2,
        "leader.imbalance.check.interval.seconds": 3,
    }
    cluster = Cluster(KLAMM, 3, settings, listeners={"PEERS": "PLAINTEXT"})
    cluster.zookeeper = Ensemble(cluster.directory, links)
    for node in cluster.nodes:
        node.name = f"broker-{node.id}"
        peers = links.add(None, node.name, node.ports["PEERS"])
        routes = (links.add(node.name, each.name, each.port) for each in cluster.zookeeper.members)
        node.settings = {
            "advertised.listeners": f"PLAINTEXT://{node.address},PEERS://{LOOPBACK}:{peers}",
            "zookeeper.connect": ",".join(f"{LOOPBACK}:{port}" for port in routes) + "/faults",
        }
    with cluster:
        yield cluster


@contextlib.contextmanager
def fault(kind, server, links):
    print(time.strftime("%X"), kind, server.name)
    if kind == "kill":
        links.refuse(server.name)
        server.kill()
        yield
        server.start(wait=False)
        links.accept(server.name)
    elif kind == "pause":
        server.pause()
        yield
        server.resume()
    else:
        links.isolated.add(server.name)
        yield
        links.isolated.remove(server.name)


def schedule(random, brokers, zookeepers):
    """Rounds of faults that overlap. The first three hold each kind on each sort of server."""
    for number in itertools.count():
        if number < len(KINDS):
            kinds = KINDS[number], KINDS[number - 1]
            servers = [random.choice(brokers), random.choice(zookeepers)]
        else:
            servers = random.sample(brokers, random.choice((1, 1, 1, 2, 3)))
            servers += random.sample(zookeepers, random.choice((0, 0, 1, 1, 2)))
            kinds = random.choices(KINDS, k=len(servers))
        yield list(zip(kinds, servers, strict=True))


@pytest.mark.timeout(300 + 10 * FAULTS)
def test_faults_lose_duplicate_and_reorder_nothing(proxied, links, start_load):
    random = Random(os.environ.get("KLAMM_FAULTS_SEED", "0"))
    load = start_load(proxied)
    rounds = schedule(random, proxied.nodes, proxied.zookeeper.members)
    done = 0
    while done < FAULTS:
        faults = next(rounds)[: FAULTS - done]
        with contextlib.ExitStack() as stack:
            for kind, server in faults:
                stack.enter_context(fault(kind, server, links))
                time.sleep(random.uniform(0, 0.5))
            # Some faults end before the session does, and some after.
            time.sleep(random.uniform(0.2, 2 * SESSION_SECONDS))
        done += len(faults)
        for node in proxied.nodes:
            node.wait_until_ready()
            node.process.check_running()
        load.wait_for("acked")
    wait_until_in_sync(proxied, load.topic)
    assert load.finish() == []
    print({event: load.count(event) for event in ("acked", "failed", "read", "committed")})
    assert not any("Traceback" in node.log() for node in proxied.nodes)


@pytest.mark.parametrize(
    ("history", "values", "anomaly"),
    [
        ("acked 0 1 a:1", ["a:0"], "lost"),
        ("acked 0 None a:1", ["a:0"], "lost"),
        ("read 0 0 a:1", ["a:0"], "lost"),
        ("read 0 1 a:1", ["a:0", "a:1"], "skipped"),
        ("", ["a:0", "a:0"], "duplicated"),
        ("", ["a:1", "b:0", "a:0"], "reordered"),
        ("committed 0 5\nfetched 0 4", [], "went back"),
    ],
)
def test_the_checker_finds(history, values, anomaly):
    log = {(0, offset): value for offset, value in enumerate(values)}
    assert [found.split(":")[0] for found in anomalies({"a": history}, log)] == [anomaly]
