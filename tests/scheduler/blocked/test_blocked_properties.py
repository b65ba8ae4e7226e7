"""No wake-up is lost, and room goes in the order of the queue."""

import pytest

from steppe_scheduler import budget
from steppe_scheduler.admission.order import rank_of
from steppe_scheduler.blocked import evals, matching
from steppe_scheduler.blocked.evals import BlockedEvals
from steppe_scheduler.blocked.retries import changes_nothing
from steppe_scheduler.scheduler import Scheduler
from tests.scheduler.building import commit
from tests.scheduler.churn import Churn, random_job

SEEDS = range(12)
WORKERS = 4


@pytest.fixture(autouse=True)
def small_steps(monkeypatch, seed):
    monkeypatch.setattr(budget, "MAX_CHANGES", (1000, 3, 1)[seed % 3])
    if seed % 2:
        monkeypatch.setattr(evals, "READ_AT_ONCE", 2)
        for name, value in (("MAX_CHECKS", 3), ("MAX_PAIRS", 9), ("FIRST_ROWS", 2)):
            monkeypatch.setattr(matching, name, value)
    monkeypatch.setattr(matching, "FEW_NODES", (8, 8, 1, 1)[seed % 4])


def fitting(world):
    """The blocked evaluations that a scheduler which starts from the state can place work for."""
    scheduler = Scheduler(world.state)
    found = []
    for each in world.open_evals():
        if each.status == "blocked":
            plans = scheduler.dry_run(world.state.jobs[each.job_key], world.now, 0)
            if any(plan.placements for plan in plans):
                found.append(each)
    return found


def elect(world):
    world.scheduler = Scheduler(world.state)
    world.blocked_evals = BlockedEvals(world.state, world.scheduler)


class Workers:
    """Their plans are made and committed late, and in any order."""

    def __init__(self, world, rng):
        self.world, self.rng, self.runs = world, rng, {}

    def take(self):
        world = self.world
        match = world.blocked_evals.next(world.now, self.runs)
        ready = [
            each
            for each in world.open_evals()
            if each.status == "pending" or each.id in world.woken
            if each.wait_until <= world.now and each.job_key not in self.runs
        ]
        if match and match.evaluation:
            ready.append(match.evaluation)
        if ready and len(self.runs) < WORKERS:
            evaluation = self.rng.choice(ready)
            self.runs[evaluation.job_key] = self._run(evaluation)

    def step(self):
        key = self.rng.choice(list(self.runs))
        if not next(self.runs[key], False):
            del self.runs[key]
            self.world.blocked_evals.end(key)

    def _run(self, evaluation):
        world, blocked = self.world, self.world.blocked_evals
        world.woken.pop(evaluation.id, None)
        blocked.begin(evaluation.job_key)
        for plan in world.scheduler.plan(evaluation, world.now, self.rng.getrandbits(32)):
            if plan.outcome:
                blocked.planned(evaluation, plan.outcome, world.now)
            yield True
            if not changes_nothing(plan, evaluation) and commit(world, plan):
                blocked.refused(plan)
                world.woken[evaluation.id] = None
                return


@pytest.mark.parametrize("seed", SEEDS)
def test_at_rest_no_blocked_job_fits(seed):
    churn = Churn(seed)
    world, rng = churn.world, churn.rng
    workers = Workers(world, rng)
    for number in range(10):
        world.submit(churn.job())
        world.submit(random_job(rng, f"job{number % 6}", ("batch", "service")[number % 2]))
        churn.disturb()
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
            churn.disturb()


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_no_blocked_job_that_fits_is_passed_over(seed):
    churn = Churn(seed)
    world, rng = churn.world, churn.rng
    for number in range(14):
        world.run(random_job(rng, f"job{number}", rng.choice(("batch", "service"))))
    for _ in range(10):
        churn.disturb()
        if rng.random() < 0.4:
            world.stop_job(f"job{rng.randrange(14)}")
        while ready := world.ready_evals():
            if pending := [e for e in world.open_evals() if e.status == "pending"]:
                ready = [each for each in pending if each.wait_until <= world.now] or ready
            chosen = ready[0]
            if chosen.status == "blocked":
                ranks = [rank_of(world.state, each, world.now) for each in fitting(world)]
                assert all(each >= rank_of(world.state, chosen, world.now) for each in ranks)
            world.evaluate(chosen)
