"""A thread of a Kafka Streams application, as the broker sees it."""

from klamm.protocol.messages import streams_group_heartbeat as wire

from .group_requests import REBALANCE_MS, nested


def subtopology(id, *sources, reads=(), writes=(), logs=(), joined=False):
    """`reads` holds repartition topics: a name, or a name and its number of partitions."""
    reads = [(each, 0) if isinstance(each, str) else each for each in reads]
    everything = wire.CopartitionGroup(
        source_topics=list(range(len(sources))), repartition_source_topics=list(range(len(reads)))
    )
    compacted = [wire.KeyValue(key="cleanup.policy", value="compact")]
    return wire.Subtopology(
        subtopology_id=id,
        source_topics=list(sources),
        repartition_source_topics=[wire.TopicInfo(name=n, partitions=count) for n, count in reads],
        repartition_sink_topics=list(writes),
        state_changelog_topics=[wire.TopicInfo(name=n, topic_configs=compacted) for n in logs],
        copartition_groups=[everything] if joined else [],
    )


def tasks_in(listed):
    return {(each.subtopology_id, index) for each in listed for index in each.partitions}


def _listed(tasks):
    return [wire.TaskIds(subtopology_id=id, partitions=own) for id, own in nested(tasks)]


class Thread:
    """`send` takes a heartbeat and returns the response. The thread does as it is told."""

    def __init__(self, send, group, id, *subtopologies, **profile):
        self.send, self.group, self.id = send, group, id
        self.profile = {
            "topology": wire.Topology(subtopologies=list(subtopologies)),
            "rebalance_timeout_ms": REBALANCE_MS,
            "process_id": f"process-of-{id}",
            "client_tags": [],
        } | profile
        self.epoch = self.endpoints_epoch = 0
        self.active, self.standby = set(), set()

    def request(self, epoch=None, **fields):
        epoch = self.epoch if epoch is None else epoch
        usual = {
            "group_id": self.group,
            "member_id": self.id,
            "member_epoch": epoch,
            "instance_id": self.profile.get("instance_id"),
            "endpoint_information_epoch": self.endpoints_epoch,
            "active_tasks": _listed(self.active if epoch else ()),
            "standby_tasks": _listed(self.standby if epoch else ()),
            "warmup_tasks": [],
        }
        return wire.StreamsGroupHeartbeatRequest(**usual | ({} if epoch else self.profile) | fields)

    def heartbeat(self, epoch=None, **fields):
        return self.follow(self.send(self.request(epoch, **fields)))

    def follow(self, response):
        if not response.error_code:
            self.epoch = response.member_epoch
            self.endpoints_epoch = response.endpoint_information_epoch
        if response.active_tasks is not None:
            self.active, self.standby = map(
                tasks_in, (response.active_tasks, response.standby_tasks)
            )
        return response


def statuses_in(response):
    return [wire.StatusCode(each.status_code).name for each in response.status]
