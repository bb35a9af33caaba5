"""A short run in Firefox at 390 px, with each kind of login, on brokers in separate processes."""

import contextlib
import os
import shutil
import subprocess
import time

import pytest
from harness.waiting import wait_until
from harness.zookeeper import ZooKeeper
from marionette_driver import By, Wait
from marionette_driver.errors import MarionetteException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from support.console import ConsoleProcess
from support.security import ACLS_ON, key_set, token

MODULES = "org.apache.kafka.common.security"
PASSWORDS = {"PLAIN": "plain.Plain", "SCRAM-SHA-256": "scram.Scram", "SCRAM-SHA-512": "scram.Scram"}
KINDS = ["none", *PASSWORDS, "OAUTHBEARER"]
# A browser sends no token by itself. This adds one, as a proxy in front of the console would.
ADD_TOKEN = """const [port, bearer] = arguments;
Services.obs.addObserver((subject) => {
  const channel = subject.QueryInterface(Ci.nsIHttpChannel);
  if (channel.URI.port === port) channel.setRequestHeader("Authorization", bearer, false);
}, "http-on-modify-request");"""
# The window itself cannot be made so narrow.
AS_ON_A_PHONE = 'gBrowser.selectedBrowser.style.maxWidth = "390px";'


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """Debian's own build, which Playwright cannot drive. It can look up no other host."""
    path, profile = shutil.which("firefox-esr"), tmp_path_factory.mktemp("firefox")
    assert path, "These tests need firefox-esr on PATH."
    preferences = 'user_pref("marionette.port", 0);\nuser_pref("network.dns.disabled", true);\n'
    (profile / "user.js").write_text(preferences)
    flags = ["--headless", "--marionette", "--remote-allow-system-access", "--no-remote"]
    environment = os.environ | {"HOME": str(profile)}
    with subprocess.Popen([path, *flags, "--profile", profile], env=environment) as process:
        try:
            port = profile / "MarionetteActivePort"
            browser = Marionette(port=int(until(lambda: port.exists() and port.read_text())))
            browser.start_session()
            with browser.using_context("chrome"):
                browser.execute_script(AS_ON_A_PHONE)
            yield browser
            browser.delete_session()
        finally:
            process.terminate()


def until(condition):
    return Wait(None, 60, ignored_exceptions=MarionetteException).until(lambda _: condition())


@pytest.fixture(scope="module")
def consoles(tmp_path_factory):
    """By the kind of login, the console of one broker. Brokers reach each other without one."""
    folder = tmp_path_factory.mktemp("cluster")
    (keys := folder / "keys.json").write_text(key_set("first"))
    with contextlib.ExitStack() as stack:
        zookeeper = ZooKeeper(folder / "zookeeper")
        stack.callback(zookeeper.kill)
        zookeeper.start()
        consoles = {}
        for node_id, kind in enumerate(KINDS, 1):
            settings = {"zookeeper.connect": zookeeper.address, "node.id": node_id}
            settings |= ACLS_ON | {"super.users": "User:alice;User:ANONYMOUS"}
            settings["listeners"] = "PLAINTEXT://127.0.0.1:0"
            if kind != "none":
                settings["listeners"] += ",SASL_PLAINTEXT://127.0.0.1:0"
                settings["sasl.enabled.mechanisms"] = kind
            if kind in PASSWORDS:
                jaas = f'{MODULES}.{PASSWORDS[kind]}LoginModule required user_alice="s3cret";'
                settings[f"listener.name.sasl_plaintext.{kind.lower()}.sasl.jaas.config"] = jaas
            if kind == "OAUTHBEARER":
                settings["sasl.oauthbearer.jwks.endpoint.url"] = keys.as_uri()
                settings["sasl.oauthbearer.expected.audience"] = "kafka"
            overrides = (f"--override={name}={text}" for name, text in settings.items())
            consoles[kind] = stack.enter_context(
                ConsoleProcess("--ephemeral", *overrides, port=None)
            )
        yield consoles


def texts(firefox, selector):
    return [each.text for each in firefox.find_elements(By.CSS_SELECTOR, selector)]


def send(firefox, form, notice, preview=None, **fields):
    """`form` is how its id begins. Its button must be on the screen without scrolling sideways."""
    opener = until(lambda: firefox.find_element(By.CSS_SELECTOR, f"[popovertarget^='{form}']"))
    assert opener.rect["x"] + opener.rect["width"] <= 390
    opener.click()
    for name, text in fields.items():
        field = firefox.find_element(By.CSS_SELECTOR, f":popover-open [name={name}]")
        field.clear()
        field.send_keys(text)
    button = firefox.find_element(By.CSS_SELECTOR, ":popover-open .buttons button")
    if preview:
        button.click()
        until(lambda: preview in texts(firefox, ":popover-open .answer")[0])
    button.send_keys(Keys.ENTER)  # A second click this soon would count as a double click.
    until(lambda: texts(firefox, "#notice") == [notice])


