"""Reads an option, and lays its value out in one way however it was typed."""

from collections.abc import Iterable
from typing import Any

from ..limits import checked_text
from .tokens import Tokenizer, quoted


def read_option(tokens: Tokenizer, options: Any) -> None:
    option = options.uninterpreted_option.add()
    while not option.name or tokens.accept("."):
        if tokens.accept("("):
            option.name.add(name_part=tokens.dotted_name(), is_extension=True)
            tokens.expect(")")
        else:
            option.name.add(name_part=tokens.word(), is_extension=False)
    tokens.expect("=")
    option.aggregate_value = read_value(tokens)


def read_value(tokens: Tokenizer) -> str:
    if tokens.kind == "string":
        return quoted(tokens.binary())
    if tokens.text in ("{", "<", "["):
        with tokens.nested():
            return _read_group(tokens)
    sign = tokens.take() if tokens.text in ("-", "+") else ""
    if tokens.kind not in ("number", "word"):
        tokens.expected("a value")
    return sign.strip("+") + (tokens.take() if tokens.kind == "number" else tokens.dotted_name())


def _read_group(tokens: Tokenizer) -> str:
    closing = {"{": "}", "<": ">", "[": "]"}[tokens.take()]
    items = []
    while not tokens.accept(closing):
        key = "" if closing == "]" else _read_key(tokens)
        items.append(key + read_value(tokens))
        if tokens.text in (",", ";"):
            tokens.take()
    return listed("[]" if closing == "]" else "{}", items)


def _read_key(tokens: Tokenizer) -> str:
    if tokens.accept("["):
        name = tokens.dotted_name()
        while tokens.accept("/"):
            name += "/" + tokens.dotted_name()
        tokens.expect("]")
        key = f"[{name}]"
    else:
        key = tokens.word()
    tokens.accept(":")
    return f"{key}: "


def option_name(option: Any) -> str:
    parts = (f"({p.name_part})" if p.is_extension else p.name_part for p in option.name)
    return ".".join(parts)


def listed(brackets: str, items: list[str]) -> str:
    body = indented([",\n".join(items)]) if items else ""
    return f"{brackets[0]}\n{body}{brackets[1]}"


def indented(statements: Iterable[str]) -> str:
    lines = (line for statement in statements for line in statement.rstrip("\n").split("\n"))
    return checked_text("".join(f"  {line}\n" for line in lines))
