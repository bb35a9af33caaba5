"""UpdateFeatures."""

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.update_features import (
    UPDATE_FEATURES,
    UpdatableFeatureResult,
    UpdateFeaturesRequest,
    UpdateFeaturesResponse,
)
from ...metadata.features import Supported, update_levels
from ...metadata.image import Image
from ...metadata.records import Decision
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles

# Kafka's tools name this when they set every feature for a release. Here it is always off.
_ABSENT = {"kraft.version": (0, 0)}


@handles(UPDATE_FEATURES, needs=OnCluster(Operation.ALTER))
async def update_features(caller: Caller, request: UpdateFeaturesRequest) -> UpdateFeaturesResponse:
    # As on Kafka's controller, version 0's allow_downgrade counts for nothing.
    updates = {
        each.feature: (each.max_version_level, each.upgrade_type)
        for each in request.feature_updates
    }
    supported = {**_ABSENT, **caller.broker.settings.release.features}
    if caller.broker.settings.behaviour.answers_each_feature:
        return UpdateFeaturesResponse(
            error_message=None,
            results=[_judge_alone(caller, supported, *each) for each in updates.items()],
        )

    def decide(image: Image) -> Decision[None]:
        decision = update_levels(image, supported, updates)
        return Decision(None) if request.validate_only else decision

    await caller.broker.cluster.propose(decide, request.timeout_ms)
    results = [UpdatableFeatureResult(feature=name, error_message=None) for name in updates]
    return UpdateFeaturesResponse(error_message=None, results=results)


def _judge_alone(
    caller: Caller, supported: Supported, name: str, update: tuple[int, int]
) -> UpdatableFeatureResult:
    """Before 4.0 each feature has its own answer. None of those releases' levels can change."""
    result = UpdatableFeatureResult(feature=name, error_message=None)
    try:
        if caller.broker.settings.behaviour.lacks_features:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "The feature is not supported.")
        update_levels(caller.broker.cluster.image, supported, {name: update})
    except KafkaError as error:
        result.error_code, result.error_message = error.code, error.message
    return result
