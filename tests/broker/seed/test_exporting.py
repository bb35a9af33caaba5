"""`klamm seed export`."""

import json
import tomllib

import pytest
from klamm import LocalCluster
from support.embedded import Clients, values
from support.seeds import AUTHORIZER, EVERYTHING, FILES, avro


@pytest.fixture
def export(klamm, tmp_path):
    def run(cluster, *options, name="first"):
        (folder := tmp_path / name).mkdir()
        klamm(cluster, "seed", "export", folder / "copy.toml", *options)
        return {path.name: path.read_text() for path in folder.rglob("*.*")}

    return run


def test_a_copy_exports_the_same_and_its_records_decode(klamm, write, export, tmp_path):
    ids = "[schemas.'a/../b']\nversions = [{file = 'old.avsc', id = 40, version = 3}]"
    seed = write(EVERYTHING + ids, old_avsc=avro("Old"), **FILES)
    with LocalCluster(2, seed=seed, settings=AUTHORIZER) as source:
        first = export(source, "-r", "*=10")
    assert "secret" not in first["copy.toml"]
    assert tomllib.loads(first["copy.toml"])["schemas"]["money"]["versions"][0]["id"] == 41
    with LocalCluster(2, seed=tmp_path / "first/copy.toml", settings=AUTHORIZER) as copy:
        assert export(copy, "-r", "*=10", name="second") == first
        copy.reset()
        assert export(copy, "-r", "*=10", name="third") == first
        assert copy.records("shop.orders")[1].json() == {"total": {"cents": 250}}
        klamm(copy, "schemas", "register", "money", tmp_path / "money.avsc")
        klamm(copy, "schemas", "compatibility", "a/../b", "--set", "none")
        assert "version 4" in klamm(copy, "schemas", "register", "a/../b", tmp_path / "money.avsc")


def test_the_last_committed_records_are_taken_and_groups_keep_their_place(
    kafka_cluster, klamm, export, tmp_path
):
    kafka_cluster.create_topic("orders", 2, configs={"retention.ms": -1})
    with Clients(kafka_cluster) as clients:
        producer = clients.producer(transactional_id="t")
        producer.init_transactions()
        for n in range(10):
            producer.begin_transaction()
            producer.send("orders", str(n), partition=n % 2, timestamp=1000 + n)
            (producer.abort_transaction if n == 8 else producer.commit_transaction)()
    klamm(kafka_cluster, "groups", "reset", "billing", "--topic", "orders", "--to", "6")
    export(kafka_cluster, "-r", "orders=4")
    with LocalCluster(seed=tmp_path / "first/copy.toml") as copy:
        assert values(copy.records("orders")) == [b"6", b"5", b"7", b"9"]
        assert copy.group("billing").lag == kafka_cluster.group("billing").lag


def test_topics_are_chosen_by_pattern(kafka_cluster, klamm, export, tmp_path):
    for name in ("shop.a", "shop.b", "other", "_tool"):
        kafka_cluster.produce(name, "1", "2")

    def topics(*options):
        files = export(kafka_cluster, *options, name=str(len(options)))
        return list(tomllib.loads(files.pop("copy.toml"))["topics"]), files

    assert topics() == (["other", "shop.a", "shop.b"], {})
    names, files = topics("-t", "shop.*", "-t", "_tool", "-r", "*=1", "-r", "shop.b=0")
    assert (names, list(files)) == (["_tool", "shop.a", "shop.b"], ["topic-shop.a.jsonl"])
    assert json.loads(files["topic-shop.a.jsonl"])["value"] == "2"
    for options, message in (
        ((tmp_path / "0/copy.toml",), "give --force"),
        ((tmp_path / "new.toml", "-r", "ordres=5"), "No topic of the export matches"),
        ((tmp_path / "new.toml", "-r", "other=all"), "takes a number"),
    ):
        assert message in klamm(kafka_cluster, "seed", "export", *options, status=1)
    assert not (tmp_path / "new.toml").exists()
