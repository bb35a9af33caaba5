"""UpdateFeatures."""

from ...protocol.acl import Operation
from ...protocol.messages.update_features import (
    UPDATE_FEATURES,
    UpdatableFeatureResult,
    UpdateFeaturesRequest,
    UpdateFeaturesResponse,
)
from ..metadata.features import update_levels
from ..metadata.image import Image
from ..metadata.records import Decision
from .access import OnCluster
from .call import Call
from .registry import handles

# Kafka's tools name these when they set every feature for a release. Here they are always off.
_ABSENT = {"kraft.version": (0, 0), "streams.version": (0, 0)}


@handles(UPDATE_FEATURES, needs=OnCluster(Operation.ALTER))
async def update_features(call: Call, request: UpdateFeaturesRequest) -> UpdateFeaturesResponse:
    # As on Kafka's controller, version 0's allow_downgrade counts for nothing.
    updates = {
        each.feature: (each.max_version_level, each.upgrade_type)
        for each in request.feature_updates
    }
    supported = {**_ABSENT, **call.broker.settings.release.features}

    def decide(image: Image) -> Decision[None]:
        decision = update_levels(image, supported, updates)
        return Decision(None) if request.validate_only else decision

    await call.broker.cluster.propose(decide, request.timeout_ms)
    results = [UpdatableFeatureResult(feature=name, error_message=None) for name in updates]
    return UpdateFeaturesResponse(error_message=None, results=results)
