"""Feature levels (KIP-584). Ours are fixed, at those of the release that the broker is like."""

from ...protocol.acl import Operation
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.update_features import (
    UPDATE_FEATURES,
    UpdatableFeatureResult,
    UpdateFeaturesRequest,
    UpdateFeaturesResponse,
)
from .access import OnCluster
from .call import Call
from .registry import handles


def feature_levels(call: Call) -> dict[str, int]:
    return {name: level for name, (_, level) in call.broker.settings.release.features.items()}


@handles(UPDATE_FEATURES, needs=OnCluster(Operation.ALTER))
def update_features(call: Call, request: UpdateFeaturesRequest) -> UpdateFeaturesResponse:
    levels = feature_levels(call)
    for update in request.feature_updates:
        level = levels.get(update.feature, 0)
        if update.max_version_level != level:
            raise KafkaError(
                ErrorCode.INVALID_UPDATE_VERSION,
                f"Invalid update version {update.max_version_level} for feature"
                f" {update.feature[:100]!r}. This broker supports only level {level}.",
            )
    results = [
        UpdatableFeatureResult(feature=update.feature, error_message=None)
        for update in request.feature_updates
    ]
    return UpdateFeaturesResponse(error_message=None, results=results)
