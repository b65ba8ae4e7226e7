import random

import pytest

from steppe_scheduler import budget
from steppe_scheduler.scheduler import Scheduler
from tests.scheduler.blocked.test_blocked_properties import Workers, elect, fitting
from tests.scheduler.building import cluster, commit, configure, start
from tests.scheduler.reference import reclaimed
from tests.scheduler.sharing import NEWEST, gpus, guarantee, run, work
from tests.scheduler.test_properties import summary
from tests.support.guarantees import check_evictions
from tests.support.invariants import check_not_overbooked
from tests.support.world import World

SEEDS = range(24)
TEAMS = "a", "b", "c"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_victims_are_those_of_a_plain_reference(seed):
    rng, world = random.Random(seed), cluster(*["dc1"] * 5, memory_mb=4000)
    guarantee(world, "a", cpu=100_000)

    def job(name, count=1):
        sizes, type = (300, 700, 1500, 2600), rng.choice(("batch", "batch", "batch", "service"))
        cpu, memory_mb, priority = rng.choice(sizes), rng.choice(sizes), rng.choice((20, 50, 80))
        return work(name, cpu, count, memory_mb=memory_mb, priority=priority, type=type)

    run(world, *(job(f"borrower{number}", rng.randint(1, 3)) for number in range(12)))
    taken = set()
    for number in range(8):
        expected = reclaimed(world.state, owner := job(f"a/owner{number}"))
        plans = world.dry_run(owner)
        victims = {id for it in plans for each in it.placements for id in each.allocation.preempted}
        assert victims == expected
        taken |= victims
        run(world, owner)
    assert taken


class Watched(World):
    def observe(self, changes):
        super().observe(changes)
        if placed := [it.new for it in changes if it.table == "allocs" and it.old is None]:
            check_evictions(self.state, placed)


class Teams:
    """They are often promised more than there is."""

    def __init__(self, seed):
        self.rng, self.world = random.Random(seed), Watched(seed)
        for number in range(self.rng.randint(2, 5)):
            self.world.add_node(
                f"n{number}", memory_mb=4000, attributes=NEWEST, devices=gpus(4)[: number % 2]
            )
        configure(self.world, preempt_batch=bool(seed % 2), preempt_service=bool(seed % 2))
        for team in TEAMS:
            self.promise(team)

    def promise(self, team):
        rng = self.rng
        amounts = {"cpu": rng.choice((0, 2000, 5000)), "memory_mb": rng.choice((0, 0, 3000))}
        guarantee(self.world, team, gpus=rng.choice((0, 0, 1, 3)), **amounts)

    def job(self, number):
        rng, sizes = self.rng, (300, 1000, 1000, 2500)
        type = rng.choice((*["batch"] * 8, "service", "system"))
        return work(
            f"{rng.choice((*TEAMS, 'default'))}/job{number}",
            rng.choice(sizes),
            1 if type == "system" else rng.randint(1, 4),
            memory_mb=rng.choice(sizes),
            gpus=rng.choice((0, 0, 0, 1, 2)),
            type=type,
            priority=rng.choice((20, 50, 80)),
            gang=type == "batch" and rng.random() < 0.4,
        )

    def disturb(self):
        rng, world = self.rng, self.world
        live = [each for each in world.state.allocs.values() if each.live]
        if rng.random() < 0.2:
            self.promise(rng.choice(TEAMS))
        elif live:
            chosen = rng.choice(live)
            world.stop_job(chosen.job_id, namespace=chosen.namespace)


@pytest.mark.parametrize("seed", [*SEEDS, 201, 221, 399])
def test_guarantees_hold_the_cluster_rests_and_a_dry_run_names_the_victims(seed, monkeypatch):
    monkeypatch.setattr(budget, "MAX_CHANGES", (1000, 3, 1)[seed % 3])
    teams = Teams(seed)
    world = teams.world
    for number in range(25):
        if number % 3 == 2:
            teams.disturb()
            world.run_nodes()
        job = teams.job(number)
        current, world.scheduler = world.scheduler, Scheduler(world.state)
        said = summary(world.dry_run(job))
        world.scheduler, done = current, []
        for plan in start(world, job):
            done.append(plan)
            assert not commit(world, plan)
        assert summary(done)[:2] == said[:2]
        world.run_nodes()
        check_not_overbooked(world.state)
    assert not world.refusals
    world.check()


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_with_plans_in_flight_guarantees_hold_and_no_wake_up_is_lost(seed, monkeypatch):
    monkeypatch.setattr(budget, "MAX_CHANGES", (1000, 3, 1)[seed % 3])
    teams = Teams(seed)
    world, rng = teams.world, teams.rng
    workers = Workers(world, rng)
    for number in range(10):
        world.submit(teams.job(2 * number))
        world.submit(teams.job(2 * number + 1))
        for _ in range(20):
            workers.take()
            if rng.random() < 0.05:
                teams.disturb()
            if workers.runs:
                workers.step()
        while workers.runs:
            workers.step()
        for _ in range(2):
            if rng.random() < 0.1:
                elect(world)
            world.run_nodes()
            assert not fitting(world)
            teams.disturb()
