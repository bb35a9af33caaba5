"""Commands that delete. A soft-deleted version leaves the lists, and its id can still be read."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..machine import Turn
from . import records as r
from .calls import Call
from .errors import Code, RegistryError, subject_not_found
from .records import RegistryKey, StoredReference, SubjectDeleted, Version
from .rights import Rights
from .state import LATEST, Schemas
from .subjects import GLOBAL, KEPT, check_scope, context_of


def key_of(version: Version) -> RegistryKey:
    return RegistryKey(r.SCHEMA, *version.place)


def check_unreferenced(state: Schemas, going: Sequence[Version], permanent: bool) -> None:
    places = {each.place for each in going}
    for version in going:
        for referrer in state.referrers(version.place, deleted=permanent):
            if referrer.place not in places:
                raise RegistryError(
                    Code.REFERENCE_EXISTS,
                    f"Version {version.version} of '{version.subject}' is referenced by the "
                    f"schema with id {referrer.id}.",
                )


def _purge(state: Schemas, turn: Turn, subject: str, going: Sequence[Version]) -> None:
    """A subject's config and mode go with its last version."""
    keys = list(map(key_of, going))
    if len(going) == len(state.subjects[subject]):
        settings = ((r.CONFIG, state.configs), (r.MODE, state.modes))
        keys += [RegistryKey(kind, subject) for kind, scopes in settings if subject in scopes]
    turn.write(state.tombstones(keys))


def delete_version(state: Schemas, turn: Turn, call: Call, rights: Rights) -> int:
    subject, permanent = call.subject, call.options.permanent
    check_scope(subject)
    version = state.find(subject, call.version, deleted=True)
    if version is None:
        raise state.missing(subject, call.version != LATEST, call.version)
    name = f"Subject '{subject}' Version {version.version}"
    _check_order(name, [version], permanent, Code.VERSION_SOFT_DELETED)
    state.check_writable(subject)
    check_unreferenced(state, [version], permanent)
    if permanent:
        _purge(state, turn, subject, [version])
    else:
        turn.write([(key_of(version), replace(version, deleted=True))])
    return version.version


def delete_subject(state: Schemas, turn: Turn, call: Call, rights: Rights) -> list[int]:
    subject, permanent = call.subject, call.options.permanent
    check_scope(subject)
    known = state.versions(subject, deleted=True)
    if not known:
        raise subject_not_found(subject)
    _check_order(f"Subject '{subject}'", known, permanent, Code.SUBJECT_SOFT_DELETED)
    state.check_writable(subject)
    going = state.versions(subject, deleted=permanent)
    check_unreferenced(state, going, permanent)
    if permanent:
        _purge(state, turn, subject, going)
    else:
        # Name the highest version, even if it is deleted already: compaction drops the record of
        # any earlier deletion of this subject.
        turn.write(
            [(RegistryKey(r.DELETE_SUBJECT, subject), SubjectDeleted(subject, known[-1].version))]
        )
    return [each.version for each in going]


def _check_order(name: str, versions: Sequence[Version], permanent: bool, twice: Code) -> None:
    """A permanent deletion follows a soft one. `twice` is the code for a second soft one."""
    is_deleted = all(each.deleted for each in versions)
    if is_deleted and not permanent:
        raise RegistryError(twice, f"{name} was soft deleted. To go on, use permanent=true.")
    if permanent and not is_deleted:
        raise RegistryError(Code(twice + 1), f"{name} must be soft deleted first.")


def delete_context(state: Schemas, turn: Turn, call: Call, rights: Rights) -> None:
    if any(state.under(call.subject)):
        raise RegistryError(Code.CONTEXT_NOT_EMPTY, f"The context '{call.subject}' is not empty.")
    turn.write(state.tombstones([RegistryKey(r.CONTEXT, call.subject)]))


def reset(state: Schemas, turn: Turn, call: Call, rights: Rights) -> None:
    """Removes all but the meaning of ids, which serializers have cached.

    Each schema moves to the hidden subject of its context. So do the targets of its references,
    whose old subjects may get other schemas next.
    """
    going = list(state.under(GLOBAL))
    for version in going:
        subject, id = place = _kept_place(version)
        kept = state.at(place) or replace(
            version, subject=subject, version=id, references=_kept(state, version), deleted=False
        )
        if version.subject not in kept.kept_from:
            turn.write(
                [(key_of(kept), replace(kept, kept_from=(*kept.kept_from, version.subject)))]
            )
    scopes = {r.CONFIG: [*state.configs], r.MODE: [*state.modes], r.CONTEXT: [*state.contexts]}
    keys = [RegistryKey(kind, scope) for kind, table in scopes.items() for scope in table]
    turn.write(state.tombstones([*map(key_of, going), *keys]))


def has_content_of(state: Schemas, stored: Version, new: Version) -> bool:
    """The references of a schema that outlived a reset have moved, and may yet mean the same."""
    if stored.kept_from and stored.content != new.content:
        new = replace(new, references=_kept(state, new))
    return stored.content == new.content


def _kept_place(version: Version) -> r.Place:
    return context_of(version.subject) + KEPT, version.id


def _kept(state: Schemas, version: Version) -> tuple[StoredReference, ...] | None:
    pairs = zip(version.references or (), map(state.at, version.targets()), strict=True)
    moved = (
        StoredReference(old.name, *_kept_place(target)) if target else old for old, target in pairs
    )
    return tuple(moved) or None
