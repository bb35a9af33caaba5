"""Streams groups: topologies, the assignor, and the handing over of tasks."""

from collections import Counter
from random import Random

import pytest
from klamm.broker.coordinators.groups.streams import heartbeat as commands
from klamm.broker.coordinators.groups.streams.assignor import Candidate, assign_tasks
from klamm.broker.coordinators.groups.streams.tasks import ACTIVE, role_of, task_of
from klamm.broker.coordinators.groups.streams.topology import check_topology, plan
from klamm.protocol.errors import ErrorCode, KafkaError
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.streams_group_heartbeat import (
    STREAMS_GROUP_HEARTBEAT,
    Endpoint,
    KeyValue,
    TaskIds,
    Topology,
)
from support.group_machine import Caller, Coordinator
from support.simulated import simulated
from support.streams_requests import Thread, statuses_in, subtopology

STATEFUL = subtopology("0", "orders", logs=["log"])


def thread(coordinator, id, part=STATEFUL, **profile):
    def send(request):
        commands.check_heartbeat(request)
        return coordinator.run(commands.heartbeat, request, Caller())[0]

    return Thread(send, "g", id, part, **profile)


def refusal(member, *epoch, **fields):
    with pytest.raises(KafkaError) as caught:
        member.heartbeat(*epoch, **fields)
    return caught.value.code


def settled(*members):
    for member in members * 4:
        member.heartbeat()
    return members


def with_log(**settings):
    coordinator = Coordinator(**settings)
    coordinator.set_topic("log", 4)
    return coordinator


def test_a_repartition_topic_is_as_wide_as_the_widest_that_feeds_it():
    parts = [
        subtopology("0", reads=["second"], logs=["log"]),
        subtopology("1", "narrow", writes=["first", "own"]),
        subtopology("2", "wide", writes=["first"]),
        subtopology("3", reads=["first"], writes=["second"]),
        subtopology("4", reads=["own"]),
    ]
    missing = plan(Topology(subtopologies=parts), {"narrow": 2, "wide": 5}).missing
    counts = {each.name: each.partitions for each in missing}
    assert counts == {"first": 5, "second": 5, "log": 5, "own": 2}


def test_joined_repartition_topics_keep_their_count_when_a_source_grows():
    parts = [
        subtopology("0", "grown", writes=["left", "right"]),
        subtopology("1", reads=["left", "right"], joined=True),
    ]
    found = plan(Topology(subtopologies=parts), {"grown": 3, "left": 2, "right": 2})
    assert found.task_counts == {"0": 3, "1": 2}


@pytest.mark.parametrize(
    "parts",
    [
        [subtopology("0", "a"), subtopology("0", "b")],
        [subtopology("0")],
        [subtopology("0", "a"), subtopology("1", "a")],
        [subtopology("0", reads=["a"], writes=["a"])],
        [subtopology("0", "a", writes=["b"]), subtopology("1", reads=[("b", -1)])],
    ],
)
def test_a_topology_that_could_never_run_is_refused(parts):
    with pytest.raises(KafkaError) as caught:
        check_topology(Topology(subtopologies=parts))
    assert caught.value.code == ErrorCode.STREAMS_INVALID_TOPOLOGY


@pytest.mark.parametrize("seed", range(30))
def test_assignments_are_whole_even_and_sticky(seed):
    random = Random(seed)
    counts = {str(id): random.randint(1, 9) for id in range(3)}
    standbys, shares = random.randrange(3), {}
    processes = {f"m{number}": f"p{random.randrange(4)}" for number in range(8)}

    def assign(ids):
        members = [Candidate(id, processes[id], shares.get(id, frozenset())) for id in ids]
        return assign_tasks(members, counts, {"0", "1"}, standbys)

    def active(shares):
        return {each: id for id, own in shares.items() for each in own if role_of(each) == ACTIVE}

    for _ in range(6):
        ids = sorted(random.sample(list(processes), random.randint(1, 8)))
        shares = assign(ids)
        loads = [sum(role_of(each) == ACTIVE for each in own) for own in shares.values()]
        assert sum(loads) == len(active(shares)) == sum(counts.values())
        assert max(loads) - min(loads) <= 1
        places = [(task_of(each), processes[id]) for id, own in shares.items() for each in own]
        assert len(places) == len(set(places))
        most = min(1 + standbys, len({processes[id] for id in ids}))
        for (id, _), copies in Counter(task for task, _ in places).items():
            assert copies == (1 if id == "2" else most)
        assert active(assign(ids)) == active(shares)


