"""Writes a seed that describes a running cluster. The same cluster always gives the same files."""

import heapq
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby, islice
from pathlib import Path

import msgspec
import tomli_w

from ...protocol.acl import WILDCARD, PatternType, Permission, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.records import Record
from ..client import acls, groups, quotas, users
from ..client.client import ClusterClient, CommandError
from ..client.configs import ALL_BROKERS, SettingsOwner, describe_configs
from ..client.json_lines import encode_record
from ..client.offsets import EARLIEST, LATEST, list_offsets
from ..client.reader import Reader
from ..client.registry import TYPES_BY_SUFFIX, RegistryClient
from ..client.topics import list_topics
from ..metadata.image import SCHEMAS_TOPIC, ConfigKind
from . import tables
from .access import existing_acls
from .mistakes import LARGEST_FILE, key_of
from .plan import Note

_SUFFIXES = {kind: suffix for suffix, kind in TYPES_BY_SUFFIX.items()}
_OPERATIONS = {operation: word for word, operation in acls.OPERATIONS.items()}
_RESOURCES = {
    ResourceType.TOPIC: "topics",
    ResourceType.GROUP: "groups",
    ResourceType.TRANSACTIONAL_ID: "transactional_ids",
    ResourceType.CLUSTER: "cluster",
}
_MECHANISMS = list(users.MECHANISMS)
#: They name the brokers of one cluster, for the length of a reassignment.
_THROTTLED = re.compile(r"(leader|follower)\.replication\.throttled\.replicas")
_DENIED = (ErrorCode.CLUSTER_AUTHORIZATION_FAILED, ErrorCode.GROUP_AUTHORIZATION_FAILED)


class Export:
    """`gather` reads all into memory, so that a failure leaves no half of a seed."""

    def __init__(self, client: ClusterClient, path: Path) -> None:
        self.document = tables.Document()
        self.notes: list[Note] = []
        self.folder = path.with_name(f"{path.stem}-files")
        self._client = client
        self._path = path
        self._files: dict[str, bytes] = {}
        self._folded_names: set[str] = set()
        # By topic and partition, the offsets of the records that were taken.
        self._offsets: dict[str, dict[int, list[int]]] = {}

    async def gather(
        self, patterns: Sequence[str], counts: Mapping[str, int], registry: RegistryClient | None
    ) -> None:
        """`patterns` choose topics, and those in `counts` say how many records to take."""
        await self._gather_topics(patterns, counts)
        if registry is None:
            self.notes.append(Note("schemas", "they are left out, since no registry is given"))
        else:
            await self._gather_schemas(registry)
        for place, part in (
            ("settings", self._gather_settings),
            ("groups", self._gather_groups),
            ("users", self._gather_users),
            ("acls", self._gather_acls),
            ("quotas", self._gather_quotas),
        ):
            try:
                await part()
            except KafkaError as error:
                if error.code not in (*_DENIED, ErrorCode.UNSUPPORTED_VERSION):
                    raise
                self.notes.append(Note(place, f"they are left out: {error.code.name}"))

    def write(self) -> None:
        for name, content in self._files.items():
            self.folder.mkdir(exist_ok=True)
            (self.folder / name).write_bytes(content)
        self._path.write_bytes(tomli_w.dumps(msgspec.to_builtins(self.document)).encode())

    def _add_file(self, title: str, suffix: str, content: bytes) -> str:
        """Returns its path from the seed. The name is safe, and unique, on any system."""
        stem = base = re.sub(r"[^A-Za-z0-9._-]", "_", title)[:100]
        number = 1
        while stem.lower() in self._folded_names:
            number += 1
            stem = f"{base}-{number}"
        self._folded_names.add(stem.lower())
        self._files[stem + suffix] = content
        return f"{self.folder.name}/{stem}{suffix}"

    async def _config_of(self, place: str, kind: ConfigKind, name: str) -> dict[str, str]:
        found = {}
        for each in await describe_configs(self._client, SettingsOwner(kind, name)):
            if each.value is None:
                self.notes.append(Note(place, f"{each.name} is left out, since it is a secret"))
            elif not _THROTTLED.fullmatch(each.name):
                found[each.name] = each.value
        return found

    async def _gather_settings(self) -> None:
        self.document.settings = await self._config_of("settings", ConfigKind.BROKER, ALL_BROKERS)

    async def _gather_topics(self, patterns: Sequence[str], counts: Mapping[str, int]) -> None:
        listed = await list_topics(self._client, internal=False)
        found = {each.name: each for each in listed if each.name != SCHEMAS_TOPIC}
        names = [name for name in found if any(_matches(name, it) for it in patterns or ["*"])]
        for pattern in (*patterns, *counts):
            if pattern != "*" and not any(_matches(name, pattern) for name in names):
                raise CommandError(f"No topic of the export matches {pattern!r}.")
        for name in names:
            topic = self.document.topics[name] = tables.SeedTopic(
                partitions=found[name].partitions,
                replicas=found[name].replicas,
                config=await self._config_of(key_of("topics", name), ConfigKind.TOPIC, name),
            )
            # The last pattern that matches has the word.
            count = [0, *(n for pattern, n in counts.items() if _matches(name, pattern))][-1]
            taken = await _last_records(self._client, name, count) if count else {}
            self._offsets[name] = {i: [it.offset for it in some] for i, some in taken.items()}
            lines = (encode_record(None, i, it) for i, some in taken.items() for it in some)
            if content := b"".join(line + b"\n" for line in lines):
                if len(content) > LARGEST_FILE:
                    limit = f"{LARGEST_FILE >> 20} MiB"
                    raise CommandError(
                        f"The records of {name} are more than {limit}. Ask for fewer."
                    )
                topic.records = self._add_file(f"topic-{name}", ".jsonl", content)

    async def _gather_schemas(self, registry: RegistryClient) -> None:
        if (level := await registry.compatibility(None)) != "BACKWARD":
            self.document.registry = tables.Registry(compatibility=level)
        for name in sorted(await registry.subjects()):
            subject = tables.Subject(compatibility=await registry.own_compatibility(name))
            for number in sorted(await registry.versions(name)):
                if found := await registry.version(name, number):
                    suffix, text = _SUFFIXES[found.schema_type], found.schema.encode()
                    version = tables.SeedVersion(
                        file=self._add_file(f"schema-{name}-{number}", suffix, text),
                        references={
                            it.name: f"{it.subject}@{it.version}" for it in found.references or ()
                        },
                        id=found.id,
                        version=number,
                    )
                    subject.versions.append(version)
            if subject.versions:
                self.document.schemas[name] = subject

    async def _gather_groups(self) -> None:
        for group in await groups.list_groups(self._client):
            offsets: dict[str, dict[str, int]] = {}
            committed = await groups.committed_offsets(self._client, group)
            for (topic, index), offset in sorted(committed.items()):
                if topic in self._offsets:  # The copy starts at 0, and has no gaps.
                    before = bisect_left(self._offsets[topic].get(index, []), offset)
                    offsets.setdefault(topic, {})[str(index)] = before
            if offsets and group.name:
                self.document.groups[group.name] = tables.SeedGroup(
                    type="share" if group.type == "share" else "consumer",
                    config=await self._group_config(group.name),
                    offsets={**offsets},
                )

    async def _group_config(self, name: str) -> dict[str, str]:
        try:
            return await self._config_of(key_of("groups", name), ConfigKind.GROUP, name)
        except KafkaError as error:
            if error.code in (ErrorCode.INVALID_REQUEST, *_DENIED):  # Before 4.0 they have none.
                return {}
            raise

    async def _gather_users(self) -> None:
        for user in await users.list_users(self._client):
            own = None if list(user.iterations) == _MECHANISMS else list(user.iterations)
            entry = {"mechanisms": own, "iterations": max(user.iterations.values())}
            self.document.users[user.name] = msgspec.convert(entry, tables.SeedUser)
        if self.document.users:
            self.notes.append(Note("users", "no broker tells passwords, so add them to the file"))

    async def _gather_acls(self) -> None:
        found = await existing_acls(self._client) or []
        found.sort(key=lambda it: (*acls.resource_of(it), it.principal, it.host, it.permission))
        rules = groupby(
            found, lambda it: (acls.resource_of(it), it.principal, it.host, it.permission)
        )
        for (on, principal, host, permission), alike in rules:
            operations = [_OPERATIONS.get(acl.operation) for acl in alike]
            if on.type not in _RESOURCES or None in operations:
                self.notes.append(Note("acls", f"those of {principal} on {on.name} are left out"))
                continue
            entry = {
                "allow" if permission is Permission.ALLOW else "deny": principal,
                _RESOURCES[on.type]: True if on.type is ResourceType.CLUSTER else on.name,
                "prefixed": on.pattern is PatternType.PREFIXED,
                "operations": operations,
                "hosts": [] if host == WILDCARD else host,
            }
            self.document.acls.append(msgspec.convert(entry, tables.SeedAcl))

    async def _gather_quotas(self) -> None:
        for quota in await quotas.list_quotas(self._client):
            entry: dict[str, object] = {
                kind.replace("-", "_"): name or tables.DEFAULT_ENTITY
                for kind, name in quota.entity.items()
            }
            entry["limits"] = {k: int(n) if n.is_integer() else n for k, n in quota.limits.items()}
            self.document.quotas.append(msgspec.convert(entry, tables.SeedQuota))


