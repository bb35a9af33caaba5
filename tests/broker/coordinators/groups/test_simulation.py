"""Groups under faults of members, brokers and the network. GROUP_SEEDS=200 runs more seeds."""

import os

import pytest
import trio
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH
from support import group_requests as build
from support.group_machine import check_shards, groups_on
from support.group_members import SETTINGS, Cooperative, Eager, Modern, Team
from support.simulated import open_cluster, run_simulation

OFFSETS = "__consumer_offsets"
KINDS = {
    "classic": [Eager, Cooperative],
    "consumer": [Modern],
    "mixed": [Eager, Cooperative, Modern, Modern],
}


async def change_members(team, kinds, nursery):
    random = team.random
    if team.members and (len(team.members) >= 5 or random.random() < 0.45):
        await random.choice(team.members).end(politely=random.random() < 0.6)
    else:
        free = [name for name in "ab" if all(each.instance_id != name for each in team.members)]
        team.start(nursery, random.choice(kinds), random.choice([None, None, *free]))


async def disturb_a_broker(cluster):
    random = cluster.random
    broker = random.choice(cluster.running)
    fault = random.choice(["stop", "crash", "power_cut", "isolate"])
    if fault == "isolate":
        cluster.network.isolate(broker.name)
        await trio.sleep(random.uniform(1, 12))
        cluster.network.heal()
    else:
        await getattr(broker, fault)()
        await trio.sleep(random.uniform(0, 10))
        await broker.start()


async def check_offsets(cluster, team):
    coordinator = await cluster.leader(
        OFFSETS, cluster.running[0].services.groups.partition_of(team.group)
    )
    for (topic, index), (acknowledged, unknown) in team.commits.items():
        response = await coordinator.request(
            OFFSET_FETCH, build.fetch(team.group, topic, [index]), 9
        )
        assert build.offsets_in(response)[index] in acknowledged | unknown


async def scenario(seed):
    brokers = 1 if seed % 4 == 3 else 3
    settings = SETTINGS | {"offsets.topic.num.partitions": "3", "min.insync.replicas": "2"}
    async with open_cluster(brokers, settings, seed=seed) as cluster:
        await cluster.create_topic("early", 7)
        teams = [Team(cluster, name, ("early", "late")) for name in KINDS]

        async def churn(team, nursery):
            for _ in range(16):
                await change_members(team, KINDS[team.group], nursery)
                await trio.sleep(cluster.random.expovariate(1 / 3))
            if not team.members:
                await change_members(team, KINDS[team.group], nursery)

        async with trio.open_nursery() as members:
            async with trio.open_nursery() as faults:
                for team in teams:
                    team.loss = 0.03
                    faults.start_soon(churn, team, members)
                for round in range(4):
                    await trio.sleep(cluster.random.uniform(0, 10))
                    if round == 1:
                        await cluster.create_topic("late", 5)
                    await disturb_a_broker(cluster)
            for team in teams:
                team.loss = 0
            await cluster.until(lambda: all(team.is_settled() for team in teams))
            await trio.sleep(30)  # By now the dead have been dropped, and nothing more may move.
            shares = [member.owned for team in teams for member in team.members]
            await trio.sleep(10)
            assert all(team.is_settled() for team in teams)
            assert shares == [member.owned for team in teams for member in team.members]
            groups = [g for each in cluster.running for g in groups_on(each)]
            assert sorted((g.id, g.state, len(g.members)) for g in groups) == [
                (team.group, "Stable", len(team.members)) for team in teams
            ]
            members.cancel_scope.cancel()
        for team in teams:
            await check_offsets(cluster, team)
        check_shards(cluster)


@pytest.mark.parametrize("seed", range(int(os.environ.get("GROUP_SEEDS", 4))))
def test_no_partition_has_two_owners_and_every_group_settles(seed):
    run_simulation(scenario, seed, seed=seed)
