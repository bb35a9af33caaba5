"""Brokers that start with a seed, and resets."""

import json
import os
import subprocess
import sys

import pytest
import trio
from klamm import ConfigError, LocalCluster
from klamm.broker.cli.connecting import new_client
from klamm.broker.seed.applying import Application
from support.console import ConsoleProcess
from support.embedded import Clients, values
from support.process import clean_environment
from support.seeds import AUTHORIZER, EVERYTHING, FILES, lines

ORDERS = "[topics.orders]\nrecords = 'orders.jsonl'\n"
SEEDED = lines({"value": "seeded"})


def exported(klamm, cluster, folder):
    folder.mkdir()
    klamm(cluster, "seed", "export", folder / "copy.toml", "-r", "*=100")
    files = {path.name: path.read_text() for path in folder.rglob("*.*")}
    for name in files:
        if name.endswith(".jsonl"):  # A record with no time of its own gets that of the reset.
            files[name] = [json.loads(it) | {"timestamp": 0} for it in files[name].splitlines()]
    return files


@pytest.mark.parametrize("brokers", [1, 3])
def test_a_reset_returns_to_the_seed(klamm, write, tmp_path, brokers):
    with LocalCluster(brokers, seed=write(EVERYTHING, **FILES), settings=AUTHORIZER) as cluster:
        start = exported(klamm, cluster, tmp_path / "start")
        assert len(start["topic-prices.jsonl"]) == 3
        for turn in range(2):
            cluster.produce("prices", "9", key="new")
            cluster.produce("other", "x")
            cluster.delete_topic("shop.orders")
            for command in (
                "groups reset billing --to start",
                "schemas delete shop.orders-value",
                "users delete alice",
                "acls add --allow bob --cluster -o all",
                "acls remove --allow alice --topic shop. --prefixed --producer",
                "quotas set --user bob consumer_byte_rate=5",
            ):
                klamm(cluster, *command.split())
            cluster.reset()
            assert exported(klamm, cluster, tmp_path / str(turn)) == start


def test_a_kept_member_gets_no_seed_record_again(write):
    seed = write(ORDERS + ORDERS.replace("s.orders", "s.audit"), orders_jsonl=SEEDED)
    with LocalCluster(seed=seed) as cluster, Clients(cluster) as clients:
        member = clients.member("orders")
        cluster.wait_for_no_lag("billing")
        cluster.reset(keep_groups=["billing"])
        cluster.produce("orders", "next")
        cluster.wait_for_no_lag("billing")
        assert member.values == [b"seeded", b"next"]
        assert values(cluster.records("audit")) == [b"seeded"]
        member.close()
        cluster.reset()
        assert values(cluster.records("orders")) == [b"seeded"]


@pytest.mark.parametrize("brokers", [1, 2])
def test_a_restart_adds_nothing(write, tmp_path, brokers):
    seed = write(EVERYTHING, **FILES)
    cluster = LocalCluster(brokers, seed=seed, settings=AUTHORIZER, data_dir=tmp_path / "data")
    with cluster:
        before = cluster.records("prices"), cluster.records("shop.orders")
    with cluster:
        assert (cluster.records("prices"), cluster.records("shop.orders")) == before


def test_what_is_given_beside_the_seed_beats_it(klamm, write):
    seed = write("""
        settings = { num.partitions = 2, message.max.bytes = 100 }
        topics = { a = {}, b = { partitions = 4, config.cleanup.policy = "compact" } }
    """)
    with LocalCluster(seed=seed, topics={"b": 5}, settings={"message.max.bytes": 900}) as cluster:
        for _ in range(2):
            assert cluster.topics() == {"a": 2, "b": 5}
            assert "compact" in klamm(cluster, "topics", "describe", "b")
            cluster.produce("a", "x" * 500)
            cluster.reset()


