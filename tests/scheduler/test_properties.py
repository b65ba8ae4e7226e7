from collections import Counter

import pytest

from steppe_scheduler import budget
from steppe_scheduler.scheduler import Scheduler
from steppe_scheduler.scoring import ranking
from tests.scheduler.building import commit, configure, start
from tests.scheduler.churn import Churn, random_job
from tests.scheduler.reference import Reference

SEEDS = range(18)


@pytest.fixture(autouse=True)
def small_slices(monkeypatch, seed):
    monkeypatch.setattr(budget, "MAX_CHANGES", (1000, 3, 1)[seed % 3])
    monkeypatch.setattr(ranking, "PLAIN_BUCKET", (512, 2)[seed % 2])
    monkeypatch.setattr(ranking, "FEW", (16, 0)[seed % 2])


@pytest.mark.parametrize("seed", SEEDS)
def test_every_choice_is_the_best_by_a_plain_reference(seed):
    churn = Churn(seed)
    world = churn.world
    for number in range(15):
        churn.disturb()
        configure(world, algorithm=world.state.scheduler_config.algorithm)
        if number % 2:
            world.stop_job(f"job{churn.rng.randrange(number)}")
        world.settle()
        job = random_job(churn.rng, f"job{number}", ("service", "batch")[number % 3 == 2])
        while job.type == "batch" and (ahead := list(world.scheduler.queue.lines.entries)):
            world.stop_job(ahead[0][1])  # the reference knows no queue
            world.settle()
        reference = Reference(world.state, job)
        for plan in start(world, job):
            for placement in plan.placements:
                ranks = reference.ranks()
                best = max(ranks.values())
                assert ranks[placement.allocation.node_id] == pytest.approx(best, abs=1e-12)
                reference.add(placement.allocation)
            assert not commit(world, plan)
        for failure in plan.outcome.failures.values():
            assert not reference.ranks()
            assert failure.unplaced == job.groups[0].count - len(reference.own)
            assert failure.nodes_filtered + failure.nodes_exhausted == failure.nodes_evaluated
        assert plan.outcome.failures or len(reference.own) == job.groups[0].count


def summary(plans):
    placed = [each.allocation for plan in plans for each in plan.placements]
    return (
        Counter((each.group, each.node_id, each.preempted) for each in placed),
        sorted(stop.alloc_id for plan in plans for stop in plan.stops),
        plans[-1].outcome,
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_submitting_does_what_the_dry_run_said_on_any_server(seed):
    churn = Churn(seed)
    world = churn.world
    for _ in range(20):
        churn.disturb()
        world.settle()
        job = churn.job()
        current, world.scheduler = world.scheduler, Scheduler(world.state)
        said = summary(world.dry_run(job))
        world.scheduler = current
        done = []
        for plan in start(world, job, churn.rng.getrandbits(32)):
            done.append(plan)
            assert not commit(world, plan)
        assert summary(done) == said
    assert not world.refusals
    world.check()
