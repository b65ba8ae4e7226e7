"""Random clusters, jobs and events."""

import hashlib
import random

import msgspec

from steppe_fsm import commands
from steppe_model.spec.job import Network, Port, Spread, SpreadTarget, UpdatePolicy
from steppe_model.spec.task import Affinity, Constraint, DeviceRequest, Numa, Resources
from steppe_model.state.node import (
    LEVEL_ATTRIBUTE,
    Capacity,
    DeviceGroup,
    DriverHealth,
    NumaNode,
    Topology,
)
from tests.scheduler.building import BALANCED, DISTINCT_HOSTS, configure, set_eligible
from tests.support.records import make_facts, make_group, make_job, make_task
from tests.support.world import World

RACK, DATACENTER = "${meta.rack}", "${node.datacenter}"
CONSTRAINTS = (
    Constraint(RACK, "!=", "a"),
    Constraint(RACK, "is_set"),
    Constraint("${node.unique.name}", "regexp", "[0-6]$"),
    Constraint(RACK, "distinct_property", "3"),
    *DISTINCT_HOSTS,
    *BALANCED,
)
AFFINITIES = (Affinity(RACK, "=", "b", 60), Affinity(DATACENTER, "=", "dc1", -25))
GPU_REQUESTS = (
    DeviceRequest("gpu", fraction=0.3),
    DeviceRequest("gpu", fraction=0.6),
    DeviceRequest("gpu", memory_mb=2000),
    DeviceRequest("gpu", memory_mb=5000),
    DeviceRequest("gpu"),
    DeviceRequest("gpu", 2),
)
SPREADS = (
    Spread(DATACENTER),
    Spread(RACK, 30),
    Spread(RACK, 80, (SpreadTarget("a", 50), SpreadTarget("b", 30))),
)


def some(rng, options, chance):
    return tuple(each for each in options if rng.random() < chance)


def random_facts(rng, name):
    numa_nodes = tuple(NumaNode(n, n, tuple(range(3 * n, 3 * n + 3))) for n in range(2))
    cpu, memory_mb = rng.choice((2000, 3000, 5000)), rng.choice((2000, 4000))
    memory = {"memory": "10 GiB" if cpu == 3000 else "4 GiB"}
    gpus = DeviceGroup("v", "gpu", "m", ("a", "b", "c"), memory, {"a": 0, "b": 1, "c": 1})
    return make_facts(
        name,
        datacenter=f"dc{rng.randint(1, 3)}",
        capacity=Capacity(cpu, memory_mb, rng.choice((1500, 9000)), 20_000, 20_003),
        attributes={LEVEL_ATTRIBUTE: "2"},
        meta=rng.choice(({"rack": "a"}, {"rack": "b"}, {"rack": "c"}, {})),
        drivers={"raw_exec": DriverHealth(healthy=rng.random() < 0.9)},
        topology=rng.choice((None, *(Topology(numa_nodes, mhz) for mhz in (200, 400)))),
        devices=some(rng, (gpus,), 0.6),
    )


def random_group(rng, name, system):
    cores = rng.choice((0, 0, 0, 1, 2))
    roll = rng.random()
    devices = (GPU_REQUESTS[int(roll / 0.2 * len(GPU_REQUESTS))],) if roll < 0.2 else ()
    numa = rng.choice((None, Numa("prefer"), Numa("require", ("gpu",) * len(devices))))
    cpu = 0 if cores else rng.choice((200, 700, 1500))
    resources = Resources(cpu, cores, rng.choice((100, 900)), 0, devices, numa if cores else None)
    ports = some(rng, (Port("static", 80), Port("dynamic")), 0.2)
    return make_group(
        name,
        1 if system else rng.randint(1, 9),
        make_task(resources=resources),
        network=Network(ports=ports) if ports else None,
        constraints=some(rng, CONSTRAINTS[:3] if system else CONSTRAINTS, 0.12),
        affinities=() if system else some(rng, AFFINITIES, 0.25),
        spreads=() if system else some(rng, SPREADS[: rng.choice((2, 3))][-2:], 0.25),
    )


def random_job(rng, id, type="service", groups=1):
    system = type == "system"
    made = [random_group(rng, f"g{n}", system) for n in range(groups)]
    if type == "service":
        update = UpdatePolicy(rng.choice((0, 2)))
        update = rng.choice((update, UpdatePolicy(canary=2, auto_promote=True)))
        made = [msgspec.structs.replace(each, update=update) for each in made]
    return make_job(
        id,
        type,
        groups=tuple(made),
        priority=rng.choice((20, 50, 80)),
        datacenters=rng.choice((("*",), ("dc1", "dc2"))),
        constraints=() if system else some(rng, CONSTRAINTS, 0.08),
    )


class Churn:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.world = World(seed)
        for _ in range(self.rng.randint(4, 12)):
            self.register()

    def register(self):
        name = f"n{self.rng.randrange(14)}"
        self.world.register(name, random_facts(self.rng, name))

    def job(self):
        id, type = self.rng.choice(
            [("a", "service"), ("b", "service"), ("c", "service"), ("d", "batch"), ("e", "system")]
        )
        return random_job(self.rng, id, type, self.rng.choice((1, 1, 2, 3)))

    def disturb(self):
        """One event that is not a job's submission."""
        rng, world = self.rng, self.world
        node = world.state.nodes.get(f"n{rng.randrange(14)}")
        live = [each for each in world.state.allocs.values() if each.live]
        live.sort(key=lambda each: (each.job_id, each.group, each.index, each.create_index))
        event = rng.choice(("node", "eligible", "down", "settings", *["report"] * 4))
        if event == "report" and live:
            chosen = rng.choice(live)
            ending = "complete" if chosen.job_id == "d" else "failed"
            world.report(chosen, rng.choice((ending, "running")), healthy=True)
        elif event == "eligible" and node:
            set_eligible(world, node.id, not node.eligible)
        elif event == "down" and node:
            if node.status == "down":
                world.apply(commands.PurgeNode(node.id))
            else:
                world.silence(node.id)
        elif event == "settings":
            preempt = rng.random() < 0.6
            algorithm = rng.choice(("binpack", "spread"))
            configure(world, algorithm=algorithm, preempt_service=preempt, preempt_batch=preempt)
        else:
            self.register()


def fingerprint(seeds):
    digest = hashlib.sha256()
    for seed in seeds:
        churn = Churn(seed)
        for _ in range(25):
            churn.disturb()
            churn.world.run(churn.job())
        digest.update(repr(sorted(churn.world.state.allocs.items())).encode())
    return digest.hexdigest()
