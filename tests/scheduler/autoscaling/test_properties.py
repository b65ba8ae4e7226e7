"""What holds for any demand, with leaders that change and readings that go missing."""

import math
import random
from itertools import pairwise

import pytest

from steppe_model.base import SECOND
from steppe_model.spec.job import UpdatePolicy
from tests.support.autoscaling import ROUND_S, ElasticWorld, elastic_job

SEEDS = range(40)


def draw(rng):
    least = rng.randint(1, 4)
    settings = {"min": least, "max": least + rng.randint(0, 16)}
    settings |= {"target_cpu": rng.choice((20, 50, 90, 300))}
    settings |= {"cooldown": rng.choice((5, 20, 40)) * SECOND}
    return rng.randint(least, settings["max"]), settings


def test_every_step_keeps_the_bounds_and_the_cooldown_and_a_step_down_has_its_proof():
    steps = [step for seed in SEEDS for step in checked_steps(seed)]
    assert sum(after > before for before, after in steps) > len(SEEDS)
    assert sum(after < before for before, after in steps) > len(SEEDS)


def checked_steps(seed):
    rng = random.Random(seed)
    count, settings = draw(rng)
    group = {"update": UpdatePolicy(progress_deadline=100 * SECOND, healthy_deadline=60 * SECOND)}
    world = ElasticWorld(elastic_job(count, group=group, **settings), seed)
    target, cooldown = settings["target_cpu"], settings["cooldown"]
    need, blind, rounds, times = count, None, [], []
    for number in range(400):
        if rng.random() < 0.03:
            need = rng.choice((0.2, 1, 1, 2)) * rng.uniform(0, settings["max"])
        if rng.random() < 0.03:
            blind = rng.choice((None, None, None, rng.randrange(world.count)))
        if rng.random() < 0.01:
            world.elect()
        if rng.random() < 0.005:
            world.is_healthy = rng.choice((True, True, None))
            world.submit(elastic_job(count, f"v{number}", group, **settings))
        before, was_blind = world.count, any(each.index == blind for each in world.live())
        world.follow(ROUND_S, need * target, is_measured=lambda it, blind=blind: it.index != blind)
        rounds.append((world.now, need, was_blind))
        assert settings["min"] <= world.count <= settings["max"]
        if world.count != before:
            times.append(world.now)
        if world.count > before:
            assert need > before
        if world.count < before:
            watched = [each for each in rounds if each[0] >= world.now - 5 * cooldown]
            assert not any(was_blind for *_, was_blind in watched)
            assert max(need for _, need, _ in watched) <= world.count
            assert not any(each.active for each in world.state.deployments.values())
    assert all(later - earlier >= cooldown for earlier, later in pairwise(times))
    world.check()
    return world.steps


@pytest.mark.parametrize("seed", SEEDS)
def test_a_steady_demand_with_noise_is_met_and_the_count_never_turns_back(seed):
    rng = random.Random(seed)
    count, settings = draw(rng)
    world = ElasticWorld(elastic_job(count, **settings), seed)
    target, need = settings["target_cpu"], rng.uniform(0, settings["max"] + 2)
    counts = [count]
    for _ in range(400):
        if rng.random() < 0.003:
            world.elect()
        world.follow(ROUND_S, need * target * rng.uniform(0.96, 1.04))
        counts.append(world.count)
    assert counts in (sorted(counts), sorted(counts, reverse=True))
    assert len(set(counts[-100:])) == 1
    scaling = world.job().job.groups[0].scaling
    fewest, most = need * 0.96 / 1.1, math.ceil(need * 1.04 / 0.9)
    assert scaling.clamp(fewest) <= world.count <= scaling.clamp(most)
