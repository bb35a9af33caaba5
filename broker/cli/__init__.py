"""The klamm command. Each subcommand is imported only when it is asked for."""

import gc
from importlib import import_module
from typing import Any

import click

#: Each command, and the module that defines it under that name.
_COMMANDS = {
    "serve": "serve",
    "run": "run",
    "ready": "ready",
    "topics": "admin.topics",
    "produce": "produce",
    "consume": "consume",
    "groups": "admin.groups",
    "transactions": "admin.transactions",
    "configs": "admin.configs",
    "users": "admin.users",
    "acls": "admin.acls",
    "quotas": "admin.quotas",
    "schemas": "schemas",
    "cluster": "admin.cluster",
    "log": "log",
    "backup": "backup",
    "restore": "restore",
    "script": "script",
}


class _LazyGroup(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows, click would expand `*`, `~` and `$NAME` even in a quoted key or header.
        return super().main(*arguments, windows_expand_args=False, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        gc.disable()  # Imports make many objects and no garbage.
        try:
            module = import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
            command: click.Command = getattr(module, cmd_name)
        finally:
            gc.freeze()
            gc.enable()
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="klamm")
def main() -> None:
    """A broker that speaks Apache Kafka's wire protocol."""
