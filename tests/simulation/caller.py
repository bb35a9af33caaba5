"""A client on a machine of its own. It takes no answer for granted."""

import trio
from klamm.broker.cluster.connection import BrokerConnection
from klamm.protocol.messages import fetch, list_offsets, produce
from klamm.protocol.records import iter_batches, iter_records

PATIENCE = 2.0
LATEST = -1


class Caller:
    def __init__(self, world, name):
        self.world = world
        self.name = name
        self._network = world.network.interface(name)
        self._clients = {}
        self._epochs = {}

    async def call(self, node, api, request, version=None, patience=PATIENCE):
        """The response, or None if its fate is unknown."""
        responses = await self.pipeline(node, api, [request], version, patience)
        return responses[0] if responses else None

    async def pipeline(self, node, api, requests, version=None, patience=PATIENCE):
        """Sends all before reading any, and returns those responses that come."""
        version = api.versions[-1] if version is None else version
        responses = []
        with trio.move_on_after(patience):
            try:
                # Taken out, so that one caller can have several calls under way.
                client = self._clients.pop(node, None)
                if client is None or not client.still_open():
                    client = BrokerConnection(
                        await self._network.connect(*self.world.address(node)), self.name
                    )
                for sent in [await client.send(api, each, version) for each in requests]:
                    responses.append(await client.receive(api, version, sent))
                if self._clients.setdefault(node, client) is not client:
                    client.close()
            except OSError:
                pass
        self.world.note(self.name, node, api.name, len(responses))
        return responses

    def hang_up(self):
        while self._clients:
            self._clients.popitem()[1].close()

    async def find_leader(self, topic, index):
        """Any broker that believes itself the leader, deposed or not: its id, the topic's id and
        the leader epoch. Like a real client, it never returns to an earlier epoch."""
        while True:
            claims = [
                (node, topic_id, epoch)
                for node, topic_id, epoch in self.world.claims(topic, index)
                if epoch >= self._epochs.get((topic_id, index), 0)
            ]
            if claims:
                _, topic_id, epoch = claim = self.world.random.choice(claims)
                self._epochs[topic_id, index] = epoch
                return claim
            await self.world.back_off()

    def learn_from(self, node, topic, index):
        """After a request that names no epoch: the broker may have answered in a later one."""
        image = self.world.image(node) or self.world.newest_image()
        known = image.topics[topic]
        key = known.id, index
        self._epochs[key] = max(self._epochs.get(key, 0), known.partitions[index].leader_epoch)

    async def produce(self, node, topic_id, index, batches, acks=-1, patience=PATIENCE):
        """The answers that come, for one request a batch."""
        requests = [
            produce.ProduceRequest(
                acks=acks,
                timeout_ms=int(patience * 750),
                topic_data=[
                    produce.TopicProduceData(
                        topic_id=topic_id,
                        partition_data=[produce.PartitionProduceData(index=index, records=batch)],
                    )
                ],
            )
            for batch in map(bytes, batches)
        ]
        responses = await self.pipeline(node, produce.PRODUCE, requests, patience=patience)
        answers = [each.responses[0].partition_responses[0] for each in responses]
        for answer in answers:
            if answer.error_code:
                assert answer.base_offset == -1, f"an error carries an offset: {answer}"
        return answers

    async def fetch(self, node, topic_id, index, offset, epoch=-1, max_bytes=1 << 20, **options):
        """The partition's answer, or None. `options` are fields of the request."""
        wanted = fetch.FetchPartition(
            partition=index,
            current_leader_epoch=epoch,
            fetch_offset=offset,
            partition_max_bytes=max_bytes,
        )
        topics = [fetch.FetchTopic(topic_id=topic_id, partitions=[wanted])]
        request = fetch.FetchRequest(topics=topics, min_bytes=1, **options)
        response = await self.call(node, fetch.FETCH, request)
        return response and response.responses[0].partitions[0]

    async def latest_offset(self, node, topic, index, epoch=-1):
        """None unless the broker names one."""
        wanted = list_offsets.ListOffsetsPartition(
            partition_index=index, current_leader_epoch=epoch, timestamp=LATEST
        )
        request = list_offsets.ListOffsetsRequest(
            replica_id=-1, topics=[list_offsets.ListOffsetsTopic(name=topic, partitions=[wanted])]
        )
        response = await self.call(node, list_offsets.LIST_OFFSETS, request)
        answer = response and response.topics[0].partitions[0]
        return answer.offset if answer and not answer.error_code else None

    async def read_all(self, topic, index, node=None):
        """After healing: every record of the partition, by default from its leader."""
        leader, topic_id, _ = await self.find_leader(topic, index)
        node = leader if node is None else node
        replica = self.world.replica(node, topic, index)
        offset, records = replica.log.start_offset, []
        while offset < replica.log.end_offset:
            answer = await self.fetch(node, topic_id, index, offset)
            assert answer and answer.records, f"{topic}-{index} stops at {offset}: {answer}"
            records += records_in(answer.records, offset)
            offset = max(header.last_offset for header, _ in iter_batches(answer.records)) + 1
        return records


def records_in(data, first_offset=0):
    return [
        record
        for header, batch in iter_batches(data)
        if not header.is_control
        for record in iter_records(batch)
        if record.offset >= first_offset
    ]
