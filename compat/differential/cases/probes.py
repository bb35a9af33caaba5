"""What tools and health checks ask in order to learn which broker they have before them."""

from harness.wire import Wire
from klamm.protocol.errors import ErrorCode

from ..messages import apis, declared, plain, shape_of
from ..sequences.rights import GUEST
from ..steps import NEWEST, new_topic, versions
from . import case

TOPIC, BROKER = 2, 4
METADATA_LOG = "__cluster_metadata"


@case(old_versions=True)
def delegation_tokens_without_a_secret(twin):
    owners = (("User", ""), ("User", None), ("User", GUEST), ("User", "other"), ("Group", "other"))
    for caller in (twin, twin.logged_in(GUEST), twin.logged_in("admin")):
        for version in versions(twin, apis.CreateDelegationToken):
            for kind, name in owners:
                for kinds in ([], ["User"], ["User", "Group"]):
                    reply = caller.ask(
                        apis.CreateDelegationToken,
                        version,
                        owner_principal_type=kind,
                        owner_principal_name=name,
                        renewers=[{"principal_type": k, "principal_name": "r"} for k in kinds],
                    )
                    assert reply.error_code
        for api in (apis.RenewDelegationToken, apis.ExpireDelegationToken):
            for version in versions(twin, api):
                assert caller.ask(api, version, hmac=b"token").error_code
        for version in versions(twin, apis.DescribeDelegationToken):
            for asked in (None, [], [{"principal_type": "User", "principal_name": GUEST}]):
                assert caller.ask(apis.DescribeDelegationToken, version, owners=asked).error_code


@case(releases=("3.9", "4.4"))
def the_quorum(twin):
    def topic(name, *indexes):
        return {"topic_name": name, "partitions": [{"partition_index": n} for n in indexes]}

    log, guest = topic(METADATA_LOG, 0), twin.logged_in(GUEST)
    wrong = [topic("other", 0), *(topic(METADATA_LOG, *each) for each in ([], [1], [0, 0]))]
    for version in versions(twin, apis.DescribeQuorum):
        [described] = twin.ask(apis.DescribeQuorum, version, topics=[log]).topics
        assert described.partitions[0].leader_id == 1
        for topics in ([], [log, log], *([each] for each in wrong)):
            twin.ask(apis.DescribeQuorum, version, topics=topics)
        denied = guest.ask(apis.DescribeQuorum, version, topics=[log])
        assert denied.error_code == ErrorCode.CLUSTER_AUTHORIZATION_FAILED


@case
def a_topic_that_metadata_creates(twin):
    for version in versions(twin, apis.Metadata):
        asked = [{"name": twin.name(f"new{version}")}]
        for _ in range(2):
            twin.ask(apis.Metadata, version, topics=asked, include_topic_authorized_operations=True)


@case(releases=NEWEST)
def the_order_of_named_settings(twin):
    topic, api = new_topic(twin).name, apis.DescribeConfigs
    [whole] = twin.ask(api, resources=[{"resource_type": TOPIC, "resource_name": topic}]).results
    of_broker = ["num.partitions", "log.retention.ms", "message.max.bytes", "broker.rack"]
    for kind, name, keys in (
        (TOPIC, topic, sorted(each.name for each in whole.configs)),
        (BROKER, "1", of_broker),
    ):
        shape = shape_of(api.request, 4)
        asked = {"resource_type": kind, "resource_name": name, "configuration_keys": keys}
        request = declared(shape, plain(shape, {"resources": [asked]}))

        def order(node, request=request):
            with Wire(node) as wire:
                return [each.name for each in wire.call(api, request, 4).results[0].configs]

        assert len(twin.on_each(order)) == len(keys)
