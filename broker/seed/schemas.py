"""Plans the schemas of a seed, for any registry."""

from functools import partial
from pathlib import PurePath

import trio

from ..client.registry import LEVELS, TYPES_BY_SUFFIX, RegistryClient, SchemaProposal
from ..formats import Schema
from ..formats.catalog import Catalog, Reference, Registered, SubjectEncoder
from ..formats.recent import parse_once
from . import tables
from .mistakes import SeedError, at, key_of
from .plan import Plan
from .records import Encoders


class _Entry:
    """One version of a subject: the seed's, or one that only the registry has."""

    def __init__(self, subject: str, schema: Schema, found: Registered | None = None) -> None:
        self.subject = subject
        self.schema = schema
        #: None until the registry has it.
        self.found = found


class SchemaSeeder:
    def __init__(self, plan: Plan, registry: RegistryClient) -> None:
        self._plan = plan
        self._registry = registry
        self._document = plan.seed.document
        self._catalog = Catalog(registry, trio.to_thread.run_sync)
        # By subject and position. None while its references are being planned.
        self._entries: dict[tuple[str, int], _Entry | None] = {}
        self._by_id: dict[tuple[str, int], str] = {}
        self._outside: dict[tuple[str, int | None], _Entry] = {}

    async def plan(self) -> None:
        document = self._document
        if document.registry and document.registry.compatibility:
            with at("registry"):
                old = await self._registry.compatibility(None)
                self._plan_level("registry", None, old, document.registry.compatibility)
        for name, subject in document.schemas.items():
            if subject.compatibility:
                with at(place := key_of("schemas", name)):
                    own = await self._registry.own_compatibility(name)
                    self._plan_level(place, name, own, subject.compatibility)
        # Those with an id come first, or another schema could be given theirs.
        for has_id in (True, False):
            for name, subject in document.schemas.items():
                for position, version in enumerate(subject.versions):
                    if bool(version.id) == has_id:
                        await self._entry(name, position)

    async def encoders(self, topic: tables.SeedTopic) -> Encoders:
        """Until a schema is registered its id is 0, which serves to check records."""
        of_keys = await self._encoder(topic.key_subject)
        return of_keys, await self._encoder(topic.subject, topic.message)

    async def _encoder(
        self, subject: str | None, message: str | None = None
    ) -> SubjectEncoder | None:
        if subject is None:
            return None
        entry = await self._target(subject)
        return SubjectEncoder(entry.found.id if entry.found else 0, entry.schema, message)

    def _plan_level(self, place: str, subject: str | None, old: str | None, given: str) -> None:
        if (level := given.upper()) not in LEVELS:
            raise SeedError(f"compatibility is one of {', '.join(LEVELS)}, and not {given!r}.")
        if level != old:
            work = partial(self._registry.set_compatibility, subject, level)
            self._plan.add(place, f"set the compatibility to {level}", work)

    async def _target(self, text: str) -> _Entry:
        """SUBJECT or SUBJECT@VERSION, from the seed if it has that, and else from the registry."""
        subject, sign, digits = text.rpartition("@")
        subject, number = (subject, int(digits)) if sign and digits.isdecimal() else (text, None)
        if own := self._document.schemas.get(subject):
            numbers = [each.version or n for n, each in enumerate(own.versions, 1)]
            if number is None or number in numbers:
                return await self._entry(subject, numbers.index(number or numbers[-1]))
        return await self._from_registry(subject, number)

    async def _from_registry(self, subject: str, number: int | None) -> _Entry:
        if (subject, number) not in self._outside:
            found = await self._registry.version(subject, number)
            encoder = found and await self._catalog.encoder(subject, found.version)
            if not encoder:
                what = f"version {number} of {subject}" if number else f"the subject {subject}"
                raise SeedError(f"Neither the seed nor the registry has {what}.")
            self._outside[subject, number] = _Entry(subject, encoder.schema, found)
        return self._outside[subject, number]

    async def _entry(self, subject: str, position: int) -> _Entry:
        """Plans it, after its earlier versions and all that it refers to."""
        if (subject, position) not in self._entries:
            earlier = [await self._entry(subject, each) for each in range(position)]
            self._entries[subject, position] = None
            version = self._document.schemas[subject].versions[position]
            with at(f"{key_of('schemas', subject)}, {version.file}"):
                self._entries[subject, position] = await self._plan_one(subject, version, earlier)
        if (entry := self._entries[subject, position]) is None:
            raise SeedError("Its references lead in a circle.")
        return entry

    async def _plan_one(
        self, subject: str, version: tables.SeedVersion, earlier: list[_Entry]
    ) -> _Entry:
        file = version.file or ""
        kind = (version.type or TYPES_BY_SUFFIX.get(PurePath(file).suffix.lower(), "")).upper()
        if not kind:
            raise SeedError("The file's name does not tell its format, so give type.")
        text = self._plan.seed.texts[file]
        targets = {name: await self._target(each) for name, each in version.references.items()}
        schemas = {name: each.schema for name, each in targets.items()}
        # One with an id comes from a registry, which may have been less strict.
        entry = _Entry(subject, parse_once(kind, text, schemas, not version.id))

        def proposal() -> SchemaProposal:
            references = [
                Reference(name, each.subject, each.found.version)
                for name, each in targets.items()
                if each.found
            ]
            return SchemaProposal(text, kind, references)

        async def register() -> None:
            entry.found = await self._register(subject, proposal(), version)

        if all(each.found for each in targets.values()):
            entry.found = await self._registry.look_up(subject, proposal())
        if entry.found is None:
            if version.id:
                await self._check_import(entry, version.id, version.version)
            else:
                await self._check_compatible(entry, earlier)
            self._plan.add(key_of("schemas", subject), f"register {file}", register)
        elif version.id not in (None, entry.found.id):
            raise SeedError(f"The registry has it under the id {entry.found.id}, not {version.id}.")
        return entry

    async def _check_import(self, entry: _Entry, id: int, number: int | None) -> None:
        subject, schema = entry.subject, entry.schema
        if (mode := await self._registry.mode(subject)) not in ("READWRITE", "IMPORT"):
            raise SeedError(f"The subject is in the mode {mode}.")
        context = subject.rpartition(":")[0] if subject.startswith(":.") else ""
        if self._by_id.setdefault((context, id), schema.text) != schema.text:
            raise SeedError(f"The seed gives the id {id} to another schema too.")
        holder = await self._registry.by_id(id, f"{context}:" if context else "")
        if holder and holder.schema not in (schema.text, schema.normalized):
            raise SeedError(f"In the registry, the id {id} belongs to another schema.")
        if number and await self._registry.version(subject, number, deleted=True):
            raise SeedError(f"In the registry, version {number} is another schema.")

    async def _check_compatible(self, entry: _Entry, earlier: list[_Entry]) -> None:
        """Here and not by the registry, which cannot compare with versions that it still lacks."""
        subject, document = entry.subject, self._document
        older = [each.schema for each in earlier if each.found is None]
        if await self._registry.version(subject):
            numbers = await self._registry.versions(subject)
            older[:0] = [(await self._from_registry(subject, each)).schema for each in numbers]
        if not older:
            return
        level = (
            document.schemas[subject].compatibility
            or await self._registry.own_compatibility(subject)
            or (document.registry and document.registry.compatibility)
            or await self._registry.compatibility(subject)
        ).upper()
        for old in older if level.endswith("TRANSITIVE") else older[-1:]:
            reasons = []
            if level.startswith(("BACKWARD", "FULL")):
                reasons += entry.schema.incompatibilities(old)
            if level.startswith(("FORWARD", "FULL")):
                reasons += old.incompatibilities(entry.schema, reader_is_new=False)
            if reasons:
                raise SeedError(f"It is not {level} compatible with an older one: {reasons[0]}")

    async def _register(
        self, subject: str, schema: SchemaProposal, given: tables.SeedVersion
    ) -> Registered:
        registry = self._registry
        schema.id, schema.version = given.id, given.version
        if not given.id or await registry.mode(subject) == "IMPORT":
            return await registry.register(subject, schema, False)
        await registry.set_mode(subject, "IMPORT")
        try:
            return await registry.register(subject, schema, False)
        finally:
            with trio.CancelScope(shield=True):  # Or no producer could register there again.
                await registry.set_mode(subject, None)
