"""The records of `_schemas`: JSON keys and values, as Confluent's registry writes them."""

import hashlib
import logging
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ....protocol.records import Record
from ..record_format import Entry
from .contracts import Json, RuleSet, SchemaMetadata, merged_metadata, merged_rules
from .subjects import context_name, context_named, context_of, within

log = logging.getLogger(__name__)

MAX_INT = 2**31 - 1
Int = Annotated[int, Meta(ge=-MAX_INT - 1, le=MAX_INT)]
#: A subject, and the number of one of its versions.
Place = tuple[str, int]

SCHEMA, CONFIG, MODE, CONTEXT = "SCHEMA", "CONFIG", "MODE", "CONTEXT"
DELETE_SUBJECT, CLEAR_SUBJECT = "DELETE_SUBJECT", "CLEAR_SUBJECT"
#: Klamm's own kind. It is written as a NOOP, which other registries pass over.
HIGHEST_ID = "HIGHEST_ID"


class StoredReference(Json, frozen=True):
    name: str
    subject: str
    version: Int


class Version(Json, frozen=True, kw_only=True):
    subject: str
    version: Int
    id: Int
    guid: str = ""
    schema_type: str = "AVRO"
    references: tuple[StoredReference, ...] | None = None
    metadata: SchemaMetadata | None = None
    rule_set: RuleSet | None = None
    schema: str
    ts: int | None = None
    #: Karapace needs it written even when it is false.
    deleted: bool | None = None
    #: For a schema that outlived a reset: the subjects that it had.
    kept_from: tuple[str, ...] = ()
    #: Whether another registry registered it.
    foreign: bool = False

    @property
    def place(self) -> Place:
        return self.subject, self.version

    @property
    def content(self) -> tuple[object, ...]:
        """What its id stands for."""
        return self.schema_type, self.schema, self.references, self.metadata, self.rule_set

    def targets(self) -> list[Place]:
        """Where its references lead."""
        context = context_of(self.subject)
        return [(within(context, each.subject), each.version) for each in self.references or ()]


def guid_of(version: Version) -> str:
    """Confluent's digest of the content, so that a GUID means the same in both registries."""
    digest = hashlib.md5(version.schema.encode(), usedforsecurity=False)
    for each in version.references or ():
        digest.update((each.name + each.subject).encode() + each.version.to_bytes(4, signed=True))
    for part in (version.metadata, version.rule_set):
        if part is not None:
            digest.update("".join(("\1", *part.words())).encode())
    return str(UUID(bytes=digest.digest()))


class Config(Json, frozen=True):
    alias: str | None = None
    normalize: bool | None = None
    validate_fields: bool | None = None
    validate_new_schemas: bool | None = None
    validate_rules: bool | None = None
    compatibility_level: str | None = None
    compatibility_policy: str | None = None
    compatibility_group: str | None = None
    default_metadata: SchemaMetadata | None = None
    override_metadata: SchemaMetadata | None = None
    default_rule_set: RuleSet | None = None
    override_rule_set: RuleSet | None = None


class Mode(Json, frozen=True):
    mode: str


class SubjectDeleted(Json, frozen=True):
    """The versions up to this one are soft-deleted."""

    subject: str
    version: Int


class SchemaContext(Json, frozen=True):
    tenant: str
    context: str


class HighestId(Json, frozen=True):
    """Outlives the versions, so that compaction does not free their ids."""

    id: Int


class RegistryKey(NamedTuple):
    kind: str
    scope: str
    version: int = 0
    #: Its bytes, if another registry wrote it differently. Compaction compares only bytes.
    spelling: bytes = b""


class _StoredKey(Json, frozen=True):
    keytype: str
    tenant: str | None = None
    context: str | None = None
    subject: str | None = None
    version: int = 0
    magic: int | None = None
    klamm: str | None = None


_read_key = msgspec.json.Decoder(_StoredKey).decode
_VALUES: dict[str, msgspec.json.Decoder[Any]] = {
    SCHEMA: msgspec.json.Decoder(Version),
    CONFIG: msgspec.json.Decoder(Config),
    MODE: msgspec.json.Decoder(Mode),
    CONTEXT: msgspec.json.Decoder(SchemaContext),
    DELETE_SUBJECT: msgspec.json.Decoder(SubjectDeleted),
    CLEAR_SUBJECT: msgspec.json.Decoder(dict),
    HIGHEST_ID: msgspec.json.Decoder(HighestId),
}


def _spell(key: RegistryKey) -> bytes:
    if key.kind == CONTEXT:
        stored = _StoredKey(CONTEXT, "default", context_name(key.scope), magic=0)
    elif key.kind == HIGHEST_ID:
        stored = _StoredKey("NOOP", context=context_name(key.scope), magic=0, klamm=HIGHEST_ID)
    else:
        subject, magic = key.scope or None, int(key.kind == SCHEMA)
        stored = _StoredKey(key.kind, subject=subject, version=key.version, magic=magic)
    return msgspec.json.encode(stored)


class JsonFormat:
    def encode(self, key: RegistryKey, value: Json | None) -> Record:
        encoded = None if value is None else msgspec.json.encode(value)
        return Record(key.spelling or _spell(key), encoded)

    def decode(self, record: Record) -> Entry | None:
        """What cannot be read is left out, as other registries leave it out."""
        try:
            return self._decode(record)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            log.warning("Skipping the record at offset %d of _schemas: %s", record.offset, error)
            return None

    def _decode(self, record: Record) -> Entry | None:
        stored = _read_key(record.key or b"")
        kind = stored.klamm or stored.keytype
        if kind not in _VALUES:
            return None
        scope = context_named(stored.context) if stored.context else stored.subject or ""
        key = RegistryKey(kind, scope, stored.version)
        if record.key and _spell(key) != record.key:
            key = key._replace(spelling=record.key)
        if not record.value:
            return key, None
        value = _VALUES[kind].decode(record.value)
        if kind == SCHEMA:
            if value.place != (scope, key.version):
                raise ValueError("its key and its value name different versions")
            value = _completed(value, record.timestamp)
        return key, value


def _completed(version: Version, timestamp: int) -> Version:
    """With what other registries leave out. Only this one writes the GUID."""
    version = replace(
        version,
        references=version.references or None,
        metadata=version.metadata and merged_metadata(version.metadata),
        rule_set=version.rule_set and merged_rules(version.rule_set),
        ts=version.ts or timestamp,
        deleted=bool(version.deleted),
    )
    return version if version.guid else replace(version, guid=guid_of(version), foreign=True)