def log_in(firefox, console, kind):
    assert console.get("/").status == (200 if kind == "none" else 401)
    if kind == "OAUTHBEARER":
        with firefox.using_context("chrome"):
            bearer = f"Bearer {token('alice', int(time.time()))}"
            firefox.execute_script(ADD_TOKEN, [console.http_port, bearer])
    firefox.navigate(console.url.replace("//", "//alice:s3cret@" if kind in PASSWORDS else "//"))


@pytest.mark.parametrize("kind", KINDS)
def test_the_daily_work(firefox, consoles, kind):
    console, other = consoles[kind], consoles["none"]
    log_in(firefox, console, kind)
    notice = f"Created the topic {kind}."
    send(firefox, "create", notice, name=kind, partitions="5", replicas="1")
    firefox.navigate(f"{console.url}/topics/{kind}/records")
    send(firefox, "send", f"Sent the record to {kind}.", value='{"a":1}')
    firefox.find_element(By.ID, "tail").click()
    for partition in range(5):  # One on each broker.
        assert other.submit(f"/topics/{kind}/records", partition=partition, value="x").status == 303
    until(lambda: texts(firefox, ".record .value") == ["x"] * 5 + ['{"a": 1}'])
    firefox.navigate(f"{console.url}/topics/{kind}/records?field=a%3D1")
    assert texts(firefox, ".record .value") == ['{"a": 1}']
    other.submit(f"/topics/{kind}/delete", confirm=kind)
    until(lambda: kind in texts(firefox, "#stale")[0])


# CONSOLE_LOGINS=all runs it with each kind of login.
@pytest.mark.parametrize(
    "kind", KINDS if os.environ.get("CONSOLE_LOGINS") == "all" else ["SCRAM-SHA-256"]
)
def test_administration(firefox, consoles, kind):
    """Each result is looked up on another broker."""
    console, other = consoles[kind], consoles["PLAIN" if kind == "none" else "none"]
    name = f"of-{kind}"

    def visit(path):
        firefox.navigate(console.url + path)

    def shows(path, words):
        wait_until(lambda: words in other.get(path, login=("alice", "s3cret")).text, words)

    log_in(firefox, console, kind)
    send(firefox, "create", f"Created the topic {name}.", name=name, partitions="4", replicas="2")
    send(firefox, "grow", f"{name} now has 5 partitions.", total="5")
    assert len(texts(firefox, "#state table:first-of-type td:first-child a")) == 5
    for partition in range(5):
        console.produce(name, "ab", partition=partition)
    visit(f"/settings?topic={name}&q=segment.ms")
    send(firefox, "set-", "Changed segment.ms.", "to 60000", value="60000")
    shows(f"/topics/{name}", "segment.ms 60000")
    visit("/settings?broker=5&q=log.cleaner.backoff.ms")
    send(firefox, "set-", "Changed log.cleaner.backoff.ms.", "to 999", value="999")
    shows("/settings?broker=4&q=log.cleaner.backoff.ms", "999 all brokers")

    with console.consumer(name, name) as consumer:
        wait_until(lambda: consumer.poll(0.1), "a record")
    visit(f"/group?id={name}")
    send(firefox, "reset", f"Reset the offsets in {name}.", "New offset", to="1")
    shows(f"/group?id={name}", "Lag 5 records")
    visit(f"/topics/{name}")
    send(firefox, "empty", f"Emptied the topic {name}.", "up to 10 record(s)")
    shows(f"/group?id={name}", "5 record(s) past the committed offsets were deleted")
    visit(f"/group?id={name}")
    send(firefox, "delete", f"Deleted the group {name}.")
    shows(f"/group?id={name}", "There is no group")

    producer = console.producer(**{"transactional.id": name, "log_level": 0})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(name, "pending")
    producer.flush()
    visit("/transactions")
    send(firefox, "abort-", f"Aborted the transaction of {name}.")
    shows("/transactions", "No transaction is open")

    visit("/access")
    send(firefox, "new-user", "Set the password of ann.", name="ann", password="pä55")
    assert "ann" in texts(firefox, "#state td")
    send(firefox, "new-acl", "Added an ACL for User:ann.", "Allow", principal="ann", name=name)
    shows("/access", "ann SCRAM-SHA-256, SCRAM-SHA-512")
    shows("/access", "User:ann allow read")
    send(firefox, "remove-", "Removed an ACL of User:ann.")
    send(firefox, "delete-", "Deleted the user ann.")
    shows("/access", "No user is stored")
    shows("/access", "There are no ACLs")