@pytest.mark.parametrize("seed", range(20))
def test_no_task_is_active_twice_or_twice_in_a_process(seed):
    random, coordinator = Random(seed), with_log(group_streams_num_standby_replicas=1)
    everyone = [thread(coordinator, f"m{n}", process_id=f"p{n % 3}") for n in range(5)]
    for _ in range(120):
        member, luck = random.choice(everyone), random.random()
        if luck < 0.05:
            coordinator.fail_over()
        elif luck < 0.15 and member.epoch:
            member.heartbeat(-1)
            member.epoch, member.active, member.standby = 0, set(), set()
        else:
            member.heartbeat()
        active = [task for each in everyone for task in each.active]
        places = [(t, m.profile["process_id"]) for m in everyone for t in (*m.active, *m.standby)]
        assert len(active) == len(set(active)) and len(places) == len(set(places))
    for member in everyone * 4:
        member.heartbeat()
    assert coordinator.group().state == "Stable"
    assert sum(len(m.active) for m in everyone) == sum(len(m.standby) for m in everyone) == 4
    coordinator.check_replay()


def test_the_tasks_of_a_silent_member_go_to_their_standbys():
    coordinator = with_log(group_streams_num_standby_replicas=1)
    lost, *others = everyone = [thread(coordinator, f"m{n}") for n in range(4)]
    for member in everyone * 4:
        member.heartbeat()
    [heir] = [each for each in others if lost.active <= each.standby]
    for member in others * 6:
        coordinator.wait(4000)
        member.heartbeat()
    assert lost.active < heir.active


@pytest.mark.parametrize("is_granted", [True, False])
def test_a_member_that_missed_a_response_is_told_its_tasks_again(is_granted):
    coordinator = with_log()
    first, second = settled(thread(coordinator, "a"), thread(coordinator, "b"))
    if is_granted:
        second.heartbeat(-1)
    else:
        settled(thread(coordinator, "c"), thread(coordinator, "d"))
    assert first.send(first.request()).active_tasks
    coordinator.fail_over()
    first.heartbeat()
    assert len(first.active) == (4 if is_granted else 1)
    assert first.heartbeat().active_tasks is None


def test_a_copy_changes_its_role_without_a_break():
    coordinator = with_log(group_streams_num_standby_replicas=1)
    [first] = settled(thread(coordinator, "a"))
    second = thread(coordinator, "b")
    second.heartbeat()
    first.heartbeat()
    assert len(first.active) == len(first.standby) == 2
    settled(first, second)
    group = coordinator.group()
    swapped = [group.target_entry(one, group.targets[other]) for one, other in ("ab", "ba")]
    epoch = group.target_epoch_entry(group.epoch + 1, coordinator.now)
    group.advance_epoch(coordinator, "a swap", [*swapped, epoch])
    followed = second.standby
    for member in (second, second, first, first, second):
        member.heartbeat()
        assert len(member.active | member.standby) == 4 and not first.active & second.active
    assert second.active == followed


def test_a_static_member_comes_back_without_a_rebalance():
    coordinator = with_log()
    profile = {"instance_id": "instance", "process_id": "process"}
    old = thread(coordinator, "a", user_endpoint=Endpoint(host="old"), **profile)
    _, other = settled(old, thread(coordinator, "b"))
    epoch = other.epoch
    old.heartbeat(-2)
    new = thread(coordinator, "c", rebalance_timeout_ms=1234, **profile)
    new.heartbeat()
    assert other.heartbeat().partitions_by_user_endpoint == []
    assert (new.active, new.epoch, other.epoch) == (old.active, epoch, epoch)
    coordinator.check_replay()


