"""Reads a seed and the files that it names, and finds the mistakes that need no cluster."""

import os
import tomllib
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from ipaddress import ip_network
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ...protocol.acl import WILDCARD, PatternType, Permission
from ...protocol.records import Record
from ..client import acls
from ..client.json_lines import decode_placed
from ..controller.topics import check_topic_name
from ..metadata.image import INTERNAL_TOPICS, SCHEMAS_TOPIC
from ..metadata.security import Acl
from . import tables
from .mistakes import SeedError, at, key_of, read_text

T = TypeVar("T", bound=tables.SeedTable)
#: A partition, if the line names one, and a record. Its `offset` holds the number of the line.
Line = tuple[int | None, Record]

#: They say which data a broker opens, so a seed from elsewhere must not choose them.
_NOT_FOR_SEEDS = ("log.dir", "log.dirs", "zookeeper.connect", "node.id", "broker.id")


class Seed:
    """All that it needs is read at once, so a later change to the files has no effect."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.document = tables.Document()
        #: By topic.
        self.lines: dict[str, list[Line]] = {}
        #: Of the schemas, by the name of their file.
        self.texts: dict[str, str] = {}
        self.acls: list[Acl] = []
        text = read_text(self.path)
        with at(str(self.path)):
            try:
                self._read(tomllib.loads(text))
            except RecursionError:
                raise SeedError("Its values are nested too deeply.") from None

    def _read(self, given: dict[str, Any]) -> None:
        document = self.document
        _check_keys(given, tables.Document.__struct_fields__)
        with at("settings"):
            document.settings = _as_text(_table(given.get("settings", {})))
            for name in document.settings.keys() & _NOT_FOR_SEEDS:
                raise SeedError(f"{name} does not belong in a seed.")
            # A start would set these blindly, and log.retention.ms is checked against the records.
            for name in document.settings.keys() & {"log.retention.hours", "log.retention.minutes"}:
                raise SeedError(f"In a seed, give log.retention.ms in place of {name}.")
        if "registry" in given:
            with at("registry"):
                document.registry = _convert(given["registry"], tables.Registry)
        for table, read in (
            ("topics", self._read_topic),
            ("schemas", self._read_subject),
            ("groups", self._read_group),
            ("users", self._read_user),
        ):
            with at(table):
                entries = _table(given.get(table, {}))
            for name, entry in entries.items():
                with at(key_of(table, name)):
                    if not name:
                        raise SeedError("The name is empty.")
                    getattr(document, table)[name] = read(name, entry)
        for place, entry in _numbered(given, "acls"):
            with at(place):
                self.acls += _acls_of(_convert(entry, tables.SeedAcl))
        for place, entry in _numbered(given, "quotas"):
            with at(place):
                document.quotas.append(quota := _convert(entry, tables.SeedQuota))
                if not (quota.entity and quota.limits):
                    raise SeedError("Give limits, and a user, a client_id or an ip.")

    def _read_topic(self, name: str, entry: object) -> tables.SeedTopic:
        check_topic_name(name)
        if name in (*INTERNAL_TOPICS, SCHEMAS_TOPIC):
            raise SeedError("The brokers keep that topic themselves.")
        topic = _convert(entry, tables.SeedTopic)
        topic.config = _as_text(topic.config)
        if topic.message and not topic.subject:
            raise SeedError("A message needs a subject.")
        self.lines[name] = list(_lines_of(self.file(topic.records))) if topic.records else []
        return topic

    def _read_subject(self, name: str, entry: object) -> tables.Subject:
        subject = _convert(entry, tables.Subject)
        own = tables.SeedVersion(
            **{k: getattr(subject, k) for k in tables.SeedVersion.__struct_fields__}
        )
        if subject.versions and own != tables.SeedVersion():
            raise SeedError("With versions, each of them has its own file and what goes with it.")
        subject.versions = subject.versions or [own]
        for version in subject.versions:
            if version.file is None:
                raise SeedError("Give the schema's file.")
            if version.version and not version.id:
                raise SeedError("A version's number can be chosen only together with its id.")
            self.texts[version.file] = read_text(self.file(version.file))
        return subject

    def _read_group(self, name: str, entry: object) -> tables.SeedGroup:
        group = _convert(entry, tables.SeedGroup)
        group.config = _as_text(group.config)
        for topic, offsets in group.offsets.items():
            if topic not in self.document.topics:
                advice = _advice(topic, self.document.topics)
                raise SeedError(f"The seed has no topic {topic!r}.{advice}")
            if isinstance(offsets, dict) and not all(map(str.isdecimal, offsets)):
                raise SeedError(f"The offsets of {topic!r} go by partition, as in {{ 0 = 12 }}.")
        return group

    def _read_user(self, name: str, entry: object) -> tables.SeedUser:
        user = _convert(entry, tables.SeedUser)
        if user.password_env:
            if user.password:
                raise SeedError("Give password or password_env, and not both.")
            user.password = os.environ.get(user.password_env)
            if not user.password:
                raise SeedError(f"The variable {user.password_env} is not set.")
        return user

    def file(self, name: str) -> Path:
        return self.path.parent / name


def _lines_of(path: Path) -> Iterator[Line]:
    for number, text in enumerate(read_text(path).split("\n"), 1):
        if text.strip():
            try:
                partition, record = decode_placed(text.encode())
            except ValueError as error:
                raise SeedError(f"{path}, line {number}: {error}.") from None
            record.offset = number
            yield partition, record


def _acls_of(rule: tables.SeedAcl) -> list[Acl]:
    def listed(names: str | list[str]) -> list[str]:
        return [names] if isinstance(names, str) else names

    pattern = PatternType.PREFIXED if rule.prefixed else PatternType.LITERAL
    resources = acls.resources_named(
        pattern,
        listed(rule.topics),
        listed(rule.groups),
        listed(rule.transactional_ids),
        rule.cluster,
    )
    if not (rule.allow or rule.deny):
        raise SeedError("Give allow or deny.")
    if not resources:
        raise SeedError("Give topics, groups, transactional_ids or cluster.")
    operations = []
    for word in listed(rule.operations):
        if (operation := acls.OPERATIONS.get(word.lower().replace("_", "-"))) is None:
            raise SeedError(f"There is no operation {word!r}.{_advice(word, acls.OPERATIONS)}")
        operations.append(operation)
    hosts = listed(rule.hosts)
    for host in set(hosts) - {WILDCARD}:
        if "/" in host:
            ip_network(host, strict=False)
    rights = acls.rights_on(resources, operations, producer=rule.producer, consumer=rule.consumer)
    return [
        *acls.acls_for(Permission.ALLOW, listed(rule.allow), rights, hosts),
        *acls.acls_for(Permission.DENY, listed(rule.deny), rights, hosts),
    ]


def _convert(entry: object, kind: type[T]) -> T:
    _check_keys(_table(entry), kind.__struct_fields__)
    try:
        return msgspec.convert(entry, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).replace(" | null", "").partition(" - at `$.")
        raise SeedError(f"{path.rstrip('`').replace('[...]', '')}: {problem}.") from None


def _table(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise SeedError("It must be a table, under a heading such as [topics.orders].")
    return value


def _numbered(given: dict[str, Any], name: str) -> Iterator[tuple[str, object]]:
    entries = given.get(name, [])
    if not isinstance(entries, list):
        raise SeedError(f"{name}: Each needs a heading with double brackets, [[{name}]].")
    return ((f"{name}, number {number}", entry) for number, entry in enumerate(entries, 1))


def _check_keys(given: dict[str, Any], known: Collection[str]) -> None:
    for key, value in given.items():
        if key not in known:
            advice = _advice(key, known)
            if not advice and isinstance(value, dict) and "topics" not in known:
                advice = (
                    ' A name with dots needs quotes, as in [topics."shop.orders"],'
                    " and settings go in config."
                )
            advice = advice or f" These are known: {', '.join(known)}."
            raise SeedError(f"There is no key {key!r}.{advice}")


def _advice(word: str, known: Iterable[str]) -> str:
    alike = get_close_matches(word.lower(), known, 1, 0.7)
    return f" Did you mean {alike[0]!r}?" if alike else ""


def _as_text(config: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """TOML makes tables of a name with dots, such as retention.ms, unless it is in quotes."""

    def text(value: object) -> str:
        if isinstance(value, list):
            return ",".join(map(text, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    found: dict[str, str] = {}
    for name, value in config.items():
        if isinstance(value, dict):
            found |= _as_text(value, f"{prefix}{name}.")
        else:
            found[prefix + name] = text(value)
    return found
