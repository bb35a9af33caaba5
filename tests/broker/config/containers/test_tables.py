"""What the images' variables, mounted files and volumes come to in a container."""

import os

import pytest
from klamm.broker.cli.container.hooks import run_hooks
from klamm.broker.config import ConfigError, load_settings
from klamm.broker.config.containers.volumes import check_volume

OWN = "/var/lib/kafka/data"
KLAMMS = "klamm.format.version=1\nversion=1\ndirectory.id=MkU3OEVBNTcwNTJENDM2Qg\n"
KAFKAS = "version=1\nnode.id=1\n"


def load(variables=None, file=None, overrides=None):
    return load_settings(file, {"KLAMM_IN_CONTAINER": "1"} | (variables or {}), overrides or {})


@pytest.fixture
def write(root):
    def write_file(path, text):
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (root / path[1:]).write_text(text)

    return write_file


@pytest.fixture
def mount(write):
    """Beside the volume without a name that every container of the image has."""

    def mount_all(*targets):
        sources = {OWN: f"/docker/volumes/{'0' * 64}/_data"}
        sources |= dict.fromkeys(targets, "/docker/volumes/named/_data")
        lines = (f"1 2 3:4 {source} {at} rw - ext4 /dev/a rw\n" for at, source in sources.items())
        write("/proc/self/mountinfo", "".join(lines))

    return mount_all


@pytest.mark.parametrize(
    ("targets", "directory"),
    [
        ([], OWN),
        ([OWN], OWN),
        ([OWN, "/kafka"], OWN),
        (["/bitnami/kafka/config"], OWN),
        (["/bitnami"], "/bitnami/kafka/data"),
        (["/bitnami/kafka"], "/bitnami/kafka/data"),
        (["/bitnami/kafka/data"], "/bitnami/kafka/data"),
        (["/kafka"], "/kafka/klamm"),
        (["/kafka/data", "/kafka/logs"], "/kafka/data/klamm"),
        (["/var/lib/kafka"], "/var/lib/kafka/klamm"),
        (["/tmp/kraft-combined-logs"], "/tmp/kraft-combined-logs"),
    ],
)
def test_data_lands_in_the_mounted_volume(targets, directory, mount, root):
    mount(*targets)
    assert load().data_dir == str(root / directory[1:])
    assert load({"KAFKA_CFG_LOG_DIRS": "/named"}).data_dir == "/named"


def test_a_volume_in_use_stays_in_use(mount, write, root, caplog):
    mount("/bitnami/kafka")
    write("/mnt/shared/config/server.properties", "log.dirs=/elsewhere")
    assert load().data_dir == "/elsewhere"
    write(f"{OWN}/meta.properties", KLAMMS)
    assert load().data_dir == str(root / OWN[1:])
    assert "The data stays in" in caplog.text
    write("/bitnami/kafka/data/broker-1/meta.properties", KLAMMS)
    with pytest.raises(ConfigError, match="both hold data"):
        load()


@pytest.mark.parametrize(
    ("volume", "kafkas", "target"),
    [
        (OWN, OWN, None),
        ("/bitnami/kafka", "/bitnami/kafka/data", "/bitnami/kafka/klamm"),
        ("/kafka", "/kafka/kafka-logs-0a1b", "/kafka/klamm"),
        ("/kafka/data", "/kafka/data/1", "/kafka/data/klamm"),
    ],
)
def test_kafkas_data_stops_the_first_start_with_the_way_past(
    volume, kafkas, target, mount, write, root
):
    mount(volume)
    write(f"{kafkas}/meta.properties", KAFKAS)
    with pytest.raises(ConfigError) as failure:
        check_volume(load({"KAFKA_ZOOKEEPER_CONNECT": "z:2181"}), is_chosen=False)
    advice, chosen = str(failure.value), str(root / target[1:]) if target else "/var/lib/klamm"
    assert f"KLAMM_DATA_DIR={chosen}\n" in advice
    assert "KLAMM_OVERRIDE=zookeeper.connect=z:2181/klamm-1\n" in advice
    assert ("volumes: " in advice) == (target is None)
    assert "klamm log import " in advice
    if target:
        check_volume(load(overrides={"log.dirs": chosen}), is_chosen=True)


def test_a_volume_of_another_user_names_the_way_out(mount, monkeypatch):
    mount(OWN)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(ConfigError, match='Give the service `user: "'):
        check_volume(load(), is_chosen=False)


