"""Kafka's own tools for settings, log directories, features and the cluster."""

import json
import re
import sys

import pytest
from harness.admin import admin_client
from harness.java import tool
from harness.processes import run


@pytest.fixture
def kafka_tool(broker):
    def call(name, *arguments, check=True):
        return run(*tool(name), "--bootstrap-server", broker.bootstrap, *arguments, check=check)

    return call


def test_configs(kafka_tool, topic):
    added = "retention.ms=5000000,cleanup.policy=[compact,delete]"
    kafka_tool("configs", "--alter", "--topic", topic, "--add-config", added)
    shown = kafka_tool("configs", "--describe", "--topic", topic).stdout
    assert re.findall(r"^ +(\S+) sensitive=false", shown, re.MULTILINE) == [
        "cleanup.policy=compact,delete",
        "retention.ms=5000000",
    ]
    everything = kafka_tool("configs", "--describe", "--all", "--entity-type", "brokers").stdout
    assert (
        "num.partitions=1 sensitive=false synonyms={DEFAULT_CONFIG:num.partitions=1}" in everything
    )


@pytest.mark.only("klamm")
def test_broker_loggers(broker, kafka_tool):
    loggers = ("configs", "--entity-type", "broker-loggers", "--entity-name", "1")
    kafka_tool(*loggers, "--alter", "--add-config", "kafka.authorizer.logger=INFO")
    assert "kafka.authorizer.logger now logs at INFO" in broker.node().log()


def test_log_dirs(broker, kafka_tool, topic):
    shown = kafka_tool("log-dirs", "--describe", "--topic-list", topic).stdout
    (directory,) = json.loads(shown.splitlines()[-1])["brokers"][0]["logDirs"]
    assert directory["logDir"] == str(broker.node().data_dir)
    assert [each["partition"] for each in directory["partitions"]] == [f"{topic}-0"]


def test_features(kafka_tool):
    shown = kafka_tool("features", "describe").stdout
    assert re.search(r"metadata.version\s.*FinalizedVersionLevel: 4.4-IV2", shown)


def test_metadata_quorum(kafka_tool):
    shown = kafka_tool("metadata-quorum", "describe", "--status").stdout
    assert re.search(r"LeaderId: +1\n.*HighWatermark: +[1-9].*MaxFollowerLag: +0\n", shown, re.S)


def test_cluster(broker):
    with admin_client(broker) as admin:
        cluster_id = admin.describe_cluster(request_timeout=30).result().cluster_id
    shown = run(*tool("cluster"), "cluster-id", "--bootstrap-server", broker.bootstrap).stdout
    assert shown.strip() == f"Cluster ID: {cluster_id}"


def test_broker_api_versions(broker, kafka_tool):
    shown = kafka_tool("broker-api-versions").stdout
    assert f"{broker.bootstrap} (id: 1 " in shown
    assert re.search(r"DescribeConfigs\(32\): [01] to 4 \[usable: 4\]", shown)


def test_klamm_ready(broker):
    assert (
        run(sys.executable, "-m", "klamm", "ready", broker.bootstrap, check=False).returncode == 0
    )
