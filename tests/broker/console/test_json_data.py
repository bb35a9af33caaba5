"""The JSON API's topics, records, groups, waits and time, on the console of a LocalCluster."""

import json

import pytest
from support.embedded import Clients, http, values


@pytest.fixture
def api(kafka_cluster):
    def call(request, status=200, **body):
        method, path = request.split()
        found, text = http(f"{kafka_cluster.console_url}/api/{path}", method, body or None)
        assert found == status, text
        return json.loads(text)

    return call


def test_topics_records_and_time(api, kafka_cluster):
    api("POST topics", name="orders", configs={"retention.ms": 1000})
    api("PATCH topics/orders", partitions=2)
    assert api("GET topics") == {"orders": 2}
    assert api("GET topics/orders")["leaders"] == [1, 1]
    given = [
        {"key": "tea", "value": {"n": 1}, "headers": {"via": "web"}, "partition": 1},
        {"value": {"base64": "/w=="}, "partition": 0},
    ]
    first, second = api("POST topics/orders/records", records=given)
    assert values(kafka_cluster.records("orders")) == [b"\xff", b'{"n": 1}']
    assert (first["value"], first["headers"]) == ('{"n": 1}', [["via", "web"]])
    assert api("GET topics/orders/records?partition=1") == [first]
    assert api("POST wait-for-records", topic="orders", count=2) == [second, first]
    assert api("POST wait-for-record", topic="orders", key="tea") == first
    assert "b'tea'" in api("POST assert-no-records", 409, topic="orders", key="tea")["error"]
    api("POST advance-time", seconds=3600)
    api("POST assert-no-records", topic="orders", seconds=0)
    late = api("POST wait-for-records", 409, topic="orders", timeout=0)
    assert "it has 0" in late["error"] and late["report"] == api("GET report")["report"]
    api("DELETE topics/orders")
    assert kafka_cluster.topics() == {}


def test_records_under_a_schema(api, kafka_cluster):
    schema = {"type": "record", "name": "Order", "fields": [{"name": "n", "type": "int"}]}
    url = f"{kafka_cluster.schema_registry_url}/subjects/s/versions"
    assert http(url, "POST", {"schema": json.dumps(schema)})[0] == 200
    api("POST topics/t/records", 400, subject="s", records=[{"value": {"n": 1}}, {"value": {}}])
    api("POST topics/t/records", subject="s", records=[{"value": {"n": 2}}])
    assert [each["decoded_value"] for each in api("GET topics/t/records")] == [{"n": 2}]


@pytest.mark.kafka_cluster(brokers=2)
def test_groups_and_faults(api, kafka_cluster):
    kafka_cluster.produce("orders", "a", "b")
    assert api("POST set-offsets", group="billing", topic="orders", to={"0": 1}) == {"0": 1}
    assert api("GET groups") == ["billing"]
    assert api("GET group?id=billing")["lag"] == {"orders": {"0": 1}}
    old = api("GET coordinator?group=billing")["coordinator"]
    assert api("POST move-coordinator", group="billing") == {"coordinator": 3 - old}
    error = "COORDINATOR_LOAD_IN_PROGRESS"
    fault = api(
        "POST faults",
        action="error",
        error=error,
        apis=["Heartbeat"],
        groups=["billing"],
        after=1,
        times=1,
    )
    with Clients(kafka_cluster) as clients:
        clients.member("orders")
        assert api("POST wait-for-group", group="billing", members=1)["state"] == "Stable"
        assert api("POST wait-for-no-lag", group="billing")["offsets"] == {"orders": {"0": 2}}
        assert api("POST wait-for-hits", fault=fault["id"])["hits"] == 1
    assert [
        n
        for sent, n in kafka_cluster.errors().items()
        if sent.error == error and sent.api == "Heartbeat"
    ] == [1]
    api("POST chaos", seed=5)
    assert "Chaos with seed 5" in kafka_cluster.report()


def test_mistakes_are_refused(api):
    for request, body, status, message in [
        ("POST topics", {"name": "a", "partition": 2}, 400, "unknown field"),
        ("POST topics", {"name": "a", "partitions": 0}, 400, "partitions"),
        ("POST topics/a/records", {"records": [{"key": "k"}]}, 400, "value"),
        ("GET topics/a/records", {}, 404, "no topic"),
        ("GET group?id=a", {}, 404, "no group"),
        ("GET coordinator", {}, 400, "either a group"),
        ("POST advance-time", {"seconds": -1}, 400, "seconds"),
        ("POST wait-for-hits", {"fault": 9}, 404, "no fault"),
        ("POST faults", {"action": "drop", "brokers": [7]}, 400, "no broker 7"),
    ]:
        assert message in api(request, status, **body)["error"]
    assert api("GET topics") == {}
