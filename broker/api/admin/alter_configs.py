"""Changing the settings of topics, groups and brokers."""

from collections import Counter
from collections.abc import Sequence

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import alter_configs as legacy
from ....protocol.messages import incremental_alter_configs as incremental
from ...config import Settings
from ...config.changes import Action, Edit, check_edits, edited
from ...config.listener_changes import of_listeners
from ...controller.configs import alter_configs
from ...metadata.image import ConfigKind, Image
from ...metadata.records import Decision
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import handles
from .config_resources import BROKER_LOGGER, authorized_kind
from .loggers import alter_loggers

Change = tuple[int, str, Sequence[Edit]]
"""A resource's type and name, and the edits to its settings."""


@handles(legacy.ALTER_CONFIGS, needs=PER_ITEM)
async def replace_configs(
    caller: Caller, request: legacy.AlterConfigsRequest
) -> legacy.AlterConfigsResponse:
    changes = [
        (r.resource_type, r.resource_name, [(c.name, Action.SET, c.value) for c in r.configs])
        for r in request.resources
    ]
    outcomes = await _alter_each(caller, changes, request.validate_only, replace_all=True)
    responses = [
        legacy.AlterConfigsResourceResponse(
            resource_type=kind, resource_name=name, error_code=code, error_message=message
        )
        for kind, name, code, message in outcomes
    ]
    return legacy.AlterConfigsResponse(responses=responses)


@handles(incremental.INCREMENTAL_ALTER_CONFIGS, needs=PER_ITEM)
async def edit_configs(
    caller: Caller, request: incremental.IncrementalAlterConfigsRequest
) -> incremental.IncrementalAlterConfigsResponse:
    changes = [
        (
            r.resource_type,
            r.resource_name,
            [(c.name, c.config_operation, c.value) for c in r.configs],
        )
        for r in request.resources
    ]
    outcomes = await _alter_each(caller, changes, request.validate_only, replace_all=False)
    responses = [
        incremental.AlterConfigsResourceResponse(
            resource_type=kind, resource_name=name, error_code=code, error_message=message
        )
        for kind, name, code, message in outcomes
    ]
    return incremental.IncrementalAlterConfigsResponse(responses=responses)


async def _alter_each(
    caller: Caller, changes: Sequence[Change], validate_only: bool, *, replace_all: bool
) -> list[tuple[int, str, ErrorCode, str | None]]:
    """Changes each resource as a whole or not at all, and says how it went."""
    mentions = Counter((resource_type, name) for resource_type, name, _ in changes)
    outcomes: list[tuple[int, str, ErrorCode, str | None]] = []
    for resource_type, name, edits in changes:
        try:
            if mentions[resource_type, name] > 1:
                raise KafkaError(
                    ErrorCode.INVALID_REQUEST, "Each resource must appear at most once."
                )
            await _alter(caller, (resource_type, name, edits), validate_only, replace_all)
            outcomes.append((resource_type, name, ErrorCode.NONE, None))
        except KafkaError as error:
            outcomes.append((resource_type, name, error.code, error.message))
    return outcomes


async def _alter(caller: Caller, change: Change, validate_only: bool, replace_all: bool) -> None:
    resource_type, name, edits = change
    settings, cluster = caller.broker.settings, caller.broker.cluster
    check_edits(edits)  # Before the caller's rights, as in Kafka.
    if resource_type == BROKER_LOGGER and not replace_all:
        caller.check_on_cluster(Operation.ALTER_CONFIGS)
        alter_loggers(name, settings.node_id, edits, validate_only)
        return
    if resource_type == ConfigKind.BROKER and _validates_before_denying(caller):
        alter_configs(
            cluster.image, settings, ConfigKind.BROKER, name, edits, replace_all=replace_all
        )
    kind = authorized_kind(caller, Operation.ALTER_CONFIGS, resource_type, name)

    def decide(image: Image) -> Decision[None]:
        decision = alter_configs(image, settings, kind, name, edits, replace_all=replace_all)
        return Decision(None) if validate_only else decision

    kept, dropped = ({}, settings.per_broker) if replace_all else (settings.per_broker, {})
    touched = {**dropped, **{key: "" for key, _, _ in edits}}
    if not (kind is ConfigKind.BROKER and name and of_listeners(touched)):
        await cluster.propose(decide)
        return
    listeners = caller.broker.listeners()
    edits = listeners.sealed(edits)
    decide(cluster.image)  # Check the edits themselves before trying them on the listeners.
    await listeners.check(edited(kept, edits, Settings.KEYS))
    if not validate_only:
        await cluster.propose(decide)
        await listeners.follow()


def _validates_before_denying(caller: Caller) -> bool:
    validates_first = caller.broker.settings.behaviour.validates_configs_before_rights
    return validates_first and not caller.may_on_cluster(Operation.ALTER_CONFIGS)
