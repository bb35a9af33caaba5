"""Avro's rules of schema resolution: whether one type can read what another wrote."""

from collections.abc import Iterator

from ..limits import MAX_MESSAGES, CpuBudget
from ..schema import Incompatibility
from .types import NO_DEFAULT, Type

# What else each type can read.
_PROMOTIONS = {
    "long": ("int",),
    "float": ("int", "long"),
    "double": ("int", "long", "float"),
    "bytes": ("string",),
    "string": ("bytes",),
}


class Comparison:
    def __init__(self, budget: CpuBudget) -> None:
        self._budget = budget
        self._results: dict[tuple[Type, Type], list[Incompatibility]] = {}

    def of(self, reader: Type, writer: Type, path: str) -> list[Incompatibility]:
        self._budget.spend()
        pair = reader, writer
        if pair not in self._results:
            self._results[pair] = []  # what a type that contains itself finds meanwhile
            found = dict.fromkeys(self._compare(reader, writer, path))
            self._results[pair] = list(found)[:MAX_MESSAGES]
        return self._results[pair]

    def _compare(self, reader: Type, writer: Type, path: str) -> Iterator[Incompatibility]:
        if writer.kind == "union":
            for branch in writer.members:
                yield from self.of(reader, branch, path)
        elif reader.kind == "union":
            yield from self._union(reader, writer, path)
        elif reader.kind != writer.kind:
            if writer.kind not in _PROMOTIONS.get(reader.kind, ()):
                reason = f"the <reader> type {reader.label} cannot read the <writer> {writer.label}"
                yield Incompatibility("TYPE_MISMATCH", path, reason)
        elif reader.name:
            yield from self._named(reader, writer, path)
        elif reader.members:
            yield from self.of(reader.members[0], writer.members[0], f"{path}[]")

    def _union(self, reader: Type, writer: Type, path: str) -> Iterator[Incompatibility]:
        # A branch of another name cannot match, and comparing its fields would only take time.
        branches = [b for b in reader.members if not b.name or _same_name(b, writer)]
        if all(self.of(branch, writer, path) for branch in branches):
            reason = f"no branch of the <reader> union can read the <writer> {writer.label}"
            yield Incompatibility("MISSING_UNION_BRANCH", path, reason)
            for branch in branches:
                if branch.kind == writer.kind:
                    yield from self.of(branch, writer, path)

    def _named(self, reader: Type, writer: Type, path: str) -> Iterator[Incompatibility]:
        if not _same_name(reader, writer):
            reason = f"the <reader> name {reader.name} has no alias for the <writer> {writer.name}"
            yield Incompatibility("NAME_MISMATCH", path, reason)
        if reader.size != writer.size:
            reason = f"the <reader> size is {reader.size}, and the <writer> size is {writer.size}"
            yield Incompatibility("FIXED_SIZE_MISMATCH", path, reason)
        missing = sorted(set(writer.symbols) - set(reader.symbols))
        if missing and reader.default_symbol is None:
            reason = f"the <reader> enum lacks {', '.join(missing)} and has no default"
            yield Incompatibility("MISSING_ENUM_SYMBOLS", path, reason)
        for field in reader.fields.values():
            place = f"{path}.{field.name}"
            names = dict.fromkeys([field.name, *field.aliases])
            written = [writer.fields[name] for name in names if name in writer.fields]
            if len(written) > 1:
                reason = "the name and aliases of the <reader> field match several <writer> fields"
                yield Incompatibility("NAME_MISMATCH", place, reason)
            elif written:
                yield from self.of(field.type, written[0].type, place)
            elif field.default is NO_DEFAULT:
                reason = (
                    f"the field {field.name} has no default in the <reader> schema, "
                    "and the <writer> schema lacks it"
                )
                yield Incompatibility("READER_FIELD_MISSING_DEFAULT_VALUE", place, reason)


def _same_name(reader: Type, writer: Type) -> bool:
    return reader.short_name == writer.short_name or writer.name in reader.aliases
