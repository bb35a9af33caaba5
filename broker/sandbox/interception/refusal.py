"""Makes the response that fails a request with a chosen error, for any API.

A response mirrors its request: where the request lists topics, partitions or groups, the response
lists a result for each, which starts by naming it. So the declarations say all that is needed.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ....protocol.api import Api
from ....protocol.errors import ErrorCode
from ....protocol.layout import Array, Blob, Composite, Field, Fixed, Shape, Text, layout_of
from ....protocol.types import NO_UUID

MESSAGE = "A test injected this error."

# Clients look for errors with these words as far out as a response has room for them. They look
# for the others on each partition or item.
_ABOUT_THE_WHOLE = ("COORDINATOR", "GROUP", "MEMBER", "SESSION", "CLUSTER", "REBOOTSTRAP")
# Numbers that are -1 in a failed result, though their default is 0.
_UNKNOWN = ("offset", "watermark", "node_id", "port")
_TOPIC_ID = Fixed("16s")
_IDENTITY = ("name", "topic", "topic_name", "topic_id", "group_id")

_layout: Callable[[type[Struct], int], Composite] = cache(layout_of)


class RefusedItems(Struct):
    """`rest` is what remains of the request, if only some of its items were refused."""

    response: Any
    rest: Any = None
    results_field: str = ""

    def merged(self, answer: Any) -> Any:
        """The response to `rest`, with the refused items added."""
        _merge(getattr(answer, self.results_field), getattr(self.response, self.results_field))
        return answer


def _merge(served: list[Any], refused: list[Any]) -> None:
    """A topic or group that is partly served and partly refused is listed once."""
    others = list(served)
    for item in refused:
        names = {f: name for f in _IDENTITY if (name := getattr(item, f, "")) not in ("", NO_UUID)}
        twins = (it for it in others if all(getattr(it, f) == name for f, name in names.items()))
        if not names or (twin := next(twins, None)) is None:
            served.append(item)
        elif getattr(item, "error_code", 0):
            served[served.index(twin)] = item
        else:
            for field in item.__struct_fields__:
                if isinstance(parts := getattr(item, field), list) and parts:
                    _merge(getattr(twin, field), parts)


def refuse(
    api: Api[Any, Any],
    version: int,
    request: Any,
    code: ErrorCode,
    chosen: Callable[[str, Any], bool] = lambda field, item: True,
) -> RefusedItems | None:
    """Fails the items of the request's lists that are `chosen`. None if nothing can carry it."""
    asked, answer = _layout(api.request, version), _layout(api.response, version)
    # DescribeLogDirs asks by topic and answers by directory.
    outermost = any(word in code.name for word in _ABOUT_THE_WHOLE) or api.name == "DescribeLogDirs"
    results = _results_field(answer)
    response = _failed(answer, request, asked, code, outermost, chosen)
    # Metadata also lists the brokers, and clients ignore one that has none.
    describes_cluster = api.name == "Metadata"
    if results is None or not getattr(response, results.name):
        has_room = _error_field(answer) and (outermost or not describes_cluster)
        return RefusedItems(response) if has_room else None
    kept = {
        field.name: [
            item for item in getattr(request, field.name) or () if not chosen(field.name, item)
        ]
        for field in _lists(asked)
    }
    if not describes_cluster and not any(kept.values()):
        return RefusedItems(response, None, results.name)
    return RefusedItems(response, replace(request, **kept), results.name)


def _failed(
    answer: Composite,
    item: Any,
    asked: Shape,
    code: ErrorCode,
    outermost: bool,
    chosen: Callable[[str, Any], bool] = lambda field, item: True,
) -> Any:
    result = answer.cls()
    own, results = _error_field(answer), _results_field(answer)
    if results and isinstance(asked, Composite) and not (own and outermost):
        shape = _item_shape(results)
        assert isinstance(shape, Composite)
        parts = [
            _named(_failed(shape, part, part_shape, code, outermost), shape, part, part_shape)
            for field, part, part_shape in _items(item, asked)
            if chosen(field, part)
        ]
        setattr(result, results.name, parts)
        if parts:
            return result
    for field in answer.fields:
        if field is own:
            setattr(result, field.name, code)
        elif field.name == "error_message":
            setattr(result, field.name, MESSAGE)
        elif isinstance(field.shape, Blob):
            setattr(result, field.name, b"")  # librdkafka cannot parse null records.
        elif isinstance(field.shape, Fixed) and field.name.endswith(_UNKNOWN):
            setattr(result, field.name, -1)
    return result


def _named(result: Any, answer: Composite, item: Any, asked: Shape) -> Any:
    """Gives a result the identity of its item: the item's first field, and its names and ids."""
    blanks = [field for field in answer.fields if "error" not in field.name]
    if isinstance(asked, Composite):
        names = {field.name for field in asked.fields if _is_name(field.shape)}
        for field in blanks:
            if field.name in names:
                setattr(result, field.name, getattr(item, field.name))
        item, asked = getattr(item, asked.fields[0].name), asked.fields[0].shape
    for field in blanks:
        if field.shape == asked or (type(field.shape) is type(asked) and type(asked) is not Fixed):
            setattr(result, field.name, item)
            break
    return result


def _items(value: Any, layout: Composite) -> Iterator[tuple[str, Any, Shape]]:
    for field in _lists(layout):
        shape = _item_shape(field)
        for item in getattr(value, field.name) or ():
            if isinstance(shape, Composite) and shape.fields[0].name == "path":
                yield from _items(item, shape)  # Moves are asked by directory, answered by topic.
            else:
                yield field.name, item, shape


def _lists(layout: Composite) -> list[Field]:
    return [
        field
        for field in layout.fields
        if isinstance(field.shape, Array) and not field.name.startswith("forgotten")
    ]


def _item_shape(field: Field) -> Shape:
    assert isinstance(field.shape, Array)
    return field.shape.item


def _is_name(shape: Shape) -> bool:
    return isinstance(shape, Text) or shape == _TOPIC_ID


def _error_field(layout: Composite) -> Field | None:
    codes = (f for f in layout.fields if isinstance(f.shape, Fixed) and f.shape.is_error_code)
    return next(codes, None)


def _results_field(layout: Composite) -> Field | None:
    """The list whose items can carry an error, at any depth."""
    for field in _lists(layout):
        shape = _item_shape(field)
        if isinstance(shape, Composite) and (_error_field(shape) or _results_field(shape)):
            return field
    return None
