"""The commands for ACLs, users, quotas, settings and transactions. compat runs them on Kafka."""

import json

import pytest
from confluent_kafka import KafkaException, Producer
from support.leftovers import closing_producer
from support.security import ACLS_ON

AUTHORIZER = ACLS_ON | {"super.users": "User:ANONYMOUS"}
pytestmark = pytest.mark.kafka_cluster(topics=["t", "wide:3"], settings=AUTHORIZER)


@pytest.fixture
def reported(klamm):
    return lambda line: json.loads(klamm(*line.split(), "--json").stdout)


def rules(rows):
    return {" ".join(row.values()) for row in rows}


def test_unsetting_a_misspelt_name_is_not_reported_as_a_change(klamm):
    klamm("configs", "set", "-t", "t", "retention.ms=1000")
    klamm("quotas", "set", "-u", "ann", "producer_byte_rate=1000")

    settings = klamm("configs", "unset", "-t", "t", "retention.ms", "retention.s")
    quotas = klamm("quotas", "unset", "-u", "ann", "producer_rate", status=1)

    assert settings.stdout.splitlines() == [
        "Unset retention.ms on topic t.",
        "retention.s was not set on topic t.",
    ]
    assert "user=ann has only producer_byte_rate" in quotas.stderr


def test_a_list_for_a_topic_has_every_rule_that_applies_to_it(reported):
    reported("acls add --allow ann --consumer --topic orders --group billing")
    reported("acls add --deny User:bo -o write --topic ord --prefixed --host 10.0.0.1")
    reported("acls add --allow * -o describe-configs --topic * --cluster")

    assert rules(reported("acls list --topic orders")) == {
        "allow User:ann read topic orders literal *",
        "allow User:ann describe topic orders literal *",
        "deny User:bo write topic ord prefixed 10.0.0.1",
        "allow User:* describe-configs topic * literal *",
    }
    assert len(reported("acls list")) == 6
    assert len(reported("acls list --user ann")) == 3


def test_remove_takes_only_what_add_made_with_those_options(klamm, reported):
    reported("acls add --allow ann --deny bo -o all -o read --topic orders --topic *")
    reported("acls add --allow ann -o all --topic orders --prefixed")

    remove = "acls remove --allow ann -o all --topic orders"
    assert rules(reported(remove)) == {"allow User:ann all topic orders literal *"}
    assert len(reported("acls list")) == 8
    assert "no such ACL" in klamm(*remove.split(), status=1).stderr
    assert reported(f"{remove} --if-exists") == []


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("acls add --allow ann --topic t", 2, "Give --operation"),
        ("acls add --allow ann -o write --group g", 1, "A group has no operation write"),
        ("acls add --allow ann --consumer --topic t", 1, "need a group"),
        ("acls add --allow ann --producer --topic t --group g", 1, "No operation is given"),
        ("users set ann", 1, "The password is empty"),
        ("users delete ann", 1, "There is no user 'ann'"),
        ("quotas set producer_byte_rate=1", 2, "Give --user"),
        ("quotas set -u ann producer_byte_rate=1MB", 1, "must be a number, not '1MB'"),
        ("quotas set -u ann producer_byte_rate=nan", 1, "must be a number"),
        ("acls add --deny ann -o read -t t --host laptop", 2, "takes an IP address"),
        ("acls add --deny ann -o read -t shop* --prefixed", 2, "* is no wildcard"),
        ("acls add --deny User: -o read -t t", 2, "name is empty"),
        ("quotas unset -u ann producer_byte_rate", 1, "no quotas for user=ann"),
        ("configs set -t t -g g a=b", 2, "Give one"),
        ("configs set -t wde retention.ms=1", 1, "Did you mean 'wide'?"),
        ("configs set --broker 7 log.retention.ms=1", 1, "No broker 7 is running. These are: 1."),
        ("transactions abort nobody", 1, "There is no transactional id"),
        ("transactions abort a --topic t", 2, "Give an ID, or else"),
        ("transactions abort -t t -p 0 --offset 0", 1, "No open transaction starts"),
        ("cluster unregister 1", 1, "Broker 1 is running"),
        ("topics truncate t -p 4", 1, "no partition 4"),
    ],
)
def test_a_mistake_is_named(klamm, line, status, cause):
    assert cause in klamm(*line.split(), status=status).stderr


