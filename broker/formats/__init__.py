"""Avro, Protobuf and JSON Schema behind one interface. A format is imported when first used.

Nothing here waits, reads a user's file or opens a URL. Parsing and comparing can take seconds,
so a broker does them in a thread.
"""

from collections.abc import Callable, Mapping
from importlib import import_module

from .errors import DataError, SchemaError
from .limits import MAX_REFERENCES, MAX_SCHEMA_BYTES, MAX_STORED_BYTES, checked_text, within_stack
from .schema import Schema

__all__ = ["TYPES", "DataError", "Schema", "SchemaError", "parse"]

_CLASSES = {
    "AVRO": (".avro.schema", "AvroSchema"),
    "JSON": (".json_schema.schema", "JsonSchema"),
    "PROTOBUF": (".protobuf.schema", "ProtobufSchema"),
}
TYPES = tuple(_CLASSES)


def parse(
    type: str, text: str, references: Mapping[str, Schema] | None = None, *, strict: bool = True
) -> Schema:
    """Raises SchemaError.

    `references` are the schemas that this one names, each parsed with its own references.
    A schema that a registry already holds is parsed without `strict`, which lets pass the faults
    that older registries accepted, such as an Avro default of the wrong type.
    """
    if type not in _CLASSES:
        raise SchemaError(f"The schema type {type!r} is not one of {', '.join(TYPES)}")
    try:
        checked_text(text, MAX_SCHEMA_BYTES if strict else MAX_STORED_BYTES)
    except UnicodeEncodeError as error:
        raise SchemaError(f"The schema is not valid Unicode: {error}") from None
    references = references or {}
    reached: dict[str, Schema] = {}
    for name, reference in references.items():
        if reference.type != type:
            raise SchemaError(f"The reference {name!r} is {reference.type}, not {type}")
        reached |= reference.references
    reached |= references
    if len(reached) > MAX_REFERENCES:
        raise SchemaError(f"The schema reaches more than {MAX_REFERENCES} others by references")
    module, name = _CLASSES[type]
    schema_class: Callable[..., Schema] = getattr(import_module(module, __name__), name)
    with within_stack(SchemaError):
        return schema_class(text, reached, strict=strict)
