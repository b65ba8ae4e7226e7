"""Estimated starts, against what then happens when every job runs to its limit."""

import random

import pytest
from msgspec.structs import replace

from steppe_fsm import commands
from steppe_model.base import HOUR, MINUTE, SECOND
from steppe_model.spec.job import Network, Port
from steppe_model.spec.task import Constraint
from steppe_model.state.cluster import Namespace
from steppe_model.state.node import LEVEL_ATTRIBUTE
from steppe_scheduler.admission import estimates
from tests.support.listing import answer_of, listed, run_to_limits, snapshot_of, start_all
from tests.support.records import make_group, make_job, make_task
from tests.support.world import START, World

ATTRIBUTES = {"kernel.name": "linux", LEVEL_ATTRIBUTE: "2"}


def batch(id, cpu=4000, limit=HOUR, count=1, priority=50, **group):
    group = make_group(count=count, task=make_task(cpu=cpu), max_run_duration=limit, **group)
    return make_job(id, "batch", group=group, priority=priority)


def on(node):
    return (Constraint("${node.unique.name}", "=", node),)


def world_with(nodes, *jobs):
    world = World()
    for number in range(nodes):
        world.add_node(f"n{number}", attributes=ATTRIBUTES)
    for each in jobs:
        world.submit(each)
        start_all(world)
    return world


def estimated(world):
    return {id: each.estimated_start for id, each in listed(world).items()}


def test_equal_jobs_start_one_limit_apart():
    world = world_with(1, *(batch(f"j{n}") for n in range(4)))
    expected = {f"j{n}": START + n * HOUR for n in (1, 2, 3)}
    assert estimated(world) == expected == run_to_limits(world)


def test_short_work_is_expected_in_the_gap_before_the_head_and_long_work_after_it():
    world = world_with(
        1,
        batch("two-hours", 2000, 2 * HOUR),
        batch("ten-minutes", 2000, 10 * MINUTE),
        batch("head", 4000, priority=90),
        batch("long", 2000, 3 * HOUR, priority=70),
        batch("short", 2000, HOUR),
    )
    expected = {"head": START + 2 * HOUR, "long": START + 3 * HOUR, "short": START + 10 * MINUTE}
    assert estimated(world) == expected == run_to_limits(world)


def test_a_gang_is_expected_when_the_last_of_its_room_is_free():
    running = [batch(f"r{n}", limit=n * HOUR) for n in (1, 2, 3)]
    world = world_with(
        3, *running, batch("gang", count=2, gang=True), batch("after", limit=5 * HOUR)
    )
    expected = {"gang": START + 2 * HOUR, "after": START + 3 * HOUR}
    assert estimated(world) == expected == run_to_limits(world)


def test_a_job_waits_for_the_whole_of_a_sweep_before_it():
    world = world_with(2, batch("sweep", count=7), batch("next"))
    expected = {"sweep": START + HOUR, "next": START + 3 * HOUR}
    assert estimated(world) == expected == run_to_limits(world)


def world_of_two_teams(*jobs):
    world = world_with(1)
    world.apply(commands.PutNamespace(Namespace("team")))
    for each in jobs:
        world.run(replace(each, namespace="team") if each.id.startswith("team") else each)
    start_all(world)
    return world


def test_a_sweep_does_not_wait_for_the_whole_of_another_namespaces():
    world = world_of_two_teams(batch("first", count=20), batch("team", count=20))
    expected = {"team": START + HOUR, "first": START + 2 * HOUR}
    assert estimated(world) == expected == run_to_limits(world)


def test_estimates_follow_fair_share_as_work_starts_and_ends():
    first = [batch(f"first{n}", 1000, (100 + n) * MINUTE) for n in range(9)]
    team = [batch(f"team{n}", 1000, (110 + n) * MINUTE) for n in range(6)]
    world = world_of_two_teams(*first, *team)
    expected = estimated(world)
    assert len(expected) == 11
    assert run_to_limits(world) == expected


def test_no_time_is_made_up_behind_work_with_no_limit():
    world = world_with(
        2,
        batch("endless", limit=0, constraints=on("n0")),
        batch("limited", constraints=on("n1")),
        batch("behind-endless", constraints=on("n0")),
        batch("next-endless", limit=0, priority=40, constraints=on("n1")),
        batch("last", priority=30),
    )
    assert estimated(world) == {"behind-endless": 0, "next-endless": START + HOUR, "last": 0}
    rows = listed(world)
    assert rows["behind-endless"].cause == "no_limit"
    assert "no limit" in rows["last"].reason
    assert run_to_limits(world) == {"next-endless": START + HOUR}


def test_nothing_behind_a_head_of_unknown_start_counts_on_its_nodes():
    world = world_with(
        1,
        batch("endless", 2000, limit=0),
        batch("limited", 2000),
        batch("head", priority=90),
        batch("small", 2000, limit=5 * HOUR),
    )
    assert estimated(world) == {"head": 0, "small": 0}
    assert run_to_limits(world) == {}


def test_a_static_port_is_waited_for_although_there_is_room():
    network = Network(ports=(Port("http", static=8080),))
    world = world_with(1, *(batch(f"j{n}", 100, network=network) for n in range(3)))
    assert estimated(world) == {"j1": START + HOUR, "j2": 0}
    assert run_to_limits(world)["j1"] == START + HOUR


def test_estimates_stop_at_their_depth_and_at_their_bound_on_work(monkeypatch):
    monkeypatch.setattr(estimates, "DEPTH", 3)
    world = world_with(1, *(batch(f"j{n}") for n in range(6)))
    assert [bool(each) for each in estimated(world).values()] == [True] * 3 + [False] * 2
    monkeypatch.setattr(estimates, "MAX_WORK", 1)
    assert [bool(each) for each in estimated(world).values()] == [True] + [False] * 4


def test_a_node_that_goes_between_any_two_steps_breaks_nothing():
    for stop in range(1, 25):
        world = world_with(3, *(batch(f"j{n}", limit=HOUR + n * MINUTE) for n in range(7)))
        snapshot = snapshot_of(world)
        steps = snapshot.estimates(world.now)
        for _ in zip(range(stop), steps, strict=False):
            pass
        world.add_node("new", cpu=10)
        list(steps)
        assert answer_of(snapshot.estimates(world.now)).starts["default", "j3"] == START + HOUR


def random_world(seed, nodes, sizes, gangs):
    rng = random.Random(seed)
    jobs = []
    for number in range(25):
        count = rng.choice(gangs)
        limit, priority = (
            rng.randrange(10, 600) * MINUTE + number * SECOND,
            rng.choice((50, 50, 70)),
        )
        jobs.append(batch(f"j{number}", rng.choice(sizes), limit, count, priority, gang=count > 1))
    return world_with(nodes, *jobs)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("nodes", "sizes", "gangs"),
    [
        (1, (500, 1000, 2000, 4000), (1,)),
        (6, (4000,), (1, 1, 2, 3, 6)),
        (3, (1000, 2000, 3000), (1,)),
    ],
    ids=["one node", "gangs of whole nodes", "parts of nodes"],
)
def test_every_estimate_comes_true(seed, nodes, sizes, gangs):
    world = random_world(seed, nodes, sizes, gangs)
    expected = estimated(world)
    (head,) = world.scheduler.queue.reservations(world.now)
    assert len(expected) > 10
    assert expected[head.entry.key[1]] == head.start(world.now)
    assert run_to_limits(world) == expected
