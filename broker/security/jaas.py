"""Reads JAAS text, which is where Kafka keeps users and passwords. Errors never quote it."""

import re
from collections import deque
from collections.abc import Mapping, Sequence

import msgspec

from ..config import ConfigError, Settings
from ..config.keys.security import SaslKeys
from ..config.protection import refusal
from .files import read_file

_TOKEN = re.compile(
    r"""\s+|//[^\n]*|/\*.*?\*/
    |(?P<mark>[{};=])
    |"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>(?:\\.|[^'\\])*)'
    |(?P<word>(?!/\*)[^\s{};="']+)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_FLAGS = ("required", "requisite", "sufficient", "optional")
_MODULES = {
    "PLAIN": "PlainLoginModule",
    "SCRAM-SHA-256": "ScramLoginModule",
    "SCRAM-SHA-512": "ScramLoginModule",
    "OAUTHBEARER": "OAuthBearerLoginModule",
}

Options = Mapping[str, str]


class JaasEntry(msgspec.Struct, frozen=True):
    module: str
    options: Options


def options_for(keys: SaslKeys, mechanism: str, sections: Sequence[str]) -> Options:
    """What the mechanism's login module is given, inline or else in the first such section."""
    found = _options(read_entries(keys.sasl_jaas_config or ""), mechanism)
    if found is None:
        found = _options(_file_section(keys, sections), mechanism)
    return found or {}


def zookeeper_login(settings: Settings) -> tuple[str, str] | None:
    """The user and password with which a broker logs in to ZooKeeper over SASL."""
    if credentials := settings.zookeeper_sasl_credentials:
        user, colon, password = credentials.partition(":")
        if not colon:
            raise ConfigError("zookeeper.sasl.credentials must be USER:PASSWORD.")
        return user, password
    for entry in _file_section(settings, ["Client"]) if settings.zookeeper_sasl_client else ():
        if not {"username", "password"} <= entry.options.keys():
            raise refusal("The JAAS file's Client section asks for a login without a password")
        return entry.options["username"], entry.options["password"]
    return None


def _file_section(keys: SaslKeys, names: Sequence[str]) -> list[JaasEntry]:
    path = keys.java_security_auth_login_config
    if not path:
        return []
    text = read_file(path, repr(path)).decode("utf-8-sig", errors="replace")
    sections = read_sections(text, repr(path))
    entries = next((sections[name] for name in names if name in sections), [])
    if any(re.search(r"\$\{.+\}", value) for each in entries for value in each.options.values()):
        raise ConfigError(
            f"{path!r} has a ${{...}} for a JVM to fill in. Write the value there, or move the"
            " entry to sasl.jaas.config and use config.providers."
        )
    return entries


def _options(entries: list[JaasEntry], mechanism: str) -> Options | None:
    fitting = (each for each in entries if each.module.endswith(f".{_MODULES[mechanism]}"))
    return next((each.options for each in fitting), None)


def users_in(options: Options) -> dict[str, str]:
    return {name[5:]: text for name, text in options.items() if name.startswith("user_")}


def read_entries(text: str) -> list[JaasEntry]:
    reader, entries = _Reader(text, "sasl.jaas.config"), []
    while reader.tokens:
        entries.append(reader.entry())
    return entries


def read_sections(text: str, source: str) -> dict[str, list[JaasEntry]]:
    reader, sections = _Reader(text, source), dict[str, list[JaasEntry]]()
    while reader.tokens:
        entries = sections.setdefault(reader.text("a section's name"), [])
        reader.expect("{")
        while not reader.skip("}"):
            entries.append(reader.entry())
        reader.skip(";")
    return sections


class _Reader:
    def __init__(self, text: str, source: str) -> None:
        self._source = source
        #: Each token's text, and whether it is punctuation.
        self.tokens: deque[tuple[str, bool]] = deque()
        position = 0
        while position < len(text):
            token = _TOKEN.match(text, position)
            if token is None:
                raise self._lacks("the end of a quotation or comment")
            if kind := token.lastgroup:
                value = token[kind]
                if kind in ("single", "double"):
                    value = re.sub(r"\\(.)", lambda mark: _ESCAPES.get(mark[1], mark[1]), value)
                self.tokens.append((value, kind == "mark"))
            position = token.end()

    def entry(self) -> JaasEntry:
        module, options = self.text("a login module"), {}
        if self.text("the word 'required'").lower() not in _FLAGS:
            raise self._lacks("the word 'required'")
        while not self.skip(";"):
            name = self.text("';'")
            self.expect("=")
            options[name] = self.text("a value")
        return JaasEntry(module, options)

    def text(self, wanted: str) -> str:
        if not self.tokens or self.tokens[0][1]:
            raise self._lacks(wanted)
        return self.tokens.popleft()[0]

    def skip(self, mark: str) -> bool:
        found = bool(self.tokens) and self.tokens[0] == (mark, True)
        if found:
            self.tokens.popleft()
        return found

    def expect(self, mark: str) -> None:
        if not self.skip(mark):
            raise self._lacks(repr(mark))

    def _lacks(self, wanted: str) -> ConfigError:
        return ConfigError(f"{self._source} is not valid JAAS: it lacks {wanted}.")
