"""`klamm log adopt`, between runs of a real broker."""

import shutil

import pytest
from click.testing import CliRunner
from klamm import LocalCluster
from klamm.broker.cli import main


def adopt(*arguments, fails=False):
    command = ["log", "adopt", *map(str, arguments)]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == int(fails), result.output
    return result.output


def values(data, topic, **options):
    with LocalCluster(data_dir=data, **options) as cluster:
        return sorted(record.value for record in cluster.records(topic))


def forget_orders(data, **options):
    """Leaves two partitions of a topic that the metadata does not know."""
    cluster = LocalCluster(data_dir=data, **options)
    with cluster:
        pass
    backup = (data / "cluster.metadata").read_bytes()
    with cluster:
        cluster.create_topic("orders", partitions=2)
        for index in range(2):
            cluster.produce("orders", b"old %d" % index, partition=index)
    (data / "cluster.metadata").write_bytes(backup)
    return cluster


@pytest.mark.parametrize("topic", ["orders", "renamed"])
def test_directories_that_no_topic_owns_become_one(tmp_path, topic, caplog):
    forget_orders(tmp_path)
    report = adopt(*tmp_path.glob("orders-*"), "--topic", topic)
    assert f"Adopted {topic}-1: offsets 0 up to 1." in report
    caplog.clear()
    assert values(tmp_path, topic) == [b"old 0", b"old 1"]
    [warning] = caplog.messages  # The first start since the metadata was put back says so, once.
    assert "is older than this broker's logs" in warning
    caplog.clear()
    assert values(tmp_path, topic) == [b"old 0", b"old 1"]
    assert not caplog.text
    assert "already" in adopt(tmp_path / f"{topic}-0", fails=True)


def test_what_was_set_aside_fills_empty_partitions_and_replaces_no_records(tmp_path):
    with forget_orders(tmp_path) as cluster:
        cluster.create_topic("orders", partitions=2)
        cluster.produce("orders", b"new", partition=0)
    first, second = sorted(tmp_path.glob("*.aside"))

    assert "Partition 0 of 'orders' has been written to" in adopt(first, second, fails=True)
    adopt(second)
    adopt(first, "--topic", "earlier")
    assert values(tmp_path, "orders") == [b"new", b"old 1"]
    assert values(tmp_path, "earlier") == [b"old 0"]


def test_a_broker_of_several_adopts_too(tmp_path):
    forget_orders(tmp_path, brokers=2)
    adopt(next(tmp_path.glob("broker-*/orders-1")), "--topic", "found")
    assert values(tmp_path, "found", brokers=2) == [b"old 1"]


def test_refusals_change_nothing(tmp_path):
    data, copy = tmp_path / "data", tmp_path / "orders-0"
    cluster = forget_orders(data)
    shutil.copytree(data / "orders-0", copy)
    assert "not a partition's directory" in adopt(data, fails=True)
    assert "No broker has run" in adopt(copy, fails=True)
    assert "both be partition 0" in adopt(data / "orders-0", copy, fails=True)
    assert "invalid" in adopt(data / "orders-0", "--topic", "../up", fails=True)
    with cluster:
        assert "locked" in adopt(data / "orders-0", fails=True)
    assert sorted(path.name for path in data.glob("orders*")) == ["orders-0", "orders-1"]

    adopt(copy, "--data-dir", data, "--topic", "copied")
    assert values(data, "copied") == [b"old 0"]
