"""Metadata and rule sets. The registry stores and merges them, and clients run the rules."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from .errors import Code, RegistryError

T = TypeVar("T")

#: The property that repeats a version's number.
_VERSION = "confluent:version"
_MIGRATION_MODES = ("UPGRADE", "DOWNGRADE", "UPDOWN")


class Json(Struct, frozen=True, rename="camel", omit_defaults=True):
    """As Confluent writes it. Clients send null for what is absent, so most fields allow that."""


class SchemaMetadata(Json, frozen=True):
    tags: dict[str, tuple[str, ...]] | None = None
    properties: dict[str, str] | None = None
    sensitive: tuple[str, ...] | None = None

    def words(self) -> Iterator[str]:
        """What a GUID covers, in Confluent's order."""
        for path, tags in (self.tags or {}).items():
            yield from (path, *tags)
        yield from chain.from_iterable((self.properties or {}).items())
        yield from self.sensitive or ()


class Rule(Json, frozen=True):
    name: str | None = None
    doc: str | None = None
    kind: Literal["TRANSFORM", "CONDITION"] | None = None
    mode: Literal["UPGRADE", "DOWNGRADE", "UPDOWN", "WRITE", "READ", "WRITEREAD"] | None = None
    type: str | None = None
    tags: tuple[str, ...] | None = None
    params: dict[str, str] | None = None
    expr: str | None = None
    on_success: str | None = None
    on_failure: str | None = None
    disabled: bool | None = None

    def words(self) -> Iterator[str]:
        params = chain.from_iterable((self.params or {}).items())
        head = self.name, self.doc, self.kind, self.mode, self.type
        tail = self.expr, self.on_success, self.on_failure, "\1" * bool(self.disabled)
        return filter(None, chain(head, self.tags or (), params, tail))


Rules = tuple[Rule, ...] | None


class RuleSet(Json, frozen=True):
    migration_rules: Rules = None
    domain_rules: Rules = None
    encoding_rules: Rules = None
    enable_at: str | None = None

    @property
    def rules(self) -> tuple[Rule, ...]:
        kinds = self.migration_rules, self.domain_rules, self.encoding_rules
        return tuple(rule for rules in kinds for rule in rules or ())

    def words(self) -> Iterator[str]:
        for rule in self.rules:
            yield from rule.words()
        yield self.enable_at or ""


def merged_metadata(*layers: SchemaMetadata | None) -> SchemaMetadata | None:
    """Later layers win. The result has one spelling, so that `==` compares meanings."""
    given = [each for each in layers if each is not None]
    if not given:
        return None
    tags = {
        path: _ordered(tags) or () for each in given for path, tags in (each.tags or {}).items()
    }
    properties = {key: text for each in given for key, text in (each.properties or {}).items()}
    sensitive = tuple(key for each in given for key in each.sensitive or ())
    return SchemaMetadata(_by_key(tags), _by_key(properties), _ordered(sensitive))


def merged_rules(*layers: RuleSet | None) -> RuleSet | None:
    """Like `merged_metadata`. A rule replaces the earlier one of its name."""
    given = [each for each in layers if each is not None]
    if not given:
        return None
    return RuleSet(
        _merged([each.migration_rules for each in given]),
        _merged([each.domain_rules for each in given]),
        _merged([each.encoding_rules for each in given]),
        next((each.enable_at for each in reversed(given) if each.enable_at), None),
    )


def _merged(layers: list[Rules]) -> Rules:
    by_name: dict[str | None, Rule] = {}
    for rule in chain.from_iterable(filter(None, layers)):
        by_name.pop(rule.name, None)
        by_name[rule.name] = replace(
            rule,
            kind=rule.kind or "TRANSFORM",
            mode=rule.mode or "WRITEREAD",
            tags=_ordered(rule.tags),
            params=_by_key(rule.params),
            disabled=bool(rule.disabled),
        )
    return tuple(by_name.values()) or None


def _ordered(words: tuple[str, ...] | None) -> tuple[str, ...] | None:
    return tuple(sorted(set(words))) if words else None


def _by_key(table: Mapping[str, T] | None) -> dict[str, T] | None:
    return dict(sorted(table.items())) if table else None


def check_rules(rule_set: RuleSet | None) -> None:
    if rule_set is None:
        return
    names: set[str] = set()
    for at, rule in enumerate(rule_set.rules):
        migrates = at < len(rule_set.migration_rules or ())
        if not (rule.name and rule.type):
            fault = "needs a name and a type"
        elif rule.name in names:
            fault = "is there twice"
        elif migrates != (rule.mode in _MIGRATION_MODES):
            fault = f"has the wrong mode: {', '.join(_MIGRATION_MODES)} are for migration rules"
        else:
            names.add(rule.name)
            continue
        raise RegistryError(Code.INVALID_RULE_SET, f"The rule {rule.name or at + 1!r} {fault}.")


def property_of(metadata: SchemaMetadata | None, key: str) -> str | None:
    return (metadata.properties or {}).get(key) if metadata else None


def numbered(metadata: SchemaMetadata | None, version: int, always: bool) -> SchemaMetadata | None:
    """With the version's number among its properties, if one is there already or `always`."""
    if always or property_of(metadata, _VERSION) is not None:
        return merged_metadata(metadata, SchemaMetadata(properties={_VERSION: str(version)}))
    return metadata


def is_same_metadata(asked: SchemaMetadata | None, stored: SchemaMetadata | None) -> bool:
    """A version's number counts only if both sides give one."""
    if (number := property_of(stored, _VERSION)) is not None:
        asked = merged_metadata(SchemaMetadata(properties={_VERSION: number}), asked)
    return merged_metadata(SchemaMetadata(), asked) == merged_metadata(SchemaMetadata(), stored)
