"""A short run in Firefox, with each kind of login, on brokers in separate processes."""

import contextlib
import os
import shutil
import subprocess
import time

import pytest
from harness.zookeeper import ZooKeeper
from marionette_driver import By, Wait
from marionette_driver.errors import MarionetteException
from marionette_driver.marionette import Marionette
from support.console import ConsoleProcess
from support.security import key_set, token

MODULES = "org.apache.kafka.common.security"
PASSWORDS = {"PLAIN": "plain.Plain", "SCRAM-SHA-256": "scram.Scram", "SCRAM-SHA-512": "scram.Scram"}
# A browser sends no token by itself. This adds one, as a proxy in front of the console would.
ADD_TOKEN = """const [port, bearer] = arguments;
Services.obs.addObserver((subject) => {
  const channel = subject.QueryInterface(Ci.nsIHttpChannel);
  if (channel.URI.port === port) channel.setRequestHeader("Authorization", bearer, false);
}, "http-on-modify-request");"""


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
        for node_id, kind in enumerate(("none", *PASSWORDS, "OAUTHBEARER"), 1):
            settings = {"zookeeper.connect": zookeeper.address, "node.id": node_id}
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


def send(firefox, form, notice, **fields):
    firefox.find_element(By.CSS_SELECTOR, f"[popovertarget={form}]").click()
    for name, text in fields.items():
        firefox.find_element(By.CSS_SELECTOR, f"#{form} [name={name}]").send_keys(text)
    firefox.find_element(By.CSS_SELECTOR, f"#{form} .buttons button").click()
    until(lambda: texts(firefox, "#notice") == [notice])


@pytest.mark.parametrize("kind", ["none", *PASSWORDS, "OAUTHBEARER"])
def test_the_daily_work(firefox, consoles, kind):
    console, other = consoles[kind], consoles["none"]
    assert console.get("/").status == (200 if kind == "none" else 401)
    if kind == "OAUTHBEARER":
        with firefox.using_context("chrome"):
            bearer = f"Bearer {token('alice', int(time.time()))}"
            firefox.execute_script(ADD_TOKEN, [console.http_port, bearer])
    firefox.navigate(console.url.replace("//", "//alice:s3cret@" if kind in PASSWORDS else "//"))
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
