"""What the records of `_schemas` add up to."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from ..machine import NO_PRODUCER_ID, Machine, Turn
from ..record_format import Entry
from . import records as r
from .errors import Code, RegistryError, subject_not_found
from .records import Config, HighestId, Place, RegistryKey, Version
from .subjects import GLOBAL, context_of, covers, is_kept, split, within

log = logging.getLogger(__name__)

K = TypeVar("K")

LATEST = -1
DEFAULT_LEVEL = "BACKWARD"
READWRITE, IMPORT = "READWRITE", "IMPORT"
READ_ONLY_MODES = ("READONLY", "READONLY_OVERRIDE")


class Schemas(Machine):
    format = r.JsonFormat()

    def __init__(self) -> None:
        super().__init__()
        #: Each subject's versions by number, soft-deleted ones too.
        self.subjects: dict[str, dict[int, Version]] = {}
        self.configs: dict[str, Config] = {}
        self.modes: dict[str, str] = {}
        self.contexts: dict[str, None] = {}
        #: By context: the highest id that it ever had, and the highest that a record states.
        self.highest_ids: dict[str, int] = {}
        self._stated_ids: dict[str, int] = {}
        self._by_id: dict[tuple[str, int], dict[Place, Version]] = {}
        self._by_guid: dict[str, dict[Place, Version]] = {}
        self._by_target: dict[Place, dict[Place, Version]] = {}
        self._spellings: dict[RegistryKey, dict[RegistryKey, None]] = {}
        # A mirror may have filled the topic in transactions.
        self._uncommitted: dict[int, list[Entry]] = {}

    # Records

    def apply(self, key: RegistryKey, value: Any, producer_id: int) -> None:
        if producer_id != NO_PRODUCER_ID:
            self._uncommitted.setdefault(producer_id, []).append((key, value))
            return
        if key.spelling:
            self._spellings.setdefault(key._replace(spelling=b""), {})[key] = None
        match key.kind, value:
            case r.SCHEMA, None:
                self._remove((key.scope, key.version))
            case r.SCHEMA, _:
                self._put(value)
            case r.CONFIG, _:
                _set(self.configs, key.scope, value)
            case r.MODE, _:
                _set(self.modes, key.scope, value and value.mode)
            case r.CONTEXT, None:
                self.contexts.pop(key.scope, None)
            case r.CONTEXT, _:
                self.contexts[key.scope] = None
            case _, None:
                pass
            case r.DELETE_SUBJECT, _:
                for each in self.versions(key.scope):
                    if each.version <= value.version:
                        self._put(replace(each, deleted=True))
            case r.CLEAR_SUBJECT, _:
                for each in list(self.under(key.scope or GLOBAL)):
                    if each.deleted:
                        self._remove(each.place)
            case r.HIGHEST_ID, _:
                self._stated_ids[key.scope] = value.id
                self._note_id(key.scope, value.id)

    def end_transaction(self, producer_id: int, commit: bool) -> None:
        entries = self._uncommitted.pop(producer_id, [])
        for key, value in entries if commit else ():
            self.apply(key, value, NO_PRODUCER_ID)

    def resume(self, turn: Turn) -> None:
        """Another registry's deletions left no record of their ids, and compaction is coming."""
        freed = [each for each in self.highest_ids.items() if each not in self._by_id]
        turn.write(self._statements(context for context, _ in freed))

    def _put(self, version: Version) -> None:
        context = context_of(version.subject)
        holder = next(iter(self._by_id.get((context, version.id), {}).values()), version)
        if holder.schema != version.schema and holder.place != version.place:
            # Two leaders of another registry gave out the same id. Keep the first, as it does.
            log.warning("Skipping %s: the id %d is taken", version.place, version.id)
            return
        self._remove(version.place)
        self.subjects.setdefault(version.subject, {})[version.version] = version
        for index, key in self._index_keys(version):
            index.setdefault(key, {})[version.place] = version
        self._note_id(context, version.id)

    def _remove(self, place: Place) -> None:
        if version := self.at(place):
            _discard(self.subjects, *place)
            for index, key in self._index_keys(version):
                _discard(index, key, place)

    def _index_keys(self, version: Version) -> Iterator[tuple[dict[Any, Any], Any]]:
        yield self._by_id, (context_of(version.subject), version.id)
        yield self._by_guid, version.guid
        for target in dict.fromkeys(version.targets()):
            yield self._by_target, target

    def _note_id(self, context: str, id: int) -> None:
        self.highest_ids[context] = max(self.highest_ids.get(context, 0), id)

    def tombstones(self, keys: Iterable[RegistryKey]) -> list[Entry]:
        """The records that remove these keys for good, and keep their ids from coming back."""
        keys = list(keys)
        contexts = {context_of(key.scope): None for key in keys if key.kind == r.SCHEMA}
        spelled = (each for key in keys for each in (key, *self._spellings.get(key, ())))
        return [*self._statements(contexts), *((key, None) for key in spelled)]

    def _statements(self, contexts: Iterable[str]) -> list[Entry]:
        return [
            (RegistryKey(r.HIGHEST_ID, context), HighestId(self.highest_ids[context]))
            for context in contexts
            if self._stated_ids.get(context) != self.highest_ids[context]
        ]

    # Versions

    def at(self, place: Place) -> Version | None:
        return self.subjects.get(place[0], {}).get(place[1])

    def versions(self, subject: str, deleted: bool = False) -> list[Version]:
        """Oldest first. `deleted` adds the soft-deleted ones."""
        known = self.subjects.get(subject, {})
        return [known[number] for number in sorted(known) if deleted or not known[number].deleted]

    def find(self, subject: str, number: int, deleted: bool = False) -> Version | None:
        """The latest is never a deleted one."""
        if number == LATEST:
            return next(reversed(self.versions(subject)), None)
        found = self.at((subject, number))
        return found if found and (deleted or not found.deleted) else None

    def missing(self, subject: str, deleted: bool, number: int | None = None) -> RegistryError:
        """Why a version, or without `number` a schema, was not found under a subject."""
        if not self.versions(subject, deleted):
            return subject_not_found(subject)
        if number is None:
            return RegistryError(Code.SCHEMA_NOT_FOUND, "Schema not found")
        return RegistryError(Code.VERSION_NOT_FOUND, f"Version {number} not found.")

    def under(self, scope: str) -> Iterator[Version]:
        for subject, versions in self.subjects.items():
            if covers(scope, subject) and not is_kept(subject):
                yield from versions.values()

    def with_id(self, context: str, id: int) -> list[Version]:
        return list(self._by_id.get((context, id), {}).values())

    def with_guid(self, guid: str) -> list[Version]:
        return list(self._by_guid.get(guid, {}).values())

    def referrers(self, place: Place, deleted: bool) -> list[Version]:
        found = self._by_target.get(place, {}).values()
        return [each for each in found if deleted or not each.deleted]

    def reached_from(self, versions: Iterable[Version]) -> dict[Place, Version]:
        """All that their references lead to, directly or not."""
        reached: dict[Place, Version] = {}
        waiting = list(versions)
        while waiting:
            for place in waiting.pop().targets():
                if place not in reached and (target := self.at(place)):
                    reached[place] = target
                    waiting.append(target)
        return reached

    def namesakes(self, subject: str) -> list[str]:
        """Where a look-up goes: the subject, and for one without a context each context's."""
        if context_of(subject):
            return [subject]
        return [subject, *(each + subject for each in sorted(self.highest_ids) if each)]

    # Configs and modes

    def unaliased(self, subject: str) -> str:
        config = self.configs.get(subject)
        context, name = split(subject)
        return within(context, config.alias) if name and config and config.alias else subject

    def config_for(self, scope: str) -> Config:
        """Each setting comes from the nearest of the subject, its context and all contexts."""
        settings = {"compatibility_level": DEFAULT_LEVEL}
        for each in (GLOBAL, context_of(scope), scope):
            if config := self.configs.get(each):
                settings |= {name: it for name, it in asdict(config).items() if it is not None}
        return Config(**settings)  # type: ignore[arg-type]

    def mode_for(self, scope: str) -> str:
        found = [self.modes[at] for at in (scope, context_of(scope), GLOBAL) if at in self.modes]
        return "READONLY_OVERRIDE" if "READONLY_OVERRIDE" in found else next(iter(found), READWRITE)

    def check_writable(self, scope: str) -> None:
        if self.mode_for(scope) in READ_ONLY_MODES:
            what = f"Subject {scope}" if scope else "The registry"
            raise RegistryError(Code.NOT_PERMITTED, f"{what} is in read-only mode")


def _set(table: dict[str, Any], scope: str, value: object) -> None:
    if value is None:
        table.pop(scope, None)
    else:
        table[scope] = value


def _discard(table: dict[Any, dict[K, Version]], outer: object, inner: K) -> None:
    del table[outer][inner]
    if not table[outer]:
        del table[outer]