def test_a_member_whose_session_ran_out_can_still_stop_the_application():
    coordinator = with_log()
    first, second = settled(thread(coordinator, "a"), thread(coordinator, "b"))
    first.heartbeat(-1)
    assert refusal(first, -1, shutdown_application=True) == ErrorCode.UNKNOWN_MEMBER_ID
    assert statuses_in(second.heartbeat()) == ["SHUTDOWN_APPLICATION"]
    second.heartbeat(-1)
    assert refusal(first, -1, shutdown_application=True) == ErrorCode.UNKNOWN_MEMBER_ID
    assert statuses_in(second.heartbeat(0)) == []


def test_a_join_that_cannot_be_stored_does_not_fix_the_topology():
    coordinator = with_log()
    with pytest.raises(ValueError):
        thread(coordinator, "a", subtopology("9", "orders"), process_id="p" * 2**15).heartbeat()
    assert thread(coordinator, "a").heartbeat().active_tasks


def test_what_a_member_states_is_bounded_and_checked():
    coordinator = with_log()
    [member] = settled(thread(coordinator, "a"))
    stored = len(coordinator.log)
    large = [KeyValue(key=str(number), value="v" * 30_000) for number in range(40)]
    part = subtopology("0", "orders", logs=["log"])
    part.state_changelog_topics[0].topic_configs = large
    assert refusal(thread(coordinator, "b", part), group_id="new") == ErrorCode.INVALID_REQUEST
    for fields in (
        {"client_tags": large},
        {"client_tags": [KeyValue(key="k", value="v" * 2**15)]},
        {"client_tags": [KeyValue(key="twice")] * 2},
        {"warmup_tasks": [TaskIds(subtopology_id="0", partitions=[4])]},
    ):
        assert refusal(member, **fields) == ErrorCode.INVALID_REQUEST
    assert len(coordinator.log) == stored


def test_the_first_assignment_waits_as_long_as_is_set():
    coordinator = with_log(group_streams_initial_rebalance_delay_ms=3000)
    members = [thread(coordinator, id) for id in "ab"]
    assert [statuses_in(each.heartbeat()) for each in members] == [["ASSIGNMENT_DELAYED"]] * 2
    coordinator.wait(3000)
    assert [statuses_in(each.heartbeat()) for each in members] == [[], []]
    assert [len(each.active) for each in members] == [2, 2]


def test_a_missing_source_topic_does_not_shorten_the_heartbeat():
    assert (
        thread(Coordinator(), "a", subtopology("0", "late")).heartbeat().heartbeat_interval_ms
        == 5000
    )


def test_a_new_coordinator_tells_the_endpoints_again():
    coordinator = with_log()
    first, second = (thread(coordinator, id, user_endpoint=Endpoint(host=id)) for id in "ab")
    for member in (first, second) * 4:
        member.heartbeat()
    assert first.heartbeat().partitions_by_user_endpoint is None
    coordinator.fail_over()
    told = first.heartbeat(endpoint_information_epoch=0).partitions_by_user_endpoint
    assert [len(each.active_partitions[0].partitions) for each in told] == [2, 2]


@simulated()
async def test_a_member_learns_why_an_internal_topic_was_not_created(cluster):
    await cluster.create_topic("orders")
    await cluster.request(FIND_COORDINATOR, FindCoordinatorRequest(key="g"), 3)
    part = subtopology("0", "orders", logs=["log", "copied"])
    part.state_changelog_topics[1].replication_factor = 3
    response = await cluster.request(
        STREAMS_GROUP_HEARTBEAT, Thread(None, "g", "a", part).request()
    )
    assert "copied could not be created" in response.status[0].status_detail
    assert cluster.image.topic_configs("log") == {"cleanup.policy": "compact"}
