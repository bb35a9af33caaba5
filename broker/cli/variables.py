"""A variable for each option of a command, so that a compose file needs no `command:`."""

import os
import shlex
from collections.abc import Mapping
from functools import partial
from typing import Any

import click

from ..config import Settings, data_dir_setting, load_settings
from ..config.containers.table import IMAGE_VARIABLE


class CommandWithVariables(click.Command):
    """`KLAMM_HTTP_PORT` stands in for `--http-port`, and so on for every option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.default_map = {
            option.name: partial(_value_of, option)
            for option in self.params
            if isinstance(option, click.Option) and option.name and text_for(option.opts[0])
        }
        return super().parse_args(ctx, args)


def text_for(option: str) -> str:
    """What the variable for that option holds, if anything."""
    text = os.environ.get(_variable(option), "").strip()
    # Kubernetes exports such addresses for each service, as KLAMM_PORT for one named klamm.
    return "" if text.startswith("tcp://") else text


def serves_settings(file: str | None, overrides: Mapping[str, str]) -> Settings:
    """For a tool that must find the data directory and the id which `klamm serve` would use."""
    environ: Mapping[str, str] = os.environ
    if IMAGE_VARIABLE in environ:
        from .container.hooks import run_commands

        environ = run_commands(environ)
    named = dict(each.partition("=")[::2] for each in shlex.split(text_for("--override")))
    if directory := text_for("--data-dir"):
        named |= data_dir_setting(directory)
    return load_settings(file, environ, {**named, **overrides})


def _variable(option: str) -> str:
    return f"KLAMM_{option.removeprefix('--').upper().replace('-', '_')}"


def _value_of(option: click.Option) -> Any:
    text, hint = text_for(option.opts[0]), _variable(option.opts[0])
    try:
        if option.multiple:
            return [option.type(each) for each in shlex.split(text)]
        return option.type(text)
    except (click.BadParameter, ValueError) as error:
        raise click.BadParameter(str(error), param_hint=hint) from None
