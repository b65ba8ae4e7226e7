"""Random jobs that name each other."""

import pytest
from msgspec.structs import replace

from steppe_model.spec.task import Affinity, Constraint
from steppe_scheduler import budget
from tests.scheduler.blocked.test_blocked_properties import Workers, elect, fitting
from tests.scheduler.building import commit, configure, start
from tests.scheduler.churn import DATACENTER, RACK, Churn, random_job
from tests.scheduler.reference import BETWEEN_JOBS, Reference, check_job_constraints

SEEDS = range(6)


@pytest.fixture(autouse=True)
def small_slices(monkeypatch, seed):
    monkeypatch.setattr(budget, "MAX_CHANGES", (1000, 3, 1)[seed % 3])


def related(rng, job, names):
    """The job with rules on some of the others."""

    def rule(kind, *weight):
        name = rng.choice([each for each in names if each != job.id]) + rng.choice(("", "", " g0"))
        attribute = rng.choice(("", "", RACK, DATACENTER))
        return kind(attribute, rng.choice((*BETWEEN_JOBS, "not_with_job")), name, *weight)

    groups = []
    for group in job.groups:
        group = replace(group, count=min(group.count, 3))
        if rng.random() < 0.6:
            group = replace(group, constraints=(*group.constraints, rule(Constraint)))
        if rng.random() < 0.4 and not job.runs_on_every_node:
            liking = rule(Affinity, rng.choice((-40, 70)))
            group = replace(group, affinities=(*group.affinities, liking))
        groups.append(group)
    return replace(job, groups=tuple(groups))


def let_stopped_work_exit(world):
    for each in list(world.state.allocs.values()):
        if not (each.live or each.ended):
            world.report(each, "complete")


@pytest.mark.parametrize("seed", SEEDS)
def test_every_choice_is_the_best_by_a_plain_reference(seed):
    churn = Churn(seed)
    world, rng = churn.world, churn.rng
    for number in range(14):
        churn.disturb()
        configure(world)
        if number % 3 == 2:
            world.stop_job(f"job{rng.randrange(number)}")
        world.settle()
        names = [f"job{each}" for each in range(max(number - 2, 0), number + 3)]
        job = related(rng, random_job(rng, f"job{number}"), names)
        reference = Reference(world.state, job)
        for plan in start(world, job):
            for placement in plan.placements:
                ranks = reference.ranks()
                best = max(ranks.values())
                assert ranks[placement.allocation.node_id] == pytest.approx(best, abs=1e-9)
                reference.add(placement.allocation)
            assert not commit(world, plan)
        for failure in plan.outcome.failures.values():
            assert not reference.ranks()
            assert failure.nodes_filtered + failure.nodes_exhausted == failure.nodes_evaluated
    world.check()


@pytest.mark.parametrize("seed", SEEDS)
def test_with_plans_in_flight_no_rule_is_broken_and_no_wake_up_is_lost(seed):
    churn = Churn(seed)
    world, rng = churn.world, churn.rng
    workers, observe = Workers(world, rng), world.machine.on_changes

    def checking(changes):
        placed = [new for table, _, old, new in changes if table == "allocs" and not old]
        check_job_constraints(world.state, placed)
        observe(changes)

    world.machine.on_changes = checking
    for _ in range(10):
        for _ in range(2):
            world.submit(related(rng, churn.job(), "abcde"))
        for _ in range(30):
            workers.take()
            if rng.random() < 0.15:
                churn.disturb()
            if workers.runs:
                workers.step()
        while workers.runs:
            workers.step()
        for _ in range(3):
            if rng.random() < 0.1:
                elect(world)
            world.advance(rng.choice((0, 0, 40)))
            assert not fitting(world)
            for key in world.state.indexes.system_jobs:  # these wait in no evaluation
                plans = world.dry_run(world.state.jobs[key].job)
                assert not any(plan.placements for plan in plans)
            if rng.random() < 0.3:
                world.stop_job(rng.choice(sorted(world.state.jobs))[1])
            rng.choice((churn.disturb, lambda: let_stopped_work_exit(world)))()
    world.check()
