"""Config providers: a placeholder is filled in, or it stops the start."""

import pytest
from klamm.broker.config import ConfigError, Settings, load_settings, loading
from klamm.broker.security.credentials import Credentials
from klamm.broker.security.exchange import LoginFailed
from support.security import as_user, jaas
from support.simulated import simulated

ENTRY = "listener.name.plaintext.plain.sasl.jaas.config"
PACKAGE = "org.apache.kafka.common.config.provider"
KINDS = {"env": "EnvVar", "file": "File", "dir": "Directory"}
PROVIDERS = {"config.providers": "env, file,dir"} | {
    f"config.providers.{name}.class": f"{PACKAGE}.{kind}ConfigProvider"
    for name, kind in KINDS.items()
}


@pytest.fixture
def secrets(tmp_path):
    (tmp_path / "all.properties").write_text("bob = s3cret\n")
    (tmp_path / "bob").write_bytes(b"s3cret\r\n")
    (tmp_path / "other").mkdir()
    return tmp_path


def with_bob(password, more=PROVIDERS):
    given = {
        "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        ENTRY: jaas("PLAIN", user_bob=password),
    }
    return load_settings(None, {"BOB_PW": "s3cret"}, given | more)


def assert_only_the_value_logs_in(placeholder):
    @simulated(settings=with_bob(placeholder).given)
    async def scenario(cluster):
        login = as_user("bob", password="s3cret")
        await cluster.brokers[1].connect(properties=login)
        with pytest.raises(LoginFailed):
            await cluster.brokers[1].connect(properties=as_user("bob", password="other"))

    scenario()


@pytest.mark.parametrize(
    "placeholder", ["${env:BOB_PW}", "${file:all.properties:bob}", "${dir:.:bob}"]
)
def test_the_value_is_the_password(placeholder, secrets, monkeypatch, caplog):
    monkeypatch.chdir(secrets)
    assert_only_the_value_logs_in(placeholder)
    assert "config.providers" not in caplog.text


def test_that_fails_with_the_providers_patched_out(monkeypatch):
    monkeypatch.setattr(loading, "fill_placeholders", lambda given, environ: dict(given))
    with pytest.RaisesGroup(LoginFailed, flatten_subgroups=True, allow_unwrapped=True):
        assert_only_the_value_logs_in("${env:BOB_PW}")


@pytest.mark.parametrize(
    ("placeholder", "more", "complaint"),
    [
        ("${env:UNSET}", {}, "is not set"),
        ("${env:path:BOB_PW}", {}, "is not set"),
        ("${env:BOB_PW}", {"config.providers.env.param.allowlist.pattern": "BOB"}, "may not read"),
        ("${env:BOB_PW}", {"config.providers.env.param.allowlist.pattern": "("}, "regular"),
        ("${file:all.properties:ann}", {}, "is not set"),
        ("${file:missing:bob}", {}, "No such file"),
        ("${dir:other:../bob}", {}, "is not set"),
        ("${dir:other/..:bob}", {"config.providers.dir.param.allowed.paths": "other"}, "may not"),
        ("${vault:bob}", {}, "config.providers lacks"),
        ("${env:BOB_PW}", {"config.providers": ""}, "config.providers lacks"),
        ("text", {"config.providers.env.class": "com.example.Vault"}, "must be one of"),
        ("text", {"config.providers": "vault"}, "must be one of"),
    ],
)
def test_what_cannot_be_filled_in_stops_the_start(
    placeholder, more, complaint, secrets, monkeypatch
):
    monkeypatch.chdir(secrets)
    with pytest.raises(ConfigError, match=complaint) as failure:
        with_bob(placeholder, PROVIDERS | more)
    assert "s3cret" not in str(failure.value)


def test_a_password_that_only_resembles_a_placeholder_stays():
    assert 'user_bob="${a:b}"' in with_bob("${a:b}", {}).given[ENTRY]


def test_a_value_is_filled_in_once_and_before_listeners_are_derived():
    variables = {"KAFKA_ADVERTISED_LISTENERS": "${env:TOLD}", "TOLD": "PLAINTEXT://k:1"}
    variables |= {"KAFKA_BROKER_RACK": "${env:RACK}", "RACK": "${env:TOLD}"}
    settings = load_settings(None, variables, PROVIDERS).replace({"node.id": "2"})
    assert (settings.listeners, settings.broker_rack) == (("PLAINTEXT://:1",), "${env:TOLD}")


def test_embedded_brokers_and_commands_use_them_too(monkeypatch):
    monkeypatch.setenv("RACK", "a")
    assert Settings.parse(PROVIDERS | {"broker.rack": "${env:RACK}"}).broker_rack == "a"
    with pytest.raises(ConfigError, match="is not set"):
        Credentials.from_properties(PROVIDERS | as_user("bob", password="${env:UNSET}"))
