"""The klamm command. Each subcommand is imported only when it is asked for."""

import gc
import os
from importlib import import_module
from typing import Any

import click

_COMMANDS = {
    "serve": "serve",
    "run": "run",
    "ready": "ready",
    "topics": "admin.topics",
    "produce": "records.produce",
    "consume": "records.consume",
    "groups": "admin.groups",
    "transactions": "admin.transactions",
    "configs": "admin.configs",
    "users": "admin.users",
    "acls": "admin.acls",
    "quotas": "admin.quotas",
    "schemas": "schemas",
    "seed": "seed",
    "cluster": "admin.cluster",
    "log": "log",
    "backup": "backup",
    "restore": "restore",
    "script": "script",
}


class LazyGroup(click.Group):
    def __init__(self, name: str, package: str, modules: dict[str, str], **options: Any) -> None:
        """`modules` has, for each command, the module in `package` that defines it."""
        super().__init__(name, **options)
        self._package = package
        self._modules = modules

    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows, click would expand `*`, `~` and `$NAME` even in a quoted key or header.
        return super().main(*arguments, windows_expand_args=False, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return None
        gc.disable()  # Imports make many objects and no garbage.
        try:
            module = import_module(f"{self._package}.{self._modules[cmd_name]}")
            command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        finally:
            gc.freeze()
            gc.enable()
        return command


@click.group(
    cls=LazyGroup,
    package=__name__,
    modules=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="klamm")
def main() -> None:
    """A broker that speaks Apache Kafka's wire protocol."""
    # Health checks, `docker exec` and a service's own entry point skip the image's.
    if "KLAMM_IN_CONTAINER" in os.environ:
        from .container.user import leave_root

        leave_root()
