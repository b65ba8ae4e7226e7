"""The plan of a job with all_at_once is one entry, and happens whole or not at all."""

import pytest
from msgspec.structs import replace

from steppe_scheduler import budget
from steppe_scheduler.commit import slices
from steppe_scheduler.resources.amounts import supply_of
from tests.scheduler.building import blocked, cluster, commit, hosts, sized, start
from tests.scheduler.churn import Churn
from tests.scheduler.test_properties import summary
from tests.support.records import make_group, make_task
from tests.support.world import World


def atomic_plan(world, job):
    (eval_id,) = world.submit(replace(job, all_at_once=True)).eval_ids
    evaluation = world.state.evals[eval_id]
    *earlier, last = world.scheduler.plan(evaluation, world.now, 1)
    assert all(each.is_empty for each in earlier)
    return last


@pytest.mark.parametrize("seed", range(12))
def test_it_does_what_the_slices_would_or_nothing(monkeypatch, seed):
    monkeypatch.setattr(budget, "MAX_CHANGES", (1000, 3, 1)[seed % 3])
    churn = Churn(seed)
    world, outcomes = churn.world, set()
    for number in range(24):
        churn.disturb()
        world.settle()
        job = replace(churn.job(), all_at_once=True)
        said = summary(world.dry_run(job))
        plan = atomic_plan(world, job)
        assert summary([plan]) == said
        new_ids = {each.allocation.id for each in plan.placements}
        is_disturbed = bool(new_ids) and number % 2 == 1
        if is_disturbed:
            world.silence(plan.placements[-1].allocation.node_id)
        before = dict(world.state.allocs), dict(world.state.deployments)
        refusal = commit(world, plan)
        assert bool(refusal) == is_disturbed
        if refusal:
            assert (world.state.allocs, world.state.deployments) == before
            world.register(plan.placements[-1].allocation.node_id)
        else:
            assert new_ids <= world.state.allocs.keys()
            # Other nodes may have come back smaller than what they hold.
            for node_id in {each.allocation.node_id for each in plan.placements}:
                supply = supply_of(world.state.nodes[node_id].facts)
                assert min(supply.spare(world.state.node_usage(node_id))) >= 0
        outcomes.add(bool(refusal))
    assert outcomes == {True, False}
    world.check()


def test_placements_that_fit_one_by_one_are_refused_together():
    world = cluster("dc1")
    plan = atomic_plan(world, sized("web", 1500, count=2))
    world.scheduler.release(plan)  # as a new leader would not know of it
    (eval_id,) = world.submit(sized("rival", 2000)).eval_ids
    world.evaluate(world.state.evals[eval_id])
    assert commit(world, plan) == "cpu"
    assert not world.allocs()


def test_it_does_not_hold_back_what_fits():
    world = cluster("dc1")
    world.run(sized("web", 1200, count=4, all_at_once=True))
    assert (len(world.live()), blocked(world).failures["app"].unplaced) == (3, 1)


def test_one_that_is_too_large_for_an_entry_goes_in_atomic_parts(monkeypatch):
    monkeypatch.setattr(budget, "MAX_CHANGES", 1)
    monkeypatch.setattr(slices, "MAX_ATOMIC_CHANGES", 2)
    world = cluster("dc1")
    world.run(sized("old", 10, groups=(make_group("old", 4, make_task(cpu=1000)),)))
    parts = []
    for plan in start(world, sized("old", 1000, count=5, all_at_once=True)):
        if not plan.is_empty:
            assert plan.atomic and not commit(world, plan)
            parts.append((len(plan.stops), len(plan.placements)))
    assert parts == [(3, 0), (1, 2), (0, 2)]


def test_at_level_1_it_is_planned_as_the_first_release_did():
    world = World(level=1)
    world.add_node("n0")
    (plan,) = start(world, sized("web", 10, count=2, all_at_once=True))
    assert not (plan.atomic or commit(world, plan))
    assert len(world.live()) == 2


@pytest.mark.parametrize("is_given_up", [False, True])
def test_it_keeps_its_room_from_slice_to_slice(monkeypatch, is_given_up):
    monkeypatch.setattr(budget, "MAX_CHANGES", 1)
    world = cluster("dc1", "dc1", "dc1")
    (eval_id,) = world.submit(sized("web", 3000, count=2, all_at_once=True)).eval_ids
    planning = world.scheduler.plan(world.state.evals[eval_id], world.now, 1)
    assert next(planning).is_empty
    if is_given_up:
        planning.close()
    (rival,) = world.submit(sized("rival", 3000)).eval_ids
    world.evaluate(world.state.evals[rival])
    assert hosts(world, "rival") == ["n0" if is_given_up else "n1"]
    if not is_given_up:
        assert not commit(world, list(planning)[-1])
        assert hosts(world) == ["n0", "n2"]
