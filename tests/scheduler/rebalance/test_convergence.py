"""On random clusters, every planned move is made, and then none is left."""

import random

import pytest

from steppe_model.spec.job import MigratePolicy, Spread, SpreadTarget
from steppe_model.spec.job_affinity import NOT_WITH_JOB, WITH_JOB
from steppe_model.spec.task import Affinity, Constraint
from steppe_scheduler.rebalance import projection
from tests.scheduler.rebalance.building import RACK, add_node, service
from tests.support.invariants import check_not_overbooked
from tests.support.rebalancing import plan, rebalance
from tests.support.world import World

NAMES = "web", "api", "db", "cache"


def random_service(rng, name):
    other, where = rng.choice([each for each in NAMES if each != name]), rng.choice(("", RACK))
    rules = {
        "spreads": [Spread(RACK), Spread(RACK, 20, (SpreadTarget("r0", 70),))],
        "affinities": [
            Affinity(RACK, "=", f"r{rng.randrange(3)}", rng.choice((-50, 30, 100))),
            Affinity(where, WITH_JOB, other, rng.choice((-50, 30, 100))),
            Affinity(where, NOT_WITH_JOB, rng.choice(NAMES), 50),
        ],
        "constraints": [
            Constraint(RACK, "distinct_property", "3"),
            Constraint("", "balance_datacenters"),
            Constraint(where, rng.choice((WITH_JOB, NOT_WITH_JOB)), other),
        ],
    }
    shares = {"spreads": 0.3, "affinities": 0.3, "constraints": 0.15}
    drawn = {key: tuple(it for it in rules[key] if rng.random() < shares[key]) for key in rules}
    policy = MigratePolicy(max_parallel=rng.randint(1, 3), stop_first=rng.random() < 0.3)
    return service(name, rng.randint(1, 5), rng.choice((100, 500, 1500)), migrate=policy, **drawn)


def grown_cluster(seed):
    rng, world = random.Random(seed), World(seed)

    def grow(names):
        for name in names:
            facts = {"datacenter": f"dc{ord(name) % 2}", "meta": {"rack": f"r{rng.randrange(3)}"}}
            add_node(world, name, memory_mb=rng.choice((4000, 8000)), **facts)

    grow("abc")
    for name in NAMES:
        world.submit(random_service(rng, name))
        world.run_nodes()
    grow("defg")
    world.run_nodes()
    for name in NAMES:  # a move might let it start, which would change what is best
        if len(world.live(name)) < world.job(name).job.groups[0].count:
            world.stop_job(name)
    world.run_nodes()
    return world


def used_nodes(world):
    return {each.node_id for each in world.state.allocs.values() if each.live}


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_one_rebalance_is_enough(first, monkeypatch):
    if first % 40:
        monkeypatch.setattr(projection, "MAX_WORK", 1)
    made = 0
    for seed in range(first, first + 20):
        world = grown_cluster(seed)
        for compact in (False, True):
            before = used_nodes(world)
            if ended := rebalance(world, compact=compact):
                assert ended.status == "complete", (seed, ended)
                assert not compact or used_nodes(world) < before, seed
                made += len(ended.moves)
            world.run_nodes()
            assert plan(world, compact=compact).moves == (), seed
            check_not_overbooked(world.state)
        world.check()
    assert made > 40
