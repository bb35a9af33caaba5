"""The console's administrative forms, on a broker with logins and ACLs, checked by real clients."""

import re

import pytest
import trio
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource
from harness.requests import now
from harness.waiting import wait_until
from klamm.broker.client.client import ClusterClient
from klamm.protocol.messages import produce
from klamm.protocol.records import Record, build_batch
from playwright.sync_api import expect
from support.browser import fill, follow, press, sees, submit
from support.console import HOSTILE, ConsoleProcess
from support.security import ACLS_ON

ADMIN = ("admin", "admin-s3cret")
JAAS = f'org.apache.kafka.common.security.scram.ScramLoginModule required user_admin="{ADMIN[1]}";'


@pytest.fixture(scope="module")
def secured():
    """Real clients come in by the first listener, where they may do everything."""
    settings = ACLS_ON | {
        "super.users": "User:admin;User:ANONYMOUS",
        "listeners": "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0",
        "sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": JAAS,
        "transaction.partition.verification.enable": "false",  # So that one can hang.
    }
    overrides = [f"--override={name}={text}" for name, text in settings.items()]
    with ConsoleProcess("--ephemeral", *overrides) as console:
        yield console
        assert "Traceback" not in console.log()


@pytest.fixture
def page(browser, secured):
    assert secured.request("POST", "/api/reset", login=ADMIN).status == 200
    login = {"username": ADMIN[0], "password": ADMIN[1]}
    size = {"width": 1200, "height": 720}
    with browser.new_page(base_url=secured.url, http_credentials=login, viewport=size) as page:
        yield page


def refused(page, opener, *buttons, **fields):
    form = fill(page, opener, **fields)
    for button in buttons:
        press(form, button)
    text = form.locator("#refusal").inner_text()
    press(form, "Cancel")
    return text


def admin_of(console):
    return AdminClient({"bootstrap.servers": console.bootstrap_servers})


def setting(console, kind, name, key):
    admin = admin_of(console)
    [described] = admin.describe_configs([ConfigResource(kind, name)]).values()
    return described.result()[key].value


def span(console, topic):
    """As a read_committed consumer sees it."""
    with console.consumer("probe", "none") as consumer:
        return consumer.get_watermark_offsets(TopicPartition(topic, 0), 60)


def test_settings_are_shown_changed_and_unset(page, secured):
    secured.produce("orders", "a")
    page.goto("/topics/orders")
    follow(page, "Settings")
    sees(page, "max.message.bytes", "settings")
    page.goto("/settings?topic=orders&q=segment.ms")
    assert "segment.ms" in refused(page, "Change", "Preview", value="soon")
    form = fill(page, "Change", value="60000")
    press(form, "Preview")
    sees(page, "From 604800000 to 60000", "setting-form")
    assert setting(secured, "topic", "orders", "segment.ms") == "604800000"
    with page.expect_navigation():
        press(form, "Apply")
    assert setting(secured, "topic", "orders", "segment.ms") == "60000"
    form = fill(page, "Change")
    form.get_by_role("checkbox").check()
    with page.expect_navigation():
        press(form, "Preview")
        press(form, "Apply")
    assert setting(secured, "topic", "orders", "segment.ms") == "604800000"

    follow(page, "Brokers")
    follow(page, "Settings")
    sees(page, "only at start-up", "broker-settings")
    page.goto("/settings?broker=1&q=jaas")
    assert ADMIN[1] not in page.content()
    page.goto("/settings?broker=1&q=message.max.bytes")
    submit(page, "Change", "Preview", "Apply", value="2000000")
    sees(page, "all brokers")
    assert setting(secured, "topic", "orders", "max.message.bytes") == "2000000"

    page.goto("/settings?group=billing&q=share.auto.offset.reset")
    submit(page, "Change", "Preview", "Apply", value="earliest")
    assert setting(secured, "group", "billing", "share.auto.offset.reset") == "earliest"


def test_a_secret_is_set_for_one_listener_and_never_shown(page, secured):
    page.goto("/settings?broker=1&q=ssl.truststore.password")
    form = fill(page, "Change", value="new-s3cret", listener="SASL_PLAINTEXT")
    press(form, "Preview")
    sees(page, "From (secret) to (secret)")
    with page.expect_navigation():
        press(form, "Apply")
    sees(page, "listener.name.sasl_plaintext.ssl.truststore.password")
    expect(page.locator("tbody .tag.good")).to_have_text("broker")
    assert "s3cret" not in page.content() + secured.log()


