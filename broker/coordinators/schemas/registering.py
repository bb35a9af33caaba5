"""Registering a schema, looking one up by its content, and testing one.

Each takes a `Basis` from the state, and does its slow part on that in a thread. A registration
then writes only if the state still gives the same basis.
"""

from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from ...formats import SchemaError
from ...formats.limits import MAX_REFERENCES, MAX_SCHEMA_BYTES
from ..machine import Turn
from ..record_format import Entry
from .calls import Call
from .checks import Checker, schema_faults
from .contracts import (
    Json,
    RuleSet,
    SchemaMetadata,
    check_rules,
    is_same_metadata,
    merged_metadata,
    merged_rules,
    numbered,
)
from .deleting import has_content_of, key_of
from .errors import Code, RegistryError
from .records import (
    CONTEXT,
    MAX_INT,
    Config,
    Int,
    Place,
    RegistryKey,
    SchemaContext,
    StoredReference,
    Version,
    guid_of,
)
from .rights import Rights
from .state import IMPORT, LATEST, READWRITE, Schemas
from .subjects import context_name, context_of, within


class Submitted(Json, frozen=True):
    """The body of the request."""

    schema: str | None = None
    schema_type: str | None = None
    references: tuple[StoredReference, ...] | None = None
    metadata: SchemaMetadata | None = None
    rule_set: RuleSet | None = None
    id: Int | None = None
    version: Int | None = None


def submitted(call: Call) -> Version:
    """Its id is -1 and its number 0, unless it asks for others."""
    body = call.read(Submitted)
    if len((body.schema or "").encode()) > MAX_SCHEMA_BYTES:
        raise RegistryError(Code.TOO_LARGE, f"A schema has at most {MAX_SCHEMA_BYTES:,} bytes.")
    if len(body.references or ()) > MAX_REFERENCES:
        text = f"A schema has at most {MAX_REFERENCES} references."
        raise RegistryError(Code.INVALID_SCHEMA, text)
    check_rules(body.rule_set)
    return Version(
        subject=call.subject,
        version=body.version or 0,
        id=-1 if body.id is None else body.id,
        schema_type=body.schema_type or "AVRO",
        references=body.references or None,
        metadata=merged_metadata(body.metadata),
        rule_set=merged_rules(body.rule_set),
        schema=body.schema or "",
    )


class Basis(Struct, frozen=True):
    """All that a verdict on a schema rests on."""

    #: As it was submitted, and with the metadata and the rules that it would inherit.
    asked: Version
    draft: Version
    #: The subject's versions, soft-deleted ones too.
    versions: list[Version]
    reached: dict[Place, Version]
    config: Config
    mode: str

    @property
    def live(self) -> list[Version]:
        return [each for each in self.versions if not each.deleted]

    @property
    def next_number(self) -> int:
        return self.versions[-1].version + 1 if self.versions else 1


def basis_of(state: Schemas, turn: Turn, asked: Version, rights: Rights, deleted: bool) -> Basis:
    """`deleted`: its references may lead to soft-deleted versions."""
    subject = asked.subject
    config, mode = state.config_for(subject), state.mode_for(subject)
    latest = state.find(subject, LATEST)
    if asked.schema.strip():
        targets = (_settled(state, subject, it, rights, deleted) for it in asked.references or ())
        asked = replace(asked, references=tuple(targets) or None)
    elif latest:  # Only the metadata or the rules are to change.
        kind, references = latest.schema_type, latest.references
        asked = replace(asked, schema=latest.schema, schema_type=kind, references=references)
    else:
        raise RegistryError(Code.INVALID_SCHEMA, "Empty schema")
    draft = asked
    if mode != IMPORT:
        metadata = asked.metadata or (latest.metadata if latest else None)
        rule_set = asked.rule_set or (latest.rule_set if latest else None)
        draft = replace(
            asked,
            metadata=merged_metadata(config.default_metadata, metadata, config.override_metadata),
            rule_set=merged_rules(config.default_rule_set, rule_set, config.override_rule_set),
        )
    versions = state.versions(subject, deleted=True)
    return Basis(asked, draft, versions, state.reached_from([asked, *versions]), config, mode)


def _settled(
    state: Schemas, subject: str, reference: StoredReference, rights: Rights, deleted: bool
) -> StoredReference:
    """With a number in place of "the latest"."""
    target = state.find(within(context_of(subject), reference.subject), reference.version, deleted)
    if target is None or not rights.sees_version(target):
        raise RegistryError(
            Code.INVALID_SCHEMA,
            f"Invalid schema: the reference {reference.name!r} leads to version "
            f"{reference.version} of '{reference.subject}', which was not found.",
        )
    return replace(reference, version=target.version)


# In a thread


class CheckedSchema(Struct, frozen=True):
    #: With its canonical text.
    draft: Version
    #: The version that it is the same as.
    same: Version | None = None
    incompatibilities: list[str] = []


def _canonical(checker: Checker, basis: Basis, call: Call, strict: bool) -> Version:
    schema = checker.parse(basis.draft, strict and basis.config.validate_new_schemas is not False)
    normalize = basis.mode != IMPORT and (call.options.normalize or basis.config.normalize)
    return replace(basis.draft, schema=schema.normalized if normalize else schema.text)