def _matches(name: str, pattern: str) -> bool:
    """As a shell treats names with a dot, a tool's own topic needs its underscore spelled out."""
    return fnmatchcase(name, pattern) and name.startswith("_") == pattern.startswith("_")


async def _last_records(client: ClusterClient, topic: str, count: int) -> dict[int, list[Record]]:
    """The latest `count` committed ones of the topic. Each partition gives an unbroken tail."""
    indexes = await client.partitions(topic)
    starts = await list_offsets(client, topic, indexes, EARLIEST)
    ends = await list_offsets(client, topic, indexes, LATEST, committed=True)
    tails: dict[int, list[Record]] = {index: [] for index in indexes}
    span = count
    # Markers and compaction leave gaps in the offsets, so it may have to look further back.
    while ends := {i: end for i, end in ends.items() if end > starts[i] and len(tails[i]) < count}:
        firsts = {index: max(starts[index], end - span) for index, end in ends.items()}
        read: dict[int, list[Record]] = {index: [] for index in ends}

        def keep(index: int, some: list[Record], read: dict[int, list[Record]] = read) -> None:
            read[index] += some
            del read[index][:-count]

        await Reader(client, topic, firsts, ends, True, keep).run()
        for index, some in read.items():
            tails[index][:0] = some
        ends, span = firsts, 4 * span
    newest_first = ([(index, it) for it in reversed(some)] for index, some in tails.items())
    merged = heapq.merge(*newest_first, key=lambda each: each[1].timestamp, reverse=True)
    taken: dict[int, list[Record]] = {index: [] for index in indexes}
    for index, record in reversed(list(islice(merged, count))):
        taken[index].append(record)
    return taken