@pytest.mark.kafka_cluster(secure=True)
def test_a_new_password_replaces_the_old_for_both_mechanisms(klamm, kafka_cluster):
    admin = [f"-X{key}={value}" for key, value in kafka_cluster.client_settings().items()]

    def log_in(mechanism, password, status):
        login = (
            f"-Xsasl.mechanism={mechanism}",
            "-Xsasl.username=ann",
            f"-Xsasl.password={password}",
        )
        klamm("cluster", "describe", *admin, *login, status=status)

    klamm("users", "set", "ann", "--password", "old", *admin)
    klamm("users", "set", "ann", *admin, input="\ufeffnew é\r\n".encode())
    for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
        log_in(mechanism, "new é", 0)
        log_in(mechanism, "old", 1)
    klamm("users", "delete", "ann", *admin)
    log_in("SCRAM-SHA-512", "new é", 1)


def test_quotas_are_listed_as_they_were_typed(klamm):
    klamm("quotas", "set", "-u", "ann", "--default-client-id", "producer_byte_rate=104857600")
    klamm("quotas", "set", "--default-user", "request_percentage=12.5", "consumer_byte_rate=9")
    klamm("quotas", "unset", "--default-user", "consumer_byte_rate")

    assert [line.split() for line in klamm("quotas", "list").stdout.splitlines()[1:]] == [
        ["default-user", "request_percentage", "12.5"],
        ["user=ann,default-client-id", "producer_byte_rate", "104857600"],
    ]


def test_truncating_keeps_what_comes_from_the_position_on(klamm, reported, kafka_cluster):
    klamm("produce", "t", input="a\nb\nc\nd\n")
    cut = [{"partition": 0, "old_start_offset": 0, "new_start_offset": 3}]
    assert reported("topics truncate t --before -1 --dry-run") == cut
    assert reported("topics truncate t --before 3") == cut
    assert klamm("consume", "t").stdout == "d\n"
    klamm("topics", "truncate", "t")
    assert kafka_cluster.records("t") == []


def test_an_open_transaction_is_aborted_whole_and_never_in_one_partition(
    klamm, reported, kafka_cluster
):
    producer = Producer(kafka_cluster.client_settings() | {"transactional.id": "billing"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("t", b"open")
    producer.flush()
    klamm("produce", "t", input="later\n")

    refused = klamm("transactions", "abort", "-t", "t", "-p", "0", "--offset", "0", status=1)
    assert "does not hang: it is 'billing'" in refused.stderr
    assert "t:0" in klamm("transactions", "describe", "billing").stdout
    klamm("transactions", "abort", "billing")

    assert klamm("consume", "t").stdout == "later\n"
    assert reported("transactions list --open") == []
    assert "no open transaction" in klamm("transactions", "abort", "billing", status=1).stderr
    with closing_producer(producer), pytest.raises(KafkaException):
        producer.commit_transaction()


def test_the_properties_name_the_cluster_unless_the_option_does(klamm, kafka_cluster, tmp_path):
    with type(kafka_cluster)(topics=["other"]) as other:
        setting = f"bootstrap.servers={other.bootstrap_servers}"
        (file := tmp_path / "client.properties").write_text(setting)
        for given in (["-X", setting], ["--command-config", str(file)]):
            assert "other" in klamm("topics", "list", *given).stdout
            chosen = klamm("topics", "list", *given, "-b", kafka_cluster.bootstrap_servers)
            assert "other" not in chosen.stdout


@pytest.mark.kafka_cluster(brokers=2)
def test_a_stopped_broker_is_unregistered(klamm, kafka_cluster):
    kafka_cluster.faults.stop_broker(2)
    klamm("cluster", "unregister", "2")
    assert "NOT_REGISTERED" in klamm("cluster", "unregister", "2", status=1).stderr
