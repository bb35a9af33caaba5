"""A start that is refused is no crash, also to a broker that does not sync."""

from random import Random

import pytest
import trio
from klamm.broker.cluster.store import ClusterError
from klamm.broker.config import ConfigError, Settings
from klamm.broker.host import real_host
from klamm.broker.launch import Brokers
from klamm.broker.node import Node
from klamm.storage.data_dir import DataDirectory


def run_once(path, count=1, changes=None):
    given = {"listeners": "PLAINTEXT://127.0.0.1:0", "log.flush.before.ack": "false"}
    brokers = Brokers(Settings(given | {"log.dirs": str(path)} | (changes or {})), count)
    brokers.stop()
    trio.run(brokers.run)


def assert_refused(kind, *arguments):
    with pytest.RaisesGroup(kind, flatten_subgroups=True):
        run_once(*arguments)


def reports_loss(path):
    directory = DataDirectory.open(real_host().disk, str(path), durable=True, random=Random(0))
    directory.close()
    return directory.may_have_lost_data


@pytest.mark.parametrize(
    ("kind", "changes"),
    [(ClusterError, {"node.id": "7"}), (ConfigError, {"create.topics": "orders:1:3"})],
)
def test_a_refused_start_loses_nothing(tmp_path, kind, changes):
    run_once(tmp_path)
    assert_refused(kind, tmp_path, 1, changes)
    assert not reports_loss(tmp_path)


def test_nor_does_one_that_takes_other_brokers_with_it(tmp_path, monkeypatch):
    join = Node._join_cluster

    async def refuse_the_second(node, nursery):
        if node.settings.node_id == 2:
            raise ConfigError("Its stored listener changes cannot be followed.")
        await join(node, nursery)

    run_once(tmp_path, 2)
    monkeypatch.setattr(Node, "_join_cluster", refuse_the_second)
    assert_refused(ConfigError, tmp_path, 2)
    assert not any(reports_loss(tmp_path / name) for name in ("broker-1", "broker-2"))


def test_an_earlier_loss_is_still_reported(tmp_path):
    run_once(tmp_path)
    DataDirectory.open(
        real_host().disk, str(tmp_path), durable=True, random=Random(0), syncs_before_ack=False
    ).abandon()
    assert_refused(ClusterError, tmp_path, 1, {"node.id": "7"})
    assert reports_loss(tmp_path)