def test_a_client_gets_no_answer_until_the_seed_is_in_place(write, monkeypatch):
    usual, held = Application.apply, []

    async def apply(application):
        [broker] = (await application._client.metadata()).brokers
        with trio.move_on_after(0.2) as waiting:
            with new_client(f"127.0.0.1:{broker.port}", {}, 60) as client:
                await client.metadata()
        held.append(waiting.cancelled_caught)
        await usual(application)

    monkeypatch.setattr(Application, "apply", apply)
    with LocalCluster(seed=write(ORDERS, orders_jsonl=SEEDED)) as cluster:
        assert (held, cluster.topics()) == ([True], {"orders": 1})


@pytest.mark.parametrize("options", [{"secure": True}, {"like_kafka": "2.8"}])
def test_it_goes_with_logins_and_older_releases(write, options):
    seed = ORDERS + "[groups.billing]\noffsets.orders = 'end'\n[users.alice]\npassword = 'a'"
    with LocalCluster(2, seed=write(seed, orders_jsonl=SEEDED), **options) as cluster:
        cluster.reset()
        assert cluster.group("billing").offsets == {("orders", 0): 1}


def test_a_mistake_stops_the_start(write):
    with pytest.raises(ConfigError, match=r"seed\.toml: topics.a: There is no key"):
        LocalCluster(seed=write("topics.a.size = 1"))
    with pytest.raises(ConfigError, match=r"seed\.toml: topics.a: Unknown topic config"):
        LocalCluster(2, seed=write("topics.a.config.size = 1")).start()


def test_a_seeded_user_logs_in_and_is_bound_by_the_acls(write, monkeypatch):
    monkeypatch.setenv("ALICES", "secret")
    seed = write("""
        topics = { open = {}, shut = {} }
        users.alice.password_env = "ALICES"
        acls = [
            { allow = "alice", topics = "open", producer = true },
            { allow = "alice", topics = "shut", operations = "describe" },
        ]
        [settings]
        listeners = "IN://127.0.0.1:0"
        listener.security.protocol.map = "IN:SASL_PLAINTEXT"
        inter.broker.listener.name = "IN"
        sasl.enabled.mechanisms = "SCRAM-SHA-512"
        sasl.mechanism.inter.broker.protocol = "SCRAM-SHA-512"
        authorizer.class.name = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
    """)
    with LocalCluster(seed=seed) as cluster, Clients(cluster) as clients:
        producer = clients.producer(
            security_protocol="SASL_PLAINTEXT",
            sasl_mechanism="SCRAM-SHA-512",
            sasl_username="alice",
            sasl_password="secret",
        )
        assert producer.send("open", "a") == [None]
        assert producer.send("shut", "a") == ["TOPIC_AUTHORIZATION_FAILED"]


def test_serve_takes_it_from_a_variable_and_resets_to_it(write):
    variable = {"KLAMM_SEED": str(write(ORDERS, orders_jsonl=SEEDED))}
    with ConsoleProcess("--ephemeral", env=clean_environment() | variable) as console:
        for _ in range(2):
            assert "seeded" in console.get("/topics/orders/records").text
            assert console.call("reset", keep_groups=["billing"]).status == 200


def test_run_and_pytest_take_it(write, tmp_path):
    test = """
        import pytest
        def test_it(kafka_cluster):
            assert kafka_cluster.records("orders")[0].value == b"seeded"
        @pytest.mark.kafka_cluster(seed=None)
        def test_without(kafka_cluster):
            assert kafka_cluster.topics() == {}
    """
    seed = write(
        ORDERS, orders_jsonl=SEEDED, check_py=test, pytest_ini="[pytest]\nkafka_seed = seed.toml"
    )
    (elsewhere := tmp_path / "elsewhere").mkdir()

    def output(*arguments):
        variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", *map(str, arguments)]
        return subprocess.check_output(command, cwd=elsewhere, env=variables, text=True)

    assert "2 passed" in output("pytest", "-p", "klamm.broker.testing.plugin", "../check.py")
    consume = [sys.executable, "-m", "klamm", "consume", "orders", "-n", "1"]
    assert output("klamm", "run", "--seed", seed, *consume) == "seeded\n"