def test_a_topic_is_emptied_and_grows_and_a_group_is_deleted(page, secured):
    secured.produce("orders", "abc")
    with secured.consumer("billing", "orders") as consumer:
        wait_until(lambda: consumer.poll(0.1), "a record")
        consumer.commit(asynchronous=False)
        page.goto("/group?id=billing")
        assert "Stop its consumers" in refused(page, "Delete group", "Delete for good")
    submit(page, "Delete group", "Delete for good")
    admin = admin_of(secured)
    assert admin.list_consumer_groups().result().valid == []

    page.goto("/topics/orders")
    form = fill(page, "Empty topic")
    press(form, "Preview")
    sees(page, "deletes up to 3 record(s)", "empty-form")
    secured.produce("orders", "d")  # The preview did not count it, so it stays.
    with page.expect_navigation():
        press(form, "Delete the records")
    assert span(secured, "orders") == (3, 4)
    submit(page, "Add partitions", "Add", total="3")
    assert len(admin.list_topics("orders").topics["orders"].partitions) == 3


def test_an_open_and_a_hanging_transaction_are_aborted(page, secured):
    secured.produce("audit", "a")
    producer = secured.producer(**{"transactional.id": HOSTILE, "log_level": 0})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("orders", "pending")
    producer.flush()
    stray = {"producer_id": 987654, "producer_epoch": 0, "base_sequence": 0}
    batch = build_batch([Record(None, b"hanging")], now(), transactional=True, **stray)
    data = [produce.PartitionProduceData(index=0, records=batch)]
    topics = [produce.TopicProduceData(name="audit", partition_data=data)]
    request = produce.ProduceRequest(
        transactional_id="forgotten", acks=-1, timeout_ms=30_000, topic_data=topics
    )

    async def send():
        with ClusterClient([("127.0.0.1", secured.port)], None, 60) as client:
            return await client.request(None, produce.PRODUCE, request, 9)

    assert not trio.run(send).responses[0].partition_responses[0].error_code
    page.goto("/transactions")
    sees(page, HOSTILE)
    sees(page, "987654", "transactions")
    expect(page.locator("tbody tr")).to_have_count(2)
    live = secured.submit("/transactions/abort-hanging", ADMIN, topic="orders", at="0-0")
    assert "does not hang" in live.text
    submit(page, "Abort", "Abort it")
    sees(page, "No transaction is open")
    with pytest.raises(KafkaException):
        producer.commit_transaction(60)
    assert span(secured, "audit") == (0, 1)
    submit(page, "Abort", "Abort it")
    sees(page, "No transaction hangs")
    assert span(secured, "audit") == (0, 3)


def test_a_user_is_made_allowed_and_removed(page, secured):
    secured.produce("orders", ["tea"])
    ann, records = ("ann", "pä55 word"), "/topics/orders/records"
    page.goto("/access")
    submit(page, "New user", "Create", name=ann[0], password=ann[1])
    assert "exists" in refused(page, "New user", "Create", name=ann[0], password="other")
    assert secured.get(records, login=ann).status == 403
    form = fill(page, "New ACL", principal="ann", name="ord")
    form.locator("[name=pattern]").select_option("prefixed")
    press(form, "Preview")
    sees(page, "“read” on every topic that starts with “ord”, from any host.", "acl-form")
    with page.expect_navigation():
        press(form, "Add")
    sees(page, "User:ann", "access")
    assert "tea" in secured.get(records, login=ann).text

    # She may read the topic, and so see it, but do none of this.
    token = re.search('name="token" value="(.*?)"', secured.get("/access", login=ADMIN).body)[1]
    fields = {"confirmed": "yes", "total": 9, "topic": "orders", "at": "0-0", "token": token}
    owners = [f"/settings?{each}" for each in ("topic=orders", "group=g", "broker=1")]
    for path in (*owners, "/access"):
        assert secured.get(path, login=ann).status == 403, path
    for path in (
        *owners,
        *(f"/topics/orders/{each}" for each in ("partitions", "empty")),
        *(f"/access/{each}" for each in ("password", "delete-user", "add-acl", "remove-acl")),
        *("/group/delete?id=g", "/transactions/abort?id=t", "/transactions/abort-hanging"),
    ):
        assert secured.submit(path, ann, **fields).status == 403, path
        damaged = secured.submit(path, ADMIN, token="zz", at="x", total="x", confirmed="x")
        assert damaged.status in (400, 404), path

    submit(page, "Remove", "Remove it")
    assert secured.get(records, login=ann).status == 403
    submit(page, "Set password", "Set", password="second")
    assert secured.get("/", login=("ann", "second")).status == 200
    submit(page, "Delete", "Delete for good")
    sees(page, "No user is stored")
    admin = admin_of(secured)
    assert admin.describe_user_scram_credentials().result() == {}
