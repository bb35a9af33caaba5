"""The client's consumers share a topic, and take up where the group left off."""

from ..scene import expect, numbered, until, values
from .registry import scenario

PARTITIONS = 4


def settled(scene, group: str, members: int, partitions: int = PARTITIONS) -> dict:
    """The group's description, once every member has a share and every partition an owner."""

    def ask():
        found = scene.observer.describe_group(group=group)
        shares = found["shares"]
        assert found["state"] == "STABLE" and len(shares) == members and all(shares), found
        assert sorted(index for share in shares for index in share) == [*range(partitions)], found
        return found

    return until(ask, f"a group of {members} to settle")


@scenario("commit and resume")
def resume(scene, **options):
    topic, group, sent = scene.topic(), scene.name(), numbered("record", 10)
    scene.write(topic, sent)
    first = scene.client.reader(topic, group, **options)
    expect(values(first.through("record-9")), values(sent), "the first member's records")
    with first.paused():
        first.consumer.commit(offsets=[(0, 6)])
    scene.await_offsets(group, topic, [6])
    first.close()
    if options:
        found = scene.observer.describe_group(group=group)["instances"]
        expect(found, [options["instance_id"]], "the members, while the static one is away")
    second = scene.client.reader(topic, group, **options)
    expect(values(second.through("record-9")), values(sent[6:]), "the second member's records")


scenario("static member", "static members", instance_id="always-me")(resume)


@scenario("rebalance", rebalancing="eager")
def rebalance(scene, rebalancing):
    topic, group = scene.topic(PARTITIONS), scene.name()
    producer = scene.witness.producer(topic)

    def share_out(turn: int, *readers) -> None:
        """Each new record reaches one member, and no old one comes again."""
        found = settled(scene, group, len(readers))
        expect(found["type"], "CONSUMER" if rebalancing == "server" else "CLASSIC", "the protocol")
        expect("cooperative" in found["assignor"], rebalancing == "cooperative", "cooperative")
        sent = [numbered(f"{turn}-{index}", 5) for index in range(PARTITIONS)]
        for index, batch in enumerate(sent):
            producer.send(partition=index, records=batch)
        wanted = [value for batch in sent for value in values(batch)]

        def read() -> list[str]:
            for reader in readers:
                reader.check()
            return sorted(value for reader in readers for value in values(reader.records))

        until(lambda: set(read()) >= set(wanted), f"the records of turn {turn}")
        expect(read(), wanted, f"the records of turn {turn}")
        shares = sorted(sorted(dict(reader.positions())) for reader in readers)
        expect(shares, found["shares"], "the partitions that each member read")
        for reader in readers:
            reader.commit()
            reader.records.clear()
        scene.await_offsets(group, topic, [5 * turn] * PARTITIONS)

    first = scene.client.reader(topic, group, rebalancing=rebalancing)
    share_out(1, first)
    second = scene.client.reader(topic, group, rebalancing=rebalancing)
    share_out(2, first, second)
    first.close()
    share_out(3, second)


scenario("cooperative rebalance", "cooperative", rebalancing="cooperative")(rebalance)
scenario("KIP-848 rebalance", "server assignment", rebalancing="server")(rebalance)
