"""What DescribeConfigs says of a resource."""

from klamm.protocol.messages.describe_configs import (
    DESCRIBE_CONFIGS,
    DescribeConfigsRequest,
    DescribeConfigsResource,
)

DEFAULT_SOURCE = 5


def described(wire, kind, name):
    resource = DescribeConfigsResource(resource_type=kind, resource_name=name)
    request = DescribeConfigsRequest(resources=[resource], include_synonyms=True)
    return {each.name: each for each in wire.call(DESCRIBE_CONFIGS, request).results[0].configs}


def default_of(entry):
    if entry.config_source == DEFAULT_SOURCE:
        return entry.value
    return next((each.value for each in entry.synonyms if each.source == DEFAULT_SOURCE), None)
