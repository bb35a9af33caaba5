"""Listing and changing the quotas of users, client ids and addresses."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from ...protocol.messages import alter_client_quotas as alter
from ...protocol.messages import describe_client_quotas as describe
from .client import ClusterClient, CommandError, check

#: Whom a quota is for: a name under "user", "client-id" or both, or under "ip".
#: None in place of a name stands for each that has no quota of its own.
Entity = Mapping[str, str | None]


class Quota(Struct):
    entity: Entity
    limits: dict[str, float]


async def list_quotas(client: ClusterClient) -> list[Quota]:
    request = describe.DescribeClientQuotasRequest()
    response = await client.request(None, describe.DESCRIBE_CLIENT_QUOTAS, request)
    check(response)
    quotas = [
        Quota(
            dict(sorted(((it.entity_type, it.entity_name) for it in entry.entity), reverse=True)),
            dict(sorted((it.key, it.value) for it in entry.values)),
        )
        for entry in response.entries or ()
    ]
    return sorted(quotas, key=lambda it: [(kind, name or "") for kind, name in it.entity.items()])


async def change_quotas(
    client: ClusterClient,
    entity: Entity,
    limits: Mapping[str, float | str],
    unset: Sequence[str] = (),
    dry_run: bool = False,
) -> None:
    """Limits that are not named stay as they are."""
    entry = alter.EntryData(
        entity=[alter.EntityData(entity_type=k, entity_name=name) for k, name in entity.items()],
        ops=[
            *(alter.OpData(key=key, value=_number(key, value)) for key, value in limits.items()),
            *(alter.OpData(key=key, remove=True) for key in unset),
        ],
    )
    request = alter.AlterClientQuotasRequest(entries=[entry], validate_only=dry_run)
    check((await client.request(None, alter.ALTER_CLIENT_QUOTAS, request)).entries[0])


def _number(key: str, value: float | str) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except ValueError:
        pass
    raise CommandError(f"{key} must be a number, not {value!r}.")
