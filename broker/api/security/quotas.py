"""AlterClientQuotas and DescribeClientQuotas."""

import math
from collections import Counter

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import alter_client_quotas as alter
from ....protocol.messages import describe_client_quotas as describe
from ...config.values import INT_MAX, LONG_MAX
from ...metadata.image import Image
from ...metadata.records import Decision, QuotasChanged
from ...metadata.security import QuotaEntity
from ...security.quotas import (
    CLIENT_ID,
    CONNECTION_RATE,
    FETCH_RATE,
    IP,
    MUTATION_RATE,
    PRODUCE_RATE,
    REQUEST_TIME,
    USER,
    plain_address,
)
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles

MOST_ENTITIES = 100_000
EXACT, _DEFAULT, SPECIFIED = range(3)
# Each key's largest value, if that must be a whole number.
_CLIENT_KEYS = {
    PRODUCE_RATE: LONG_MAX,
    FETCH_RATE: LONG_MAX,
    REQUEST_TIME: None,
    MUTATION_RATE: None,
}
_ADDRESS_KEYS = {CONNECTION_RATE: INT_MAX}


def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_REQUEST, message)


def _failed(entity: list[alter.EntityData], error: KafkaError) -> alter.ResponseEntryData:
    return alter.ResponseEntryData(
        error_code=error.code, error_message=error.message, entity=entity
    )


@handles(
    alter.ALTER_CLIENT_QUOTAS,
    needs=OnCluster(Operation.ALTER_CONFIGS),
    refuse=lambda caller, request, error: alter.AlterClientQuotasResponse(
        entries=[_failed(entry.entity, error) for entry in request.entries]
    ),
)
async def alter_quotas(
    caller: Caller, request: alter.AlterClientQuotasRequest
) -> alter.AlterClientQuotasResponse:
    entries = request.entries
    takes_any = caller.broker.settings.behaviour.stores_quotas_without_effect
    counts = Counter(map(_entity, entries))
    response, records = alter.AlterClientQuotasResponse(), []
    firsts: dict[QuotaEntity, list[alter.OpData]] = {}
    for each in entries:
        firsts.setdefault(_entity(each), each.ops)
    for entity, operations in firsts.items():
        named = _named(entity)
        try:
            changes = _valid_changes(_valid_entity(entity), operations, takes_any)
            records.append(QuotasChanged(entity, changes))
            if counts[entity] > 1:  # As on Kafka, the first entry still takes effect.
                raise _invalid("Ignoring duplicate entity")
            response.entries.append(alter.ResponseEntryData(error_message=None, entity=named))
        except KafkaError as error:
            response.entries.append(_failed(named, error))

    def decide(image: Image) -> Decision[None]:
        new = sum(record.entity not in image.quotas for record in records)
        if len(image.quotas) + new > MOST_ENTITIES:
            raise KafkaError(ErrorCode.POLICY_VIOLATION, "There are too many quotas")
        return Decision(None, () if request.validate_only else records)

    await caller.broker.cluster.propose(decide)
    return response


def _entity(entry: alter.EntryData) -> QuotaEntity:
    return tuple(sorted({each.entity_type: each.entity_name for each in entry.entity}.items()))


def _named(entity: QuotaEntity) -> list[alter.EntityData]:
    return [alter.EntityData(entity_type=kind, entity_name=name) for kind, name in entity]


def _valid_entity(entity: QuotaEntity) -> QuotaEntity:
    if [kind for kind, _ in entity] not in ([USER], [CLIENT_ID], [CLIENT_ID, USER], [IP]):
        raise _invalid("A quota is for a user, a client id, both, or an address")
    for kind, name in entity:
        if name == "":
            raise _invalid(f"Empty {kind} not supported")
        if kind == IP and name is not None:
            try:
                plain_address(name)
            except ValueError:
                raise _invalid(f"{name[:100]!r} is not a valid IP address") from None
    return entity


def _valid_changes(
    entity: QuotaEntity, operations: list[alter.OpData], takes_any: bool
) -> dict[str, float | None]:
    keys = _ADDRESS_KEYS if entity[0][0] == IP else _CLIENT_KEYS
    changes: dict[str, float | None] = {}
    for each in operations:
        if each.key in changes:
            raise _invalid(f"Duplicate quota key {each.key[:100]!r}")
        if each.remove:
            changes[each.key] = None
        elif each.key not in keys:
            raise _invalid(f"Invalid configuration key {each.key[:100]!r}")
        elif not math.isfinite(each.value) or (each.value <= 0 and not takes_any):
            raise _invalid(f"Quota {each.key} must be greater than 0")
        elif (most := keys[each.key]) and (not 0 <= each.value <= float(most) or each.value % 1):
            raise _invalid(f"{each.key} must be a whole number up to {most}")
        else:
            changes[each.key] = each.value
    return changes


@handles(
    describe.DESCRIBE_CLIENT_QUOTAS,
    needs=OnCluster(Operation.DESCRIBE_CONFIGS),
    refuse=lambda caller, request, error: describe.DescribeClientQuotasResponse(
        error_code=error.code, error_message=error.message, entries=None
    ),
)
def describe_quotas(
    caller: Caller, request: describe.DescribeClientQuotasRequest
) -> describe.DescribeClientQuotasResponse:
    _check_filter(request.components)
    return describe.DescribeClientQuotasResponse(
        entries=[
            describe.EntryData(
                entity=[
                    describe.EntityData(entity_type=kind, entity_name=name) for kind, name in entity
                ],
                values=[describe.ValueData(key=key, value=rate) for key, rate in rates.items()],
            )
            for entity, rates in caller.broker.cluster.image.quotas.items()
            if _matches(dict(entity), request)
        ]
    )


def _check_filter(components: list[describe.ComponentData]) -> None:
    kinds = [each.entity_type for each in components]
    if "" in kinds or len(set(kinds)) < len(kinds) or (IP in kinds and len(kinds) > 1):
        raise _invalid("Invalid entity filter component combination")
    for each in components:
        if each.entity_type not in (USER, CLIENT_ID, IP):
            message = f"Unsupported entity type {each.entity_type[:100]!r}"
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION, message)
        if each.match_type not in (EXACT, _DEFAULT, SPECIFIED):
            raise _invalid(f"Unknown match type {each.match_type}")
        if (each.match_type == EXACT) == (each.match is None):
            raise _invalid("An exact match, and only that, needs a match string")


def _matches(names: dict[str, str | None], request: describe.DescribeClientQuotasRequest) -> bool:
    if request.strict and len(names) != len(request.components):
        return False
    return all(
        each.entity_type in names
        and (each.match_type == SPECIFIED or names[each.entity_type] == each.match)
        for each in request.components
    )
