"""What 1,000 ACLs cost Klamm, on the smallest Produce, where a check weighs the most.

Two brokers take short turns: one with no authorizer, and one where the client is no super user.
"""

import contextlib

from harness.brokers import KLAMM
from harness.wire import Wire
from klamm.broker.config.keys.security import STANDARD_AUTHORIZER
from klamm.protocol.acl import Operation, PatternType, Permission, ResourceType
from klamm.protocol.messages.create_acls import CREATE_ACLS, AclCreation, CreateAclsRequest

from ..bench import new_cluster, scratch_topic
from ..measures import Meter, less
from ..replay import Load, producing
from ..report import NO_SYNC

ACLS = 1000
TURNS = 20
REQUESTS = 2000


def allow(user, name, pattern):
    return AclCreation(
        resource_type=ResourceType.TOPIC,
        resource_name=name,
        resource_pattern_type=pattern,
        principal=f"User:{user}",
        host="*",
        operation=Operation.ALL,
        permission_type=Permission.ALLOW,
    )


def run(bench):
    if KLAMM not in bench.kinds:
        return
    # No ACL names the cluster, so the client may make the ACLs.
    guard = {"authorizer.class.name": STANDARD_AUTHORIZER, "allow.everyone.if.no.acl.found": True}
    patterns = (PatternType.LITERAL, PatternType.PREFIXED)
    acls = [allow(f"user-{n}", f"topic-{n}", patterns[n % 2]) for n in range(ACLS - 1)]
    acls.append(allow("ANONYMOUS", "*", PatternType.LITERAL))
    with new_cluster(KLAMM, NO_SYNC) as plain, new_cluster(KLAMM, NO_SYNC, 1, guard) as guarded:
        with Wire(guarded.node()) as wire:
            created = wire.call(CREATE_ACLS, CreateAclsRequest(creations=acls))
        assert not any(each.error_code for each in created.results)
        bench.alone(f"Replayed Produce under {ACLS:,} ACLs", lambda: trial(bench, plain, guarded))


def trial(bench, plain, guarded):
    load, cpu, count = Load(), {plain: 0.0, guarded: 0.0}, bench.scaled(REQUESTS)
    with contextlib.ExitStack() as stack:
        replays = {}
        for cluster in cpu:
            topic = stack.enter_context(scratch_topic(cluster))
            replay = producing(cluster, topic, load, load.batch())
            replays[cluster] = replay, stack.enter_context(replay.connected())
        for _ in range(TURNS):
            for cluster, (replay, sockets) in replays.items():
                with Meter(cluster) as meter:
                    replay.run(sockets, 600, count)
                cpu[cluster] += meter.broker_cpu
    return {
        less("broker CPU µs/request"): cpu[guarded] / TURNS / count * 1e6,
        less("broker CPU, as % of that with no authorizer"): 100 * cpu[guarded] / cpu[plain],
    }
