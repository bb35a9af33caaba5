"""Commands that look things up. Each gives the API's answer, or the version that it is about."""

from collections.abc import Iterable
from typing import Any, TypeVar

from msgspec.structs import replace

from ..machine import Turn
from .calls import Call
from .contracts import property_of
from .errors import Code, RegistryError, subject_not_found
from .records import Version
from .rights import Rights
from .state import Schemas
from .subjects import context_name, context_of, has_prefix, is_kept, split

T = TypeVar("T")


def shown(version: Version, call: Call) -> dict[str, Any]:
    """As the API gives a version. A look-up by id does not repeat the id, nor invent a subject."""
    references = version.references
    if references and call.options.reference_format == "qualified":
        pairs = zip(references, version.targets(), strict=True)
        references = tuple(replace(each, subject=subject) for each, (subject, _) in pairs)
    by_id = bool(call.id or call.guid)
    is_placed = not by_id or (bool(call.subject) and not is_kept(version.subject))
    fields = {
        "subject": version.subject if is_placed else None,
        "version": version.version if is_placed else None,
        "id": None if by_id else version.id,
        "guid": version.guid,
        "schemaType": version.schema_type,
        "references": references,
        "metadata": version.metadata,
        "ruleSet": version.rule_set,
        "schema": version.schema,
        "ts": version.ts,
        "deleted": version.deleted,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _page(call: Call, items: Iterable[T]) -> list[T]:
    rest = list(items)[call.options.offset :]
    return rest[: call.options.limit] if call.options.limit > 0 else rest


def _is_wanted(call: Call, deleted: bool | None) -> bool:
    options = call.options
    return bool(deleted) if options.deleted_only else options.deleted or not deleted


# Lists


def _subjects(state: Schemas, call: Call, rights: Rights) -> list[str]:
    prefix = call.options.subject_prefix
    return sorted(
        subject
        for subject in state.subjects
        if has_prefix(subject, prefix) and not is_kept(subject) and rights.sees(subject)
    )


def subjects(state: Schemas, turn: Turn, call: Call, rights: Rights) -> list[str]:
    def is_deleted(subject: str) -> bool:
        return all(each.deleted for each in state.subjects[subject].values())

    found = _subjects(state, call, rights)
    return _page(call, (each for each in found if _is_wanted(call, is_deleted(each))))


def schemas(state: Schemas, turn: Turn, call: Call, rights: Rights) -> list[dict[str, Any]]:
    options, found = call.options, []
    for subject in _subjects(state, call, rights):
        versions = state.versions(subject, options.deleted)
        found += versions[-1:] if options.latest_only else versions
    if options.rule_type:
        found = [
            each
            for each in found
            if each.rule_set and any(rule.type == options.rule_type for rule in each.rule_set.rules)
        ]
    return [shown(each, call) for each in _page(call, found)]


def contexts(state: Schemas, turn: Turn, call: Call, rights: Rights) -> list[str]:
    names = map(context_name, sorted({"", *state.contexts}))
    return _page(call, (each for each in names if each.startswith(call.options.context_prefix)))


# By subject


def versions(state: Schemas, turn: Turn, call: Call, rights: Rights) -> list[int]:
    options = call.options
    if not state.versions(call.subject, options.deleted or options.deleted_only):
        raise subject_not_found(call.subject)
    known = state.versions(call.subject, deleted=True)
    if options.deleted_as_negative:
        return _page(call, (-each.version if each.deleted else each.version for each in known))
    return _page(call, (each.version for each in known if _is_wanted(call, each.deleted)))


def version(state: Schemas, turn: Turn, call: Call, rights: Rights) -> Version:
    for subject in state.namesakes(call.subject):
        if found := state.find(subject, call.version, call.options.deleted):
            return found
    raise state.missing(call.subject, call.options.deleted, call.version)


def latest_with_metadata(state: Schemas, turn: Turn, call: Call, rights: Rights) -> Version:
    options = call.options
    wanted = list(zip(options.key, options.value, strict=False))
    for each in reversed(state.versions(call.subject, options.deleted)):
        if each.metadata and all(property_of(each.metadata, key) == it for key, it in wanted):
            return each
    raise state.missing(call.subject, options.deleted)


def referenced_by(state: Schemas, turn: Turn, call: Call, rights: Rights) -> list[int]:
    target = version(
        state, turn, replace(call, options=replace(call.options, deleted=True)), rights
    )
    referrers = state.referrers(target.place, call.options.deleted)
    return _page(call, sorted({each.id for each in referrers if rights.sees_version(each)}))


# By id


def _visible(holders: list[Version], rights: Rights, name: object) -> list[Version]:
    """Those under a subject come first, and of those the ones that are not deleted."""
    if not holders:
        raise RegistryError(Code.SCHEMA_NOT_FOUND, f"Schema {name} not found")
    if visible := [each for each in holders if rights.sees_version(each)]:
        return sorted(visible, key=lambda each: (bool(each.kept_from), bool(each.deleted)))
    raise RegistryError(Code.FORBIDDEN, f"This needs the right to describe a subject of {name}.")


def _with_id(state: Schemas, call: Call, rights: Rights) -> list[Version]:
    """The id is that of the first context in which the subject has it, else of the one asked."""
    for subject in state.namesakes(call.subject) if split(call.subject)[1] else ():
        holders = state.with_id(context_of(subject), call.id)
        if any(subject in (each.subject, *each.kept_from) for each in holders):
            visible = _visible(holders, rights, call.id)
            return sorted(visible, key=lambda each: each.subject != subject)
    return _visible(state.with_id(context_of(call.subject), call.id), rights, call.id)


def by_id(state: Schemas, turn: Turn, call: Call, rights: Rights) -> Version:
    return _with_id(state, call, rights)[0]


def by_guid(state: Schemas, turn: Turn, call: Call, rights: Rights) -> Version:
    return _visible(state.with_guid(call.guid), rights, call.guid)[0]


def _places_of_id(state: Schemas, call: Call, rights: Rights) -> list[tuple[str, int]]:
    holders = _with_id(state, call, rights)
    return sorted(it.place for it in holders if _is_wanted(call, it.deleted) and not it.kept_from)


def versions_of_id(state: Schemas, turn: Turn, call: Call, rights: Rights) -> list[object]:
    places = _places_of_id(state, call, rights)
    return _page(call, ({"subject": subject, "version": number} for subject, number in places))


def subjects_of_id(state: Schemas, turn: Turn, call: Call, rights: Rights) -> list[str]:
    return _page(call, dict(_places_of_id(state, call, rights)))


def ids_of_guid(state: Schemas, turn: Turn, call: Call, rights: Rights) -> list[object]:
    holders = filter(rights.sees_version, state.with_guid(call.guid))
    ids = sorted({(context_of(each.subject), each.id) for each in holders})
    return [{"context": context_name(context), "id": id} for context, id in ids]


def is_registered(state: Schemas, turn: Turn, call: Call, rights: Rights) -> bool:
    """Whether a record of the subject's topic may carry this id or GUID."""
    holders = state.with_guid(call.guid) if call.guid else state.with_id("", call.id)
    return any(call.subject in (it.subject, *it.kept_from) and not it.deleted for it in holders)
