"""The options by which a command reaches a schema registry."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click
import trio
from click.core import ParameterSource

if TYPE_CHECKING:
    from ...client.registry import RegistryClient
    from ...formats.catalog import Catalog

DEFAULT_URL = "http://localhost:8081"

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class RegistryOptions(NamedTuple):
    """Nothing is imported for the registry until it is used."""

    url: str | None
    is_explicit: bool  # given on the command line, and not by the environment
    login: str | None
    token: str | None
    ca_file: str | None

    def client(self) -> "RegistryClient":
        from ...client.registry import RegistryClient

        url = self.url or DEFAULT_URL
        return RegistryClient(url, login=self.login, token=self.token, ca_file=self.ca_file)

    def catalog(self) -> "Catalog":
        from ...formats.catalog import Catalog

        return Catalog(self.client(), trio.to_thread.run_sync)


def registry_options(purpose: str) -> Decorator:
    """Gives a command its `registry` argument."""

    def option(name: str, variable: str, metavar: str, help: str) -> Decorator:
        variable = f"SCHEMA_REGISTRY_{variable}"
        return click.option(name, envvar=variable, show_envvar=True, metavar=metavar, help=help)

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @option("--registry", "URL", "URL", purpose)
        @option("--registry-login", "LOGIN", "USER:PASSWORD", "A login for the registry.")
        @option("--registry-token", "TOKEN", "TOKEN", "A bearer token for the registry.")
        @option("--registry-ca", "CA", "FILE", "The certificates to trust the registry by.")
        @functools.wraps(command)
        def run(
            registry: str | None,
            registry_login: str | None,
            registry_token: str | None,
            registry_ca: str | None,
            **arguments: object,
        ) -> Any:
            source = click.get_current_context().get_parameter_source("registry")
            explicit = bool(registry) and source is ParameterSource.COMMANDLINE
            given = RegistryOptions(registry, explicit, registry_login, registry_token, registry_ca)
            return command(registry=given, **arguments)

        return run

    return decorate
