"""Making a plan's moves, while the cluster changes."""

import pytest

from steppe_fsm import arguments, commands
from steppe_model.base import SECOND
from steppe_model.spec.job import MigratePolicy
from steppe_model.spec.task import Affinity, Constraint
from steppe_model.state.cluster import SchedulerConfig
from steppe_scheduler.rebalance import movable, progress
from tests.scheduler.rebalance.building import (
    RACK,
    bunched,
    cluster,
    racks,
    run_on,
    service,
    set_eligible,
)
from tests.scheduler.reconcile.stage import drain
from tests.support.rebalancing import advance, by_node, finish, outcomes, plan, rebalance, start
from tests.support.records import make_job


def begun(world, compact=False):
    return start(world, plan(world, compact=compact).moves, compact)


def statuses(world, rebalance_id):
    return [status for status, _ in outcomes(world, rebalance_id)]


def test_a_move_is_done_once_the_new_one_is_healthy_and_the_old_one_has_exited():
    world = bunched(service(count=2), "ab")
    started = begun(world)
    advance(world)
    world.settle()
    _, old, new = world.live()
    assert (old.move_to, new.node_id, new.previous_id) == ("b", "b", old.id)
    for allocation, status, healthy in (new, "running", None), (new, "running", True):
        world.report(allocation, status, healthy)
        assert not advance(world)
    world.report(old, "complete")
    advance(world)
    assert (statuses(world, started), by_node(world)) == (["done"], {"a": 1, "b": 1})


@pytest.mark.parametrize("stop_first", [False, True])
@pytest.mark.parametrize("limit", [1, 2])
def test_max_parallel_moves_are_under_way_at_once(limit, stop_first):
    policy = MigratePolicy(max_parallel=limit, stop_first=stop_first)
    world = bunched(service(count=4, migrate=policy), "abcd")
    started = begun(world)
    advance(world)
    world.settle()
    assert not advance(world)
    assert statuses(world, started) == ["moving"] * limit + ["pending"] * (3 - limit)
    world.run_nodes()
    finish(world)
    assert by_node(world) == dict.fromkeys("abcd", 1)


def test_a_drains_moves_count_towards_the_limit_and_patience_has_an_end():
    world = cluster("abcd")
    run_on(world, service(count=4), "a", "b")
    started = start(world, [each for each in plan(world).moves if each.from_node_id == "a"])
    drain(world, "b")
    assert not advance(world)
    world.now += progress.PATIENCE + SECOND
    advance(world)
    assert outcomes(world, started) == [("skipped", progress.OUT_OF_SERVICE)]


def test_a_failed_move_leaves_the_old_one_and_halts_its_group_alone():
    world = bunched()
    run_on(world, service("api", 2), "a")
    before, started = {each.id for each in world.live()}, begun(world)
    advance(world)
    world.settle()
    world.report(world.live()[-1], "running", healthy=False)
    world.run_nodes()
    finish(world)
    assert statuses(world, started) == ["failed", "skipped", "done"]
    assert world.state.rebalances[started].status == "incomplete"
    assert {each.id for each in world.live() if not each.migrate} == before


@pytest.mark.parametrize("stop_first", [False, True])
def test_a_node_that_closes_after_the_mark_costs_no_allocation(stop_first):
    world = bunched(service(count=2, migrate=MigratePolicy(stop_first=stop_first)), "ab")
    before, started = world.live(), begun(world)
    advance(world)
    set_eligible(world, "b", False)
    world.settle()
    advance(world)
    assert outcomes(world, started) == [("failed", f"{progress.REFUSED}; the old one runs")]
    assert [each.id for each in world.live()] == [each.id for each in before]


def replace_the_copy(world):
    set_eligible(world, "a", False)
    world.stop_alloc(world.live()[1])
    world.run_nodes()


CHANGES = {
    progress.NO_LONGER_BETTER: lambda world: set_eligible(world, "b", False),
    progress.NO_LONGER_ROOM: lambda world: run_on(world, service("big", 1, 7950), "b"),
    progress.GONE: replace_the_copy,
    movable.STOPPED: lambda world: world.stop_job(),
    movable.DEPLOYING: lambda world: world.run(service(count=2, memory_mb=200)),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_a_move_that_a_change_has_outdated_is_skipped(reason):
    world = bunched(service(count=2), "ab")
    moves = plan(world).moves
    CHANGES[reason](world)
    started = start(world, moves)
    advance(world)
    assert outcomes(world, started) == [("skipped", reason)]
    assert not any(each.move_to for each in world.state.allocs.values())


def test_a_move_of_the_callers_own_must_help_too():
    world = bunched(service(count=2), "ab")
    (move,) = rebalance(world).moves
    back = type(move)(*move.job_key, move.group, move.index, "b", "a")
    started = start(world, [back])
    finish(world)
    assert outcomes(world, started) == [("skipped", progress.NO_LONGER_BETTER)]


def test_a_move_waits_for_the_room_that_an_earlier_one_frees():
    world = racks(a="r1", b="r2", c="r3")
    run_on(world, service("first", 1, 5000, affinities=(Affinity(RACK, "=", "r2"),)), "a")
    run_on(world, service("second", 1, 5000, affinities=(Affinity(RACK, "=", "r3"),)), "b")
    assert rebalance(world).status == "complete"
    assert (by_node(world, "first"), by_node(world, "second")) == ({"b": 1}, {"c": 1})


@pytest.mark.parametrize("operator", ["distinct_property", "balance_datacenters"])
def test_a_copy_can_move_within_the_rack_or_datacenter_that_it_fills(operator):
    world = racks(a="r1", b="r1")
    rule = Constraint(RACK if operator == "distinct_property" else "", operator)
    likes = Affinity("${node.unique.name}", "=", "b")
    run_on(world, service(count=1, constraints=(rule,), affinities=(likes,)), "a")
    assert (rebalance(world).status, by_node(world)) == ("complete", {"b": 1})


def test_a_node_that_has_got_other_work_is_not_emptied():
    world = cluster("ab")
    run_on(world, service("big", 1, 1000), "b")
    run_on(world, service(count=1), "a")
    started = begun(world, compact=True)
    run_on(world, make_job("etl", "batch"), "a")
    finish(world)
    assert outcomes(world, started) == [("skipped", progress.NOT_EMPTIED)]


def test_a_paused_scheduler_holds_every_move():
    world = bunched()
    paused = arguments.SetSchedulerConfig(SchedulerConfig(pause_eval_broker=True))
    world.apply(commands.SetSchedulerConfig(paused))
    assert plan(world).notes
    begun(world)
    assert not advance(world)
