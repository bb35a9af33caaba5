"""Which changes to a JSON Schema Confluent's registry refuses.

Its rules compare like with like, so they refuse some changes that are harmless, and do not look
at `if`, `format`, `contains`, `propertyNames` or the schemas of `patternProperties`.
"""

from collections.abc import Iterator

from ..limits import MAX_MESSAGES, CpuBudget
from ..schema import Incompatibility
from .constraints import tightened
from .nodes import COMBINED, SchemaNode
from .patterns import matches

Found = Iterator[Incompatibility]
Pair = tuple[SchemaNode, SchemaNode]

_LENIENTLY_ALLOWED = {
    *(
        f"{w}_PROPERTIES_{c}"
        for w in ("ADDITIONAL", "UNEVALUATED")
        for c in ("NARROWED", "REMOVED")
    ),
    "REQUIRED_PROPERTY_WITH_DEFAULT_ADDED_TO_OPEN_CONTENT_MODEL",
    "OPTIONAL_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL",
    "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL",
    "PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
    "PROPERTY_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
}


class Comparison:
    def __init__(self, budget: CpuBudget, lenient: bool) -> None:
        self._budget = budget
        self._allowed = _LENIENTLY_ALLOWED if lenient else set()
        self._results: dict[Pair, list[Incompatibility]] = {}
        self._open: set[Pair] = set()
        self._assumed: set[Pair] = set()

    def of_roots(self, reader: SchemaNode, writer: SchemaNode) -> list[Incompatibility]:
        """A pair that contains itself is assumed compatible until its comparison ends.

        If that proves wrong, what was found compatible meanwhile is compared again.
        """
        while True:
            found = self._of(reader, writer, "#")
            if not any(self._results[pair] for pair in self._assumed):
                return found
            self._results = {pair: result for pair, result in self._results.items() if result}
            self._assumed.clear()

    def _of(self, reader: SchemaNode, writer: SchemaNode, path: str) -> list[Incompatibility]:
        self._budget.spend()
        pair = _followed(reader), _followed(writer)
        if pair in self._open:
            self._assumed.add(pair)
            return []
        if pair not in self._results:
            self._open.add(pair)
            found = [each for each in self._compare(*pair) if each.kind not in self._allowed]
            self._results[pair] = found[:MAX_MESSAGES]
            self._open.remove(pair)
        return [each._replace(path=path + each.path) for each in self._results[pair]]

    def _reads(self, reader: SchemaNode, writer: SchemaNode) -> bool:
        return not self._of(reader, writer, "")

    def _compare(self, reader: SchemaNode, writer: SchemaNode) -> Found:
        """Paths are relative to this pair, so that the result holds wherever the pair is met."""
        if reader.kind in COMBINED and writer.kind in COMBINED:
            yield from self._combined(reader, writer)
        elif reader.kind != writer.kind:
            if not self._reads_other_kind(reader, writer):
                reason = f"the <reader> {_label(reader)} cannot read the <writer> {_label(writer)}"
                yield Incompatibility("TYPE_CHANGED", "", reason)
        elif reader.kind == "not":
            if not self._reads(writer.members[0], reader.members[0]):
                reason = "the <reader> schema rules out more than the <writer> one"
                yield Incompatibility("NOT_TYPE_EXTENDED", "/not", reason)
        else:
            yield from tightened(reader, writer, "")
            if reader.kind in ("object", "array"):
                yield from self._container(reader, writer)

    def _reads_other_kind(self, reader: SchemaNode, writer: SchemaNode) -> bool:
        if reader.kind == "any" or writer.kind == "never":
            return True
        if reader.is_connect_bytes and writer.is_connect_bytes:
            return True  # Kafka Connect once changed the type in which it writes decimals
        if reader.kind in COMBINED and (reader.kind != "allOf" or len(reader.members) == 1):
            return any(self._reads(member, writer) for member in reader.members)
        if writer.kind in COMBINED and (writer.kind == "allOf" or len(writer.members) == 1):
            return any(self._reads(reader, member) for member in writer.members)
        return False

    def _combined(self, reader: SchemaNode, writer: SchemaNode) -> Found:
        read, written = reader.members, writer.members
        if not (
            reader.kind in (writer.kind, "anyOf")
            or (len(written) == 1 and (len(read) == 1 or reader.kind == "oneOf"))
            or (len(read) == 1 and writer.kind == "allOf")
        ):
            reason = f"the <reader> {reader.kind} cannot read the <writer> {writer.kind}"
            yield Incompatibility("COMBINED_TYPE_CHANGED", "", reason)
            return
        counts = (
            f"the <reader> {reader.kind} has {len(read)} parts, and the <writer> {len(written)}"
        )
        if len(read) > len(written) and reader.kind == "allOf":
            yield Incompatibility("PRODUCT_TYPE_EXTENDED", "", counts)
        if len(read) < len(written) and writer.kind != "allOf":
            yield Incompatibility("SUM_TYPE_NARROWED", "", counts)
        # Each part on the smaller side needs a partner of its own.
        partners: dict[int, int] = {}
        alone = [
            n for n in range(len(written)) if not self._pair(n, read, written, partners, set())
        ]
        if len(partners) < min(len(read), len(written)):
            reason = f"no part of the <reader> {reader.kind} is left to read this <writer> part"
            spare = [node for n, node in enumerate(read) if n not in partners]
            for n in alone:
                path = f"/{writer.kind}/{n}"
                yield Incompatibility("COMBINED_TYPE_SUBSCHEMAS_CHANGED", path, reason)
                # Say why the likeliest partner does not do.
                alike = [s for s in spare if _followed(s).kind == _followed(written[n]).kind]
                yield from self._of(alike[0], written[n], path) if alike else ()

    def _pair(
        self,
        n: int,
        read: list[SchemaNode],
        written: list[SchemaNode],
        partners: dict[int, int],
        tried: set[int],
    ) -> bool:
        """Finds a reader for the writer's part `n`, moving earlier partners if that helps."""
        # Free readers first, from the same position on: most parts have not changed.
        for m in sorted(range(len(read)), key=lambda m: (m in partners, m < n)):
            if m not in tried and self._reads(read[m], written[n]):
                tried.add(m)
                if m not in partners or self._pair(partners[m], read, written, partners, tried):
                    partners[m] = n
                    return True
        return False

    def _container(self, reader: SchemaNode, writer: SchemaNode) -> Found:
        one, many = ("PROPERTY", "Properties") if reader.kind == "object" else ("ITEM", "Items")
        required = set(reader.keywords.get("required", ()))
        was_required = set(writer.keywords.get("required", ()))
        for name in reader.slots | writer.slots:
            path = f"/{many.lower()}/{name}"
            if name not in reader.slots:
                yield from self._removed(one, name, reader, writer.slots[name], path)
            elif name not in writer.slots:
                yield from self._added(
                    one, name, reader.slots[name], name in required, writer, path
                )
            else:
                yield from self._of(reader.slots[name], writer.slots[name], path)
                if (
                    name in required
                    and name not in was_required
                    and not reader.slots[name].has_default
                ):
                    reason = (
                        "only the <reader> schema requires this property, and it has no default"
                    )
                    yield Incompatibility("REQUIRED_ATTRIBUTE_ADDED", path, reason)
        yield from self._optional("SCHEMA_ADDED", reader.items, writer.items, "/items")
        for name, schema in reader.dependent_schemas.items():
            before, path = writer.dependent_schemas.get(name), f"/dependencies/{name}"
            yield from self._optional("DEPENDENCY_SCHEMA_ADDED", schema, before, path)
        yield from self._rest("additional", many, reader.additional, writer.additional)
        if reader.unevaluated and (writer.unevaluated is None or reader.unevaluated.kind != "any"):
            before_rest = _as_rest(writer.unevaluated)
            now = False if reader.unevaluated.kind == "never" else reader.unevaluated
            yield from self._rest("unevaluated", many, now, before_rest)

    def _optional(
        self, kind: str, reader: SchemaNode | None, writer: SchemaNode | None, path: str
    ) -> Found:
        if reader and writer:
            yield from self._of(reader, writer, path)
        elif reader:
            yield Incompatibility(kind, path, "only the <reader> schema demands something here")

    def _rest(
        self, which: str, many: str, reader: SchemaNode | bool, writer: SchemaNode | bool
    ) -> Found:
        kind, path = f"{which}_{many}".upper(), f"/{which}{many}"
        if reader is True or writer is False:
            return
        if reader is False:
            reason = f"the <writer> schema allows {which} {many.lower()}, and the <reader> one none"
            yield Incompatibility(f"{kind}_REMOVED", path, reason)
        else:
            before = None if writer is True else writer
            yield from self._optional(f"{kind}_NARROWED", reader, before, path)

    def _removed(
        self, one: str, name: str, reader: SchemaNode, written: SchemaNode, path: str
    ) -> Found:
        if _is_open(reader):
            return
        if cover := _cover(reader, name):
            if found := self._of(cover, written, path):
                yield from found
                kind = f"{one}_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL"
                reason = "the <reader> schema lacks this, and what it allows besides does not fit"
                yield Incompatibility(kind, path, reason)
        elif written.kind != "never":
            reason = "the <reader> schema lacks this, and allows nothing that it does not name"
            yield Incompatibility(f"{one}_REMOVED_FROM_CLOSED_CONTENT_MODEL", path, reason)

    def _added(
        self, one: str, name: str, read: SchemaNode, required: bool, writer: SchemaNode, path: str
    ) -> Found:
        if _is_open(writer):
            if read.kind != "any":
                what = "OPTIONAL_PROPERTY" if one == "PROPERTY" else one
                if required:
                    what = "REQUIRED_PROPERTY" + "_WITH_DEFAULT" * read.has_default
                keyword = "additionalProperties" if one == "PROPERTY" else "additionalItems"
                reason = (
                    "only the <reader> schema names this, and the <writer> one allows any value "
                    f"here because its {keyword} is not false"
                )
                yield Incompatibility(f"{what}_ADDED_TO_OPEN_CONTENT_MODEL", path, reason)
            return
        if (cover := _cover(writer, name)) and (found := self._of(read, cover, path)):
            yield from found
            kind = f"{one}_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL"
            reason = "only the <reader> schema names this, and the <writer> one allows other values"
            yield Incompatibility(kind, path, reason)
        if required and not read.has_default:
            reason = "the <reader> schema requires this with no default, and the <writer> lacks it"
            yield Incompatibility("REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL", path, reason)


def _followed(node: SchemaNode) -> SchemaNode:
    seen = set()
    while node.kind == "$ref" and node not in seen:
        seen.add(node)
        node = node.members[0]
    return node


def _label(node: SchemaNode) -> str:
    if node.kind in COMBINED:
        return f"{node.kind}({', '.join(_followed(each).kind for each in node.members[:10])})"
    return "integer" if "integer" in node.keywords else node.kind


def _as_rest(unevaluated: SchemaNode | None) -> SchemaNode | bool:
    if unevaluated is None or unevaluated.kind == "any":
        return True
    return False if unevaluated.kind == "never" else unevaluated


def _rest_of(node: SchemaNode) -> SchemaNode | bool:
    return _as_rest(node.unevaluated) if node.additional is True else node.additional


def _is_open(node: SchemaNode) -> bool:
    """Whether it allows any value under a name, or at a position, that it does not list."""
    return _rest_of(node) is True and not node.patterns


def _cover(node: SchemaNode, name: str) -> SchemaNode | None:
    """The schema that applies to a name which the node does not list."""
    for pattern, schema in node.patterns.items():
        if matches(pattern, name):
            return schema
    rest = _rest_of(node)
    return rest if isinstance(rest, SchemaNode) else None
