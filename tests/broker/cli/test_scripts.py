"""The stand-ins for Kafka's scripts. compat compares their output with that of Kafka's own."""

import shlex
import socket
import subprocess
import sys

import pytest
from confluent_kafka import Consumer
from klamm import LocalCluster
from support.process import ServeProcess, clean_environment, klamm_command
from support.security import ACLS_ON

AUTHORIZER = ACLS_ON | {"super.users": "User:ANONYMOUS"}
pytestmark = pytest.mark.kafka_cluster(topics=["t", "wide:3"], settings=AUTHORIZER)


@pytest.fixture
def script(klamm):
    return lambda line, **options: klamm("script", *shlex.split(line), **options)


def start(line):
    command = klamm_command("script", *line.split())
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=clean_environment(), stdout=pipe, stderr=pipe, text=True)


def test_topics_as_compose_files_make_them(script, kafka_cluster):
    server = f"--bootstrap-server {kafka_cluster.bootstrap_servers}"
    create = f"kafka-topics {server} --create --topic new --partitions=2 --replication-factor 1"
    assert script(f"{create} --config cleanup.policy=compact").stdout == "Created topic new.\n"
    script(create, status=1)
    script(f"{create} --if-not-exists")
    script("kafka-topics --alter -topic new --partition 4")
    script("kafka-topics --delete --topic t")
    script("kafka-topics --describe --topic t", status=1)

    assert script("kafka-topics --list").stdout == "new\nwide\n"
    assert kafka_cluster.topics()["new"] == 4
    assert script("kafka-topics --describe --under-replicated-partitions").stdout == ""
    assert "(id: 1 rack: null isFenced: false) -> (" in script("kafka-broker-api-versions").stdout
    assert "Cluster ID: " in script(f"kafka-cluster cluster-id {server}").stdout


def test_a_dot_in_a_name_deletes_no_other_topic(script, klamm):
    klamm("topics", "create", "a.b", "axb", "old-1", "old-2")
    script("kafka-topics --delete --topic a.b")
    script("kafka-topics --delete --topic old-.*")
    assert script("kafka-topics --list").stdout == "axb\nt\nwide\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("kafka-topics --create --topic a --replica-assignment 1", "no option --replica-assign"),
        ("kafka-topics --list --delete --topic t", "exactly one of"),
        ("kafka-configs --alter --entity-type users --entity-name '' --add-config a=1", "is empty"),
        ("kafka-configs --alter --user ann --add-config SCRAM-SHA-512=[salt=x]", "password=TEXT"),
        ("kafka-configs --alter --entity-type topics --add-config a=1", "each entity's name"),
        ("kafka-acls --remove --force --topic t --operation Read", "needs --allow-principal"),
        ("kafka-acls --add --allow-principal User:a --topic t --operation Eat", "no operation"),
        ("kafka-console-consumer --topic t --formatter my.Formatter", "'my.Formatter' is not"),
        ("kafka-console-consumer --topic t --property value.deserializer=Long", "no property"),
        ("kafka-console-producer --topic t --property parse.keys=true", "no property parse.keys"),
        ("kafka-consumer-groups --reset-offsets --group g --topic t", "needs one of"),
        ("nc -l localhost 9", "-l"),
    ],
)
def test_a_form_that_is_not_mapped_fails(script, line, cause):
    assert cause in script(line, status=2).stderr


@pytest.mark.kafka_cluster(secure=True)
def test_a_scram_user_logs_in_and_a_wrong_password_is_not_tried_again(script, kafka_cluster):
    admin = shlex.join(f"-X={key}={it}" for key, it in kafka_cluster.client_settings().items())
    admin = admin.replace("-X=", "--command-property=")
    user = "--entity-type users --entity-name ann"
    script(f"kafka-configs {admin} --alter --add-config 'SCRAM-SHA-512=[password=p,w=]' {user}")

    ann = f"kafka-cluster cluster-id {admin} -X sasl.mechanism=SCRAM-SHA-512 -X sasl.username=ann"
    script(f"{ann} -X sasl.password=p,w=")
    assert "Authentication failed" in script(f"{ann} -X sasl.password=p", status=1).stderr


def test_removing_acls_asks_first(script):
    script("kafka-acls --add --allow-principal User:a --producer --topic t")
    script("kafka-acls --remove --topic t", input="", status=1)
    for narrowing in ("--allow-host 10.0.0.1", "--principal User:b"):
        script(f"kafka-acls --remove --force --topic t {narrowing}", status=2)
    script("kafka-acls --remove --allow-principal User:a --operation write --topic t", input="y\n")
    listed = script("kafka-acls --list").stdout
    assert (listed.count("principal="), "WRITE" in listed) == (2, False)


def test_keys_headers_and_nulls_go_through_the_console_tools(script):
    reading = "parse.key=true parse.headers=true key.separator=: null.marker=NULL"
    options = " ".join(f"--property {each}" for each in reading.split())
    lines = "a:1,b:NULL\tk:v:w\nNULL\tNULL:NULL\n\n"
    script(f"kafka-console-producer --topic new {options} --compression-codec", input=lines)

    printed = script(
        "kafka-console-consumer --topic new --from-beginning --max-messages 2 "
        "--property print.key=true --property print.headers=true"
    )
    assert printed.stdout == "a:1,b:null\tk\tv:w\nNO_HEADERS\tnull\tnull\n"
    assert printed.stderr == "Processed a total of 2 messages\n"
    assert script("kafka-console-consumer --topic new --timeout 100").stdout == ""