def test_a_mounted_file_is_merged_with_the_variables(write, root):
    write(
        "/mnt/shared/config/server.properties",
        "listener.security.protocol.map=A:PLAINTEXT\nnum.partitions=2",
    )
    variables = {"KAFKA_LISTENERS": "A://:1", "KAFKA_NUM_PARTITIONS": "3"}
    assert (load(variables).client_listeners[0].name, load(variables).num_partitions) == ("A", 3)
    write("/bitnami/kafka/config/server.properties", "num.partitions=4")
    assert load(variables).num_partitions == 4
    assert load_settings(None, {}, {}).num_partitions == 1
    write("/own.properties", "")
    assert load(file=str(root / "own.properties")).num_partitions == 1


def test_of_a_mounted_folder_of_kafkas_only_the_file_for_this_mode_is_read(write):
    write("/kafka/config/server.properties", "zookeeper.connect=localhost:2181\nbroker.id=0")
    write("/kafka/config/kraft/server.properties", "process.roles=broker,controller\nnode.id=1")
    assert (load().zookeeper_connect, load().node_id) == (None, 1)
    assert load({"ZOOKEEPER_CONNECT": "z"}).node_id == 0


def test_in_the_image_each_variable_passes_through_a_properties_file():
    variables = {"KAFKA_SUPER_USERS": r"User\:CN\=a\\b"}
    assert load(variables).super_users == r"User:CN=a\b"
    assert load_settings(None, {"KAFKA_LOG_DIRS": r"C:\users"}, {}).data_dir == r"C:\users"


def test_debeziums_variables_count_only_in_the_image(caplog):
    variables = {
        "ZOOKEEPER_CONNECT": "z:1",
        "BROKER_ID": "7",
        "ADVERTISED_HOST_NAME": "k",
        "CREATE_TOPICS": "a:1:1",
    }
    settings = load(variables)
    [listener] = settings.client_listeners
    assert (settings.zookeeper_connect, settings.node_id) == ("z:1", 7)
    assert (listener.host, listener.advertised_host) == ("0.0.0.0", "k")
    assert settings.first_topics[0].name == "a"
    assert not caplog.messages
    assert not load_settings(None, variables, {}).static
    assert load({"PORT": "80"}).client_listeners[0].port == 9092


def test_debezium_on_kraft():
    variables = {
        "NODE_ID": "2",
        "NODE_ROLE": "combined",
        "KAFKA_CONTROLLER_QUORUM_VOTERS": "2@k:9093",
    }
    assert load(variables).client_listeners[0].advertised_host is None
    both = {"KAFKA_LISTENERS": "PLAINTEXT://:9092,CONTROLLER://:9093"}
    assert [each.name for each in load(variables | both).client_listeners] == ["PLAINTEXT"]
    with pytest.raises(ConfigError, match="no KRaft quorum"):
        load(variables | {"NODE_ROLE": "broker"})


def test_bitnamis_older_names(caplog):
    settings = load(
        {
            "ALLOW_PLAINTEXT_LISTENER": "yes",
            "KAFKA_MAX_MESSAGE_BYTES": "99",
            "KAFKA_PORT_NUMBER": "1",
        }
    )
    assert (settings.message_max_bytes, settings.client_listeners[0].port) == (99, 1)
    assert not caplog.messages


@pytest.mark.skipif(os.name != "posix", reason="The commands need bash")
def test_wurstmeisters_commands():
    variables = {
        "PATH": os.environ["PATH"],
        "HOSTNAME_COMMAND": "echo k",
        "PORT_COMMAND": "echo 1",
        "BROKER_ID_COMMAND": "echo $((3 + 4))",
        "CUSTOM_INIT_SCRIPT": "export KAFKA_NUM_PARTITIONS=5",
        "KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://_{HOSTNAME_COMMAND}:_{PORT_COMMAND}",
        "KAFKA_CREATE_TOPICS": '"a:1:1;b:2:1"',
        "KAFKA_CREATE_TOPICS_SEPARATOR": ";",
    }
    settings = load(run_hooks(variables))
    assert (settings.node_id, settings.num_partitions) == (7, 5)
    assert settings.advertised_listeners == ("PLAINTEXT://k:1",)
    assert settings.create_topics == ("a:1:1", "b:2:1")
    for command, complaint in (("false", "failed with status 1"), ("true", "printed nothing")):
        with pytest.raises(ConfigError, match=f"HOSTNAME_COMMAND {complaint}"):
            run_hooks(variables | {"HOSTNAME_COMMAND": command})
    unused = {"HOSTNAME_COMMAND": "false", "KAFKA_ADVERTISED_HOST_NAME": "k"}
    assert run_hooks(unused) == unused
