"""Messages as plain dictionaries that hold just the fields of one version."""

import functools
import importlib
import pkgutil
import types

from klamm.protocol import layout, messages
from klamm.protocol.api import Api
from msgspec import Struct


def _declared() -> dict[int, Api]:
    names = (module.name for module in pkgutil.iter_modules(messages.__path__))
    modules = (importlib.import_module(f"{messages.__name__}.{name}") for name in names)
    found = (value for module in modules for value in vars(module).values())
    return {api.key: api for api in found if isinstance(api, Api)}


BY_KEY = dict(sorted(_declared().items()))
#: Each API by Kafka's name for it: `apis.Produce`.
apis = types.SimpleNamespace(**{api.name: api for api in BY_KEY.values()})

shape_of = functools.cache(layout.layout_of)


def fields_of(shape: layout.Composite) -> list[layout.Field]:
    return [*shape.fields, *shape.tagged.values()]


def plain(shape: layout.Shape, value):
    """Takes structs and dictionaries in any mixture. A field that is left out has its default."""
    if value is None:
        return None
    match shape:
        case layout.Composite():
            if isinstance(value, Struct):
                return {f.name: plain(f.shape, getattr(value, f.name)) for f in fields_of(shape)}
            if unknown := value.keys() - shape.cls.__struct_fields__:
                raise TypeError(f"{shape.cls.__name__} has no field {', '.join(unknown)}")
            return {f.name: plain(f.shape, value.get(f.name, f.default)) for f in fields_of(shape)}
        case layout.Array():
            return [plain(shape.item, item) for item in value]
        case layout.Blob():
            return bytes(value)
    return value


def declared(shape: layout.Shape, value, translate=lambda name, value: value, name: str = ""):
    """Undoes `plain`, and passes each single value through `translate`."""
    if value is None:
        return None
    match shape:
        case layout.Composite():
            fields = fields_of(shape)
            return shape.cls(
                **{f.name: declared(f.shape, value[f.name], translate, f.name) for f in fields}
            )
        case layout.Array():
            return [declared(shape.item, item, translate, name) for item in value]
    return translate(name, value)


def texts_in(value) -> set[str]:
    if isinstance(value, str):
        return {value}
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {text for item in items for text in texts_in(item)}