@pytest.mark.parametrize("clock", ["CreateTime", "LogAppendTime"])
def test_a_timestamp_is_labelled_with_its_type(script, kafka_cluster, clock):
    script(f"kafka-topics --create --topic new --config message.timestamp.type={clock}")
    script("kafka-console-producer --topic new", input="a\n")

    printed = script(
        "kafka-console-consumer --topic new --from-beginning --max-messages 1 "
        "--property print.timestamp=true"
    )

    assert printed.stdout == f"{clock}:{kafka_cluster.records('new')[0].timestamp}\ta\n"


def test_cub_waits_for_a_schema_registry(script, kafka_cluster):
    script(f"cub sr-ready 127.0.0.1 {kafka_cluster.schema_registry_url.rpartition(':')[2]} 20")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        script(f"cub sr-ready 127.0.0.1 {closed.getsockname()[1]} 0.1", status=1)


def test_a_group_goes_on_after_the_last_record_that_was_printed(script):
    script("kafka-console-producer --topic t", input="a\nb\nc\nd\n")
    consume = "kafka-console-consumer --topic t --group g --from-beginning --max-messages"
    assert script(f"{consume} 3").stdout == "a\nb\nc\n"
    script("kafka-consumer-groups --group g --reset-offsets --all-topics --shift-by -1 --execute")
    script("kafka-consumer-groups --group g --reset-offsets --topic t:0 --to-earliest")  # a dry run
    assert script(f"{consume} 2").stdout == "c\nd\n"


def test_the_console_consumer_shares_a_topic_with_a_real_client(kafka_cluster):
    server = kafka_cluster.bootstrap_servers
    with start(
        f"kafka-console-consumer -b {server} --topic wide --group g --from-beginning"
    ) as ours:
        try:
            kafka_cluster.wait_for_group("g", members=1)
            with Consumer(kafka_cluster.client_settings() | {"group.id": "g"}) as theirs:
                theirs.subscribe(["wide"])
                while not theirs.assignment():
                    theirs.poll(0.05)
                taken = {each.partition for each in theirs.assignment()}
                for index in range(3):
                    kafka_cluster.produce("wide", str(index), partition=index)
                printed = {int(ours.stdout.readline()) for _ in range(3 - len(taken))}
                assert printed and printed == {0, 1, 2} - taken
        finally:
            ours.terminate()


def test_scripts_wait_for_a_broker_that_starts_later(script):
    with socket.create_server(("127.0.0.1", 0)) as early:
        port = early.getsockname()[1]
        waiting = start(f"kafka-topics --bootstrap-server 127.0.0.1:{port} --list")
        early.accept()[0].close()
    script(f"nc -z 127.0.0.1 {port}", status=1)
    script(f"cub kafka-ready -b 127.0.0.1:{port} 1 0.1", status=1)

    with LocalCluster(port=port, topics=["late"]):
        assert waiting.communicate() == ("late\n", "")
        script(f"nc -zv -w 1 127.0.0.1 {port}")
        script(f"nc 127.0.0.1 {port}")
        # ApiVersions v0, whose answer repeats the correlation id.
        request = "\0\0\0\x0a\0\x12\0\0ruok\0\0"
        assert script(f"nc 127.0.0.1 {port}", input=request).stdout_bytes[4:8] == b"ruok"
        script(f"cub kafka-ready -b 127.0.0.1:{port} 1 20")
        too_few = script(f"cub kafka-ready -b 127.0.0.1:{port} 2 0.5", status=1)
        assert "Expected 2 brokers, but found only 1" in too_few.stderr


def test_formatting_makes_the_first_users_once(script, tmp_path):
    (file := tmp_path / "server.properties").write_text(f"log.dirs={tmp_path.as_posix()}/data")
    cluster_id = script("kafka-storage random-uuid").stdout.strip()
    prepare = f"kafka-storage format -t {cluster_id} -c {file.as_posix()} --standalone"
    script(f"{prepare} --add-scram 'SCRAM-SHA-512=[name=a,salt=x,password=p]'", status=2)
    script(f"""{prepare} --add-scram 'SCRAM-SHA-512=[name="ann",password="p,w"]'""")
    again = f"{prepare} --add-scram SCRAM-SHA-512=[name=ann,password=other]"
    assert "already formatted" in script(again, status=1).stderr
    script(f"{again} --ignore-formatted")

    file.write_text(
        file.read_text() + "\nlisteners=SASL_PLAINTEXT://127.0.0.1:0"
        "\nsasl.enabled.mechanisms=SCRAM-SHA-512"
    )
    with ServeProcess(file) as broker:
        login = "security.protocol=SASL_PLAINTEXT sasl.mechanism=SCRAM-SHA-512 sasl.username=ann"
        options = "".join(f" -X {each}" for each in [*login.split(), "sasl.password=p,w"])
        asked = script(f"kafka-cluster cluster-id -b {broker.bootstrap_servers}{options}")
    assert asked.stdout == f"Cluster ID: {cluster_id}\n"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal")
def test_an_interrupted_console_consumer_commits_and_leaves(script, kafka_cluster):
    kafka_cluster.produce("t", "a")
    server = kafka_cluster.bootstrap_servers
    with start(f"kafka-console-consumer -b {server} --topic t --group g --from-beginning") as ours:
        assert ours.stdout.readline() == "a\n"
        ours.terminate()
        assert ours.communicate() == ("", "Processed a total of 1 messages\n")
    row = script("kafka-consumer-groups --describe --group g").stdout.splitlines()[-1]
    assert row.split() == ["g", "t", "0", "1", "1", "0", "-", "-", "-"]
    state = script("kafka-consumer-groups --describe --group g --state").stdout.splitlines()[-1]
    assert state.split() == ["g", server, "(1)", "-", "Empty", "0"]
