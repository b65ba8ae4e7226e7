"""Jobs that ask to be kept balanced."""

import pytest

from steppe_fsm import commands
from steppe_model.base import MINUTE
from steppe_model.spec.job import MigratePolicy
from steppe_scheduler.rebalance import keeping
from tests.scheduler.rebalance.building import (
    add_node,
    bunched,
    cluster,
    run_on,
    service,
    set_eligible,
)
from tests.support.rebalancing import by_node, finish, keep_balanced, rebalance

DELAY_S = 300


def kept(count=2, **group):
    return service(count=count, migrate=MigratePolicy(rebalance=True), **group)


def test_only_a_job_that_asks_is_moved():
    world = bunched()
    world.advance(DELAY_S)
    assert keep_balanced(world) is None


def test_it_moves_after_the_delay_and_then_rests():
    world = bunched(kept(3))
    world.advance(DELAY_S - 1)
    assert keep_balanced(world) is None
    world.advance(1)
    assert keep_balanced(world)
    finish(world)
    world.advance(DELAY_S)
    assert (by_node(world), keep_balanced(world)) == (dict.fromkeys("abc", 1), None)


def test_a_young_allocation_stays():
    world = cluster("ab")
    run_on(world, service("big", 1, 7950), "b")
    world.advance(DELAY_S)
    world.submit(kept())
    world.run_nodes()
    world.stop_job("big")
    world.run_nodes()
    world.advance(DELAY_S - 1)
    assert (by_node(world), keep_balanced(world)) == ({"a": 2}, None)
    world.advance(1)
    assert keep_balanced(world)


@pytest.mark.parametrize(
    "blink",
    [
        lambda world: (world.silence("b"), world.register("b")),
        lambda world: (set_eligible(world, "b", False), set_eligible(world, "b", True)),
    ],
)
def test_a_node_that_keeps_coming_and_going_attracts_nothing(blink):
    world = bunched(kept(), "ab")
    for _ in range(5):
        world.advance(DELAY_S - 1)
        assert keep_balanced(world) is None
        blink(world)
    world.advance(DELAY_S)
    assert keep_balanced(world)


def failing_tries(world, seconds):
    """When each began, in minutes."""
    times = []
    for minute in range(seconds // 60):
        if keep_balanced(world):
            times.append(minute)
            finish(world, healthy=False)
        world.now += MINUTE
    return times


def test_tries_that_fail_grow_rarer_and_end_until_the_job_changes():
    world = bunched(kept(), "ab")
    assert failing_tries(world, 48 * 3600) == [5, 10, 30, 110, 430]
    assert keeping.has_given_up(*world.state.rebalances.values())
    world.submit(kept(shutdown_delay=1))
    world.run_nodes()
    assert keep_balanced(world)


def test_another_node_is_tried_after_a_failure():
    world = bunched(kept(), "abc")
    targets = []
    for _ in range(2):
        world.advance(DELAY_S)
        targets += [each.to_node_id for each in world.state.rebalances[keep_balanced(world)].moves]
        finish(world, healthy=False)
    assert targets == ["b", "c"]


def test_a_stop_holds_until_an_operator_rebalances_the_job():
    world = bunched(kept(3), "ab")
    world.advance(DELAY_S)
    world.apply(commands.StopRebalance(keep_balanced(world)))
    world.advance(100 * DELAY_S)
    assert keep_balanced(world) is None
    assert rebalance(world).status == "complete"
    add_node(world, "c")
    world.advance(DELAY_S)
    assert keep_balanced(world)
