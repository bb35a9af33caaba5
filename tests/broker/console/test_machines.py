"""/metrics, /healthz and the JSON API."""

import pytest
from confluent_kafka import KafkaError
from prometheus_client.parser import text_string_to_metric_families
from support.console import ConsoleProcess


def metric(console, name, **labels):
    families = text_string_to_metric_families(console.get("/metrics").body)
    samples = [each for family in families for each in family.samples if each.name == name]
    return sum(each.value for each in samples if labels.items() <= each.labels.items())


def test_traffic_is_counted_once_however_many_replicas(console):
    console.submit("/topics", name="counted", replicas=2)
    before = metric(console, "klamm_request_seconds_count", api="Produce")
    console.produce("counted", [b"x" * 100] * 10)
    with console.consumer("billing", "counted") as consumer:
        assert len(consumer.consume(10, 60)) == 10
    assert metric(console, "klamm_records_in_total", topic="counted") == 10
    size = metric(console, "klamm_bytes_in_total", topic="counted")
    assert 1000 < size < 2000
    assert metric(console, "klamm_bytes_out_total", topic="counted") == size
    assert metric(console, "klamm_request_seconds_count", api="Produce") > before


def test_a_restart_does_not_count_a_log_again(console):
    console.submit("/topics", name="kept", partitions=2, replicas=1)
    for total in (2, 4):
        for partition in (0, 1):
            console.produce("kept", [b"x" * 1000], partition=partition)
        assert metric(console, "klamm_records_in_total", topic="kept") == total
        for action in ("stop", "start"):
            for node in (1, 2):
                assert console.call(f"brokers/{node}", action=action).status == 200
                assert metric(console, "klamm_records_in_total", topic="kept") == total
        assert metric(console, "klamm_bytes_in_total", topic="kept") // 1000 == total


def test_requests_are_counted_and_recorded_however_they_are_answered(console):
    """Never, by a callback when followers or records come, or by the connection's task."""
    apis = ["Produce", "Fetch", "OffsetCommit", "JoinGroup"]
    console.submit("/topics", name="ways", replicas=2)
    before = {api: metric(console, "klamm_request_seconds_count", api=api) for api in apis}
    path = f"/api/faults/{console.call('faults', action='record', apis=apis).json()['id']}"
    with console.consumer("ways", "ways", **{"enable.auto.commit": False}) as consumer:
        for acks in (0, -1):
            with console.producer(acks=acks) as producer:
                producer.produce("ways", b"x")
                assert producer.flush(60) == 0
            consumer.commit(consumer.poll(60), asynchronous=False)
    counted = {
        api: metric(console, "klamm_request_seconds_count", api=api) - before[api] for api in apis
    }
    recorded = [each["api"] for each in console.get(path).json()["requests"]]
    assert counted["Produce"] == recorded.count("Produce") == 2
    assert counted["OffsetCommit"] == recorded.count("OffsetCommit") == 2
    assert all(counted.values()) and set(recorded) == set(apis)


def test_a_fault_is_set_met_and_counted(console):
    fault = {"action": "error", "apis": ["Produce"], "error": "MESSAGE_TOO_LARGE", "times": 1}
    path = f"/api/faults/{console.call('faults', **fault).json()['id']}"
    outcomes = []
    console.produce("orders", "a", on_delivery=lambda error, _: outcomes.append(error.code()))
    assert outcomes == [KafkaError.MSG_SIZE_TOO_LARGE]
    assert console.get(path).json()["hits"] == 1
    assert "MESSAGE_TOO_LARGE" in [each["error"] for each in console.get("/api/errors").json()]
    assert metric(console, "klamm_errors_total", error="MESSAGE_TOO_LARGE") == 1
    assert console.request("DELETE", path).status == 200
    assert console.get(path).status == 404
    refusal = console.call("faults", action="drop", apis=["produse"])
    assert (refusal.status, "Did you mean 'Produce'" in refusal.json()["error"]) == (400, True)


@pytest.fixture
def new_console():
    """With no internal topics, which outlast a reset."""
    with ConsoleProcess("--ephemeral", "--brokers", 2) as console:
        yield console


def test_a_count_of_records_says_that_a_partition_is_missing_from_it(new_console):
    console = new_console
    console.submit("/topics", name="orders", partitions=2, replicas=1)
    for partition in (0, 1):
        console.produce("orders", [b"x"] * 7, partition=partition)
    console.wait_for("/", "orders 2 1 14")
    assert console.call("brokers/2", action="stop").status == 200
    console.wait_for("/", "orders 2 1 at least 7")


def test_outages_show(new_console):
    console = new_console
    console.submit("/topics", name="orders", replicas=2)
    assert console.call("move-leader", topic="orders", to=2).json() == {"leader": 2}
    assert console.call("cut-off", brokers=[]).status == 200
    assert console.call("brokers/2", action="stop").status == 200
    assert metric(console, "klamm_under_replicated_partitions") == 1
    assert "2 behind" in console.get("/brokers").text
    assert "not whole" in console.get("/").text
    console.call("brokers/1", action="stop")
    assert (console.get("/healthz").status, console.get("/").status) == (503, 503)
    console.call("reset")
    assert console.get("/healthz").status == 200
