"""Turns the options of a source into those of a descriptor, and back."""

from collections.abc import Iterator
from io import StringIO
from typing import Any

from google.protobuf import message_factory, text_format
from google.protobuf.message import DecodeError

from ..errors import SchemaError
from ..limits import CpuBudget
from .linking import Linker, resolve
from .option_text import option_name, read_value
from .tokens import Tokenizer
from .tree import File, elements_with_options, fields, json_name, scopes


def interpret(linker: Linker) -> None:
    """An option that no imported file defines stays as text, for Confluent accepts it too."""
    budget = CpuBudget(SchemaError, "Parsing the schema")
    # Standard options come first: they shape the pool, which reads the custom ones.
    for custom in (False, True):
        for scope, element in elements_with_options(linker.file):
            options = element.options
            left = []
            for option in options.uninterpreted_option:
                budget.spend()
                is_custom = any(part.is_extension for part in option.name)
                if is_custom != custom or not _set(options, option, scope, linker, custom):
                    left.append(type(option).FromString(option.SerializeToString()))
            del options.uninterpreted_option[:]
            options.uninterpreted_option.extend(left)


def _set(options: Any, option: Any, scope: str, linker: Linker, custom: bool) -> bool:
    keys: list[str] = []
    for part in option.name:
        key = part.name_part
        if part.is_extension:
            key = resolve(key, scope, linker.extensions)
            if key is None:
                return False
        elif not keys and key not in options.DESCRIPTOR.fields_by_name:
            return False
        keys.append(f"[{key}]" if part.is_extension else key)
    text = " { ".join(keys) + f": {option.aggregate_value}" + " }" * (len(keys) - 1)
    parsed = _with_extensions(options, linker) if custom else type(options)()
    try:
        text_format.Merge(text, parsed, descriptor_pool=linker.pool if custom else None)
        options.MergeFromString(parsed.SerializePartialToString())
    except (text_format.ParseError, ValueError, DecodeError) as error:
        if custom:
            return False  # perhaps it has a field that our copy of a built-in import lacks
        raise SchemaError(f"The option {option_name(option)} is not valid: {error}") from None
    return True


def _with_extensions(options: Any, linker: Linker) -> Any:
    """Empty options of the same kind, which know the extensions that the file imports."""
    try:
        kind = linker.pool.FindMessageTypeByName(options.DESCRIPTOR.full_name)
    except KeyError:
        return type(options)()
    return message_factory.GetMessageClass(kind)()


def as_source(linker: Linker, *, keep_indexes: bool, keep_text: bool) -> Any:
    """The source of a descriptor.

    `keep_indexes` spells a map as its entry message where `map<>` would move another message.
    `keep_text` keeps the options that `interpret` left as text.
    """
    source = File()
    source.CopyFrom(linker.file)
    sugared = []
    for _, parent in scopes(source):
        nested = getattr(parent, "nested_type", ())
        is_entry = [each.options.map_entry for each in nested]
        if not keep_indexes or is_entry == sorted(is_entry):
            sugared += [each for each in nested if each.options.map_entry]
    for entry in sugared:
        entry.ClearField("options")
    for _, element in elements_with_options(source):
        options = element.options
        known = _with_extensions(options, linker)
        known.MergeFromString(options.SerializePartialToString())
        left = [each.SerializeToString() for each in options.uninterpreted_option if keep_text]
        options.Clear()
        for part, value in _assignments(known):
            options.uninterpreted_option.add(name=[part], aggregate_value=value)
        for raw in left:
            options.uninterpreted_option.add().MergeFromString(raw)
    for entry in sugared:
        entry.options.map_entry = True
    for _, field in fields(source):
        if field.json_name == json_name(field.name):
            field.ClearField("json_name")
    return source


def _assignments(options: Any) -> Iterator[tuple[dict[str, Any], str]]:
    for field, value in options.ListFields():
        if field.name == "uninterpreted_option":
            continue
        name = field.full_name if field.is_extension else field.name
        is_repeated = hasattr(value, "MergeFrom") and not hasattr(value, "DESCRIPTOR")
        for item in value if is_repeated else [value]:
            text = StringIO()
            text_format.PrintFieldValue(field, item, text, as_utf8=True)
            part = {"name_part": name, "is_extension": field.is_extension}
            yield part, read_value(Tokenizer(text.getvalue()))


def without_extensions(source: Any) -> Any:
    """Takes extensions out of a source, and the custom options other than Confluent's."""
    for _, parent in scopes(source):
        del parent.extension[:]
        if parent is not source:
            del parent.extension_range[:]
    for _, element in elements_with_options(source):
        options = element.options.uninterpreted_option
        for index in reversed(range(len(options))):
            name = option_name(options[index])
            if name.startswith("(") and not name.startswith("(confluent."):
                del options[index]
    return source
