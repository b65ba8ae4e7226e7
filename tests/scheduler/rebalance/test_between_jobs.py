"""Rebalancing and the rules between jobs."""

import pytest
from msgspec.structs import replace

from steppe_model.spec.job_affinity import NOT_WITH_JOB, WITH_JOB
from steppe_model.spec.task import Affinity, Constraint
from steppe_scheduler.rebalance import standing, targets
from tests.scheduler.rebalance.building import (
    RACK,
    cluster,
    racks,
    reasons,
    routes,
    run_on,
    service,
)
from tests.support.rebalancing import advance, by_node, finish, plan, rebalance, start
from tests.support.records import make_job

LIKES_R2 = (Affinity(RACK, "=", "r2"),)


def prefers(operator, job, weight=50, attribute=""):
    return {"affinities": (Affinity(attribute, operator, job, weight),)}


def requires(operator, job, attribute=""):
    return {"constraints": (Constraint(attribute, operator, job),)}


@pytest.mark.parametrize("rule", [(WITH_JOB, "db"), (NOT_WITH_JOB, "db", -50)])
def test_a_job_joins_the_one_that_it_prefers(rule):
    world = cluster()
    run_on(world, service("db", 1), "c")
    run_on(world, service(count=1, **prefers(*rule)), "a")
    assert rebalance(world).status == "complete"
    assert (by_node(world), by_node(world, "db")) == ({"c": 1}, {"c": 1})


def test_a_job_leaves_the_rack_of_one_that_it_shuns():
    world = racks(a="r1", b="r1", c="r2")
    run_on(world, service("db", 1), "b")
    run_on(world, service(count=1, **prefers(NOT_WITH_JOB, "db", attribute=RACK)), "a")
    assert routes(plan(world).moves) == [("web.app[0]", "a", "c")]


def test_a_constraint_that_no_longer_holds_is_restored():
    world = cluster()
    run_on(world, service("db", 1), "a")
    run_on(world, service(count=1, **requires(WITH_JOB, "db")), "a")
    world.stop_job("db")
    world.run_nodes()
    run_on(world, service("db", 1), "c")
    (move,) = rebalance(world).moves
    assert (move.status, move.reason, by_node(world)) == ("done", standing.MENDS, {"c": 1})


@pytest.mark.parametrize("owner", ["web", "db"])
def test_not_with_job_closes_nodes_in_both_directions(owner):
    world = racks(a="r1", b="r2", c="r2", d="r3")
    rule = {owner: requires(NOT_WITH_JOB, "db" if owner == "web" else "web", RACK)}
    run_on(world, service("db", 1, **rule.get("db", {})), "b")
    run_on(world, service(count=4, **rule.get("web", {})), "a")
    assert rebalance(world).status == "complete"
    assert by_node(world) == {"a": 2, "d": 2}


@pytest.mark.parametrize("kind", [requires, prefers])
def test_a_jobs_last_copy_stays_with_one_that_wants_its_company(kind):
    world = racks(a="r1", b="r2")
    run_on(world, service("db", 1, affinities=LIKES_R2), "a")
    run_on(world, service(count=1, **kind(WITH_JOB, "db")), "a")
    found = plan(world)
    assert (found.moves, reasons(found)) == ((), {"db": targets.HARMFUL})


def test_a_job_follows_the_copy_that_has_moved_once_that_move_is_done():
    world = cluster("ab")
    run_on(world, service("db", 2), "a")
    run_on(world, service(count=2, **requires(WITH_JOB, "db")), "a")
    moves = plan(world).moves
    assert routes(moves) == [("db.app[1]", "a", "b"), ("web.app[1]", "a", "b")]
    started = start(world, moves)
    finish(world, healthy=False)
    assert [each.status for each in world.state.rebalances[started].moves] == ["failed", "skipped"]
    assert by_node(world) == {"a": 2}
    assert rebalance(world).status == "complete"
    assert by_node(world) == by_node(world, "db") == {"a": 1, "b": 1}


@pytest.mark.parametrize("where", ["a", "b"])
def test_one_job_does_not_chase_another(where):
    world = cluster()
    run_on(world, service("cat", 1, **prefers(WITH_JOB, "mouse")), "a")
    run_on(world, service("mouse", 1, **prefers(NOT_WITH_JOB, "cat")), where)
    assert plan(world).moves == ()


def test_two_rebalances_do_not_swap_jobs_that_seek_each_other():
    world = cluster("ab")
    run_on(world, service("x", 1, **prefers(WITH_JOB, "y")), "a")
    run_on(world, service("y", 1, **prefers(WITH_JOB, "x")), "b")
    for moves in [plan(world, name).moves for name in "xy"]:
        start(world, moves)
    advance(world)
    assert [each.job_id for each in world.state.allocs.values() if each.migrate] == ["x"]
    world.run_nodes()
    finish(world)
    assert by_node(world, "x") == by_node(world, "y") == {"b": 1}


def follower():
    return replace(make_job("logs", "system"), **requires(WITH_JOB, "web"))


def test_a_system_job_that_follows_does_not_hold_a_job():
    world = racks(a="r1", b="r2")
    run_on(world, service(count=1, affinities=LIKES_R2), "a")
    run_on(world, follower(), "a")
    assert rebalance(world).status == "complete"
    assert by_node(world) == by_node(world, "logs") == {"b": 1}


def test_a_job_does_not_flee_a_system_job_that_would_follow():
    world = cluster()
    run_on(world, service(count=1, **prefers(NOT_WITH_JOB, "logs")), "a")
    run_on(world, follower(), "a")
    assert plan(world).moves == ()


@pytest.mark.parametrize("kind", [requires, prefers])
def test_compacting_keeps_jobs_apart(kind):
    world = cluster("ab")
    run_on(world, service("db", 1), "a")
    run_on(world, service(count=1, **kind(NOT_WITH_JOB, "db")), "b")
    assert plan(world, compact=True).moves == ()
