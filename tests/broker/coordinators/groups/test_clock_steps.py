"""Sessions are timed by the clock that neither a new date nor a sleep moves."""

import pytest
import trio
from support.group_machine import groups_on
from support.group_members import SESSION_S, SETTINGS, Eager, Modern, Team
from support.simulated import simulated


@pytest.mark.parametrize("kind", [Eager, Modern])
@pytest.mark.parametrize(
    ("event", "seconds"), [("step", 60), ("step", -3600), ("wake_from_sleep", 3600)]
)
@simulated(settings=SETTINGS)
async def test_live_members_stay_and_a_dead_one_goes(cluster, kind, event, seconds):
    await cluster.create_topic("t", 4)
    team, broker = Team(cluster, "g", ["t"]), cluster.brokers[1]
    async with trio.open_nursery() as nursery:
        members = [team.start(nursery, kind) for _ in range(4)]
        await cluster.until(team.is_settled)
        await trio.sleep(2 * SESSION_S)
        [group] = groups_on(broker)
        rebalances = list(group.history)

        getattr(broker.node.host.clock, event)(seconds)
        broker.services.groups.alarm.ring()  # As any other group's timer would make it.
        await trio.sleep(2 * SESSION_S)
        assert list(group.history) == rebalances

        await members[0].end(politely=False)
        getattr(broker.node.host.clock, event)(seconds)
        await cluster.until(lambda: len(group.members) == 3, timeout=SESSION_S + 1)
        nursery.cancel_scope.cancel()
