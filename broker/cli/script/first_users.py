"""kafka-storage format --add-scram: users that exist before the broker's first start."""

import os
import re
from collections.abc import Sequence

import click
import trio

from ....storage.identity import read_identity
from ...config import ConfigError, Settings
from ...host import real_host
from ...metadata.records import Decision, ScramCredentialChanged
from ...security.scram import HASHES, ITERATIONS, new_credential
from ..output import say
from ..starting import one_line_failures
from ..stopped import opened_offline
from ..variables import serves_settings

_FIELD = r'(name|password|iterations)=(?:"([^"]*)"|([^,]*))'


def add_first_users(file: str, cluster_id: str, users: Sequence[str], only_if_new: bool) -> None:
    records = list(map(_record, users))
    with one_line_failures():
        settings = serves_settings(file, {})
        if settings.zookeeper_connect:
            raise ConfigError("--add-scram is for a single broker. Use `klamm users set` instead.")
        if not settings.cluster_id:
            settings = settings.replace({"cluster.id": cluster_id})
        trio.run(_store, settings, records, only_if_new)


async def _store(
    settings: Settings, records: list[ScramCredentialChanged], only_if_new: bool
) -> None:
    host = real_host()
    # Users may have changed since, and one who was deleted must not come back.
    if read_identity(host.disk, os.path.abspath(settings.data_dir)):
        if not only_if_new:
            raise ConfigError(f"{settings.data_dir} is already formatted. Give --ignore-formatted.")
        say("All of the log directories are already formatted.")
        return
    async with opened_offline(settings, host) as (_, _, cluster):
        await cluster.propose(lambda image: Decision(None, records))
    say(f"Formatted {settings.data_dir}.")


def _record(text: str) -> ScramCredentialChanged:
    mechanism, _, listed = text.partition("=")
    fields = {key: quoted or bare for key, quoted, bare in re.findall(_FIELD, listed[1:-1])}
    iterations = click.IntRange(ITERATIONS[0], ITERATIONS[-1])(
        fields.get("iterations", ITERATIONS[0])
    )
    is_whole = re.fullmatch(rf"\[{_FIELD}(?:, *{_FIELD})*\]", listed)
    if not (mechanism in HASHES and is_whole and fields.get("name") and fields.get("password")):
        raise click.UsageError("--add-scram takes SCRAM-SHA-512=[name=NAME,password=TEXT].")
    credential = new_credential(mechanism, fields["password"], iterations)
    return ScramCredentialChanged(fields["name"], mechanism, credential)
