import os
import subprocess
import sys
from pathlib import Path

import pytest

from steppe_fsm import commands
from steppe_model.api.nodes import DrainRequest
from steppe_model.base import HOUR
from steppe_model.state.node import Drain
from steppe_scheduler import budget
from tests.scheduler.building import cluster, commit, configure, sized, start, with_ports


def test_a_large_plan_comes_in_slices_and_the_last_has_the_outcome():
    world = cluster("dc1", "dc1", cpu=60_000, memory_mb=10**6, disk_mb=10**6)
    plans = []
    for plan in start(world, sized("web", 50, 2500)):
        plans.append(plan)
        assert not commit(world, plan)
    assert [len(plan.placements) for plan in plans] == [1000, 1000, 400]
    assert [plan.outcome is not None for plan in plans] == [False, False, True]
    outcome = plans[-1].outcome
    assert (outcome.work["app"].place, outcome.failures["app"].unplaced) == (2400, 100)
    assert len({id(each.allocation.grant) for plan in plans for each in plan.placements}) == 1


@pytest.mark.parametrize(("deadline", "stop", "ignore"), [(-1, 1, 0), (HOUR, 0, 1)])
def test_a_migration_with_nowhere_to_go_is_reported_as_a_stop_if_forced(deadline, stop, ignore):
    world = cluster("dc1")
    world.run(sized("web", 100))
    world.run_nodes()
    world.apply(commands.SetDrain(DrainRequest("n0", Drain(deadline))))
    work = world.dry_run(sized("web", 100))[-1].outcome.work["app"]
    assert (work.migrate, work.stop, work.ignore) == (0, stop, ignore)


def test_plans_in_flight_do_not_collide():
    world = cluster("dc1", "dc1", "dc1")
    plans = [next(start(world, with_ports(f"job{n}", 80))) for n in range(4)]
    assert [commit(world, plan) for plan in reversed(plans)] == [""] * 4
    assert [len(plan.placements) for plan in plans] == [1, 1, 1, 0]


def test_a_committed_slice_counts_once_and_a_released_one_not_at_all():
    world = cluster("dc1")
    committed, dropped = (next(start(world, sized(id, 1000))) for id in "ab")
    world.apply(commands.ApplyPlan(committed))
    assert len(world.dry_run(sized("web", 1000, 4))[0].placements) == 2
    world.scheduler.release(dropped)
    assert len(world.dry_run(sized("web", 1000, 4))[0].placements) == 3


def test_what_another_plan_has_yet_to_stop_is_not_free():
    world = cluster("dc1")
    world.run(sized("old", 4000))
    assert next(start(world, sized("old", 4000, 0))).stops
    assert not next(start(world, sized("web", 4000))).placements


def test_a_plan_follows_the_nodes_as_they_change_between_its_slices(monkeypatch):
    monkeypatch.setattr(budget, "MAX_CHANGES", 1)
    world = cluster("dc1", "dc1", "dc1")
    slices = start(world, sized("web", 4000, 3))
    commit(world, next(slices))
    world.silence("n1")
    world.apply(commands.PurgeNode("n1"))
    assert [commit(world, plan) for plan in slices] == ["", ""]
    assert [each.node_id for each in world.live()] == ["n0", "n2"]


def test_a_long_search_is_sliced_and_ends(monkeypatch):
    world = cluster(*["dc1"] * 40)
    configure(world, preempt_service=True)
    world.run(with_ports("holder", 80, count=39))
    world.run(with_ports("low", 80, priority=10))
    monkeypatch.setattr(budget, "MAX_WORK", 100)
    plans = world.dry_run(with_ports("web", 80, count=2))
    assert len(plans) > 10
    assert [each.allocation.node_id for plan in plans for each in plan.placements] == ["n9"]
    assert plans[-1].outcome.failures["app"].nodes_exhausted == 40


def test_plans_do_not_depend_on_the_hash_seed():
    script = "from tests.scheduler.churn import fingerprint; print(fingerprint(range(3)))"
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=Path(__file__).parents[3],
        )
        for seed in ("1", "2")
    }
    assert len(digests) == 1