def _same(checker: Checker, basis: Basis, draft: Version, among: list[Version]) -> Version | None:
    contracts = [basis.asked] if basis.asked == basis.draft else [basis.asked, basis.draft]
    for matches in (checker.has_text, checker.has_reordered_text):
        for contract, each in product(contracts, reversed(among)):
            if (
                each.rule_set == contract.rule_set
                and is_same_metadata(contract.metadata, each.metadata)
                and matches(each, draft)
            ):
                return each
    return None


def look_up(basis: Basis, call: Call) -> Version | None:
    checker = Checker(basis.reached)
    among = sorted(basis.versions, key=lambda each: not each.deleted)
    with schema_faults():
        draft = _canonical(checker, basis, call, strict=False)
        return _same(checker, basis, draft, among if call.options.deleted else basis.live)


def test(basis: Basis, call: Call) -> list[str]:
    """Against the call's version, or without one as a registration would."""
    earlier = basis.live[-1:] if call.version == LATEST else basis.live
    if call.version > 0 and not (earlier := [it for it in earlier if it.version == call.version]):
        raise RegistryError(Code.VERSION_NOT_FOUND, f"Version {call.version} not found.")
    checker = Checker(basis.reached)
    with schema_faults():
        draft = _canonical(checker, basis, call, strict=True)
        return checker.incompatibilities(draft, earlier, basis.config)


def judge(basis: Basis, call: Call) -> CheckedSchema:
    checker, asked, live = Checker(basis.reached), basis.asked, basis.live
    among = [
        each
        for each in (live[-1:] if asked.version == LATEST else live)
        if (asked.version <= 0 or asked.version == each.version)
        and (asked.id < 0 or asked.id == each.id)
    ]
    with schema_faults():
        try:
            draft = _canonical(checker, basis, call, strict=basis.mode != IMPORT)
        except SchemaError:
            # A producer still starts if its schema got in under laxer rules.
            draft = _canonical(checker, basis, call, strict=False)
            if same := _same(checker, basis, draft, among):
                return CheckedSchema(draft, same)
            raise
        if (same := _same(checker, basis, draft, among)) or basis.mode != READWRITE:
            return CheckedSchema(draft, same)
        return CheckedSchema(draft, None, checker.incompatibilities(draft, live, basis.config))


# On the event loop again


def store(
    state: Schemas, turn: Turn, asked: Version, rights: Rights, basis: Basis, verdict: CheckedSchema
) -> Version | None:
    """None if the verdict is out of date."""
    if basis_of(state, turn, asked, rights, False) != basis:
        return None
    if verdict.same:
        return verdict.same
    subject, context = asked.subject, context_of(asked.subject)
    state.check_writable(subject)
    if (asked.id >= 0) != (basis.mode == IMPORT):
        needed = "import" if asked.id >= 0 else "read-write"
        raise RegistryError(Code.NOT_PERMITTED, f"Subject {subject} is not in {needed} mode")
    if verdict.incompatibilities:
        raise RegistryError(
            Code.INCOMPATIBLE,
            "Schema being registered is incompatible with an earlier schema for subject "
            f'"{subject}", details: [{", ".join(verdict.incompatibilities)}]',
        )
    new = _with_number(verdict.draft, basis)
    new = replace(new, guid=guid_of(new), ts=turn.now, deleted=False)
    new = replace(new, id=_id_for(state, new))
    if (taken := state.at(new.place)) and taken.id != new.id:
        text = f"Version {new.version} of '{subject}' has the id {taken.id} already."
        raise RegistryError(Code.NOT_PERMITTED, text)
    # It takes the place of a soft-deleted version of the same schema.
    entries: list[Entry] = state.tombstones(
        key_of(each)
        for each in basis.versions
        if each.deleted and each.id == new.id and each.version < new.version
        if not state.referrers(each.place, deleted=True)
    )
    if context and context not in state.contexts:
        entries.append(
            (RegistryKey(CONTEXT, context), SchemaContext("default", context_name(context)))
        )
    turn.write([*entries, (key_of(new), new)])
    return new


def _with_number(draft: Version, basis: Basis) -> Version:
    number = draft.version if draft.version > 0 else basis.next_number
    if number > MAX_INT:
        raise RegistryError(Code.INVALID_VERSION, "The subject has no version number left.")
    if basis.mode == IMPORT:
        return replace(draft, version=number)
    if number != basis.next_number:
        raise RegistryError(Code.INVALID_SCHEMA, f"The next version is {basis.next_number}.")
    metadata = numbered(draft.metadata, number, always=draft.version != 0)
    return replace(draft, version=number, metadata=metadata)


def _id_for(state: Schemas, new: Version) -> int:
    """The one that it asks for, or that the same content has in its context, or the next."""
    context = context_of(new.subject)
    if new.id >= 0:
        if not all(has_content_of(state, each, new) for each in state.with_id(context, new.id)):
            text = f"Overwrite new schema with id {new.id} is not permitted."
            raise RegistryError(Code.NOT_PERMITTED, text)
        return new.id
    for each in state.with_guid(new.guid):
        if context_of(each.subject) == context and has_content_of(state, each, new):
            return each.id
    highest = state.highest_ids.get(context, 0)
    if highest == MAX_INT:
        raise RegistryError(Code.NOT_PERMITTED, "The context has no id left.")
    return highest + 1
