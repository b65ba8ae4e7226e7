"""Random work in namespaces that share quotas, whose limits and members keep changing."""

from random import Random

import pytest

from steppe_fsm import arguments, commands
from steppe_fsm.store.quotas import usage_of
from steppe_model.spec.task import DeviceRequest, Resources
from steppe_model.state.cluster import Namespace, SchedulerConfig
from steppe_model.state.node import DeviceGroup
from steppe_scheduler.admission import quota_queue
from steppe_scheduler.dry_run import DryRun
from tests.support.gangs import succeed
from tests.support.quotas import AT_LEVEL_2, limit
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

NAMESPACES, QUOTAS = ("a", "b", "c"), ("q", "r")


class Site:
    def __init__(self, seed):
        self.rng, self.world = Random(seed), World(seed)
        for name, model in (("n1", "A"), ("n2", "B"), ("n3", "B")):
            devices = (DeviceGroup("nvidia", "gpu", model, (f"{name}-0", f"{name}-1")),)
            self.world.add_node(name, memory_mb=1000, devices=devices, attributes=AT_LEVEL_2)
        config = SchedulerConfig(preempt_batch=seed % 2 == 0)
        self.world.apply(commands.SetSchedulerConfig(arguments.SetSchedulerConfig(config)))
        limit(self.world, "a", "b", memory_mb=900)
        limit(self.world, "c", name="r", memory_mb=600)

    def submit(self):
        rng = self.rng
        devices = rng.choice(((), (), (DeviceRequest("gpu"),)))
        task = make_task(
            resources=Resources(memory_mb=rng.choice((100, 300, 800)), devices=devices)
        )
        group = make_group(count=rng.randint(1, 3), task=task, gang=rng.random() < 0.3)
        number = rng.randrange(12)
        kind = "service" if number < 2 else "batch"
        fields = {"namespace": rng.choice(NAMESPACES), "priority": rng.choice((50, 50, 70))}
        self.world.submit(make_job(f"j{number}", kind, group=group, **fields))

    def finish(self):
        if batch := self.running_batch():
            succeed(self.world, self.rng.choice(batch))

    def change_limits(self):
        devices = self.rng.choice(({}, {"gpu": 2000}, {"nvidia/gpu/B": 1000}))
        memory_mb = self.rng.choice((0, 500, 900, 1700))
        limit(self.world, name=self.rng.choice(QUOTAS), memory_mb=memory_mb, devices=devices)

    def move(self):
        namespace = Namespace(self.rng.choice(NAMESPACES), quota=self.rng.choice(("", *QUOTAS)))
        self.world.apply(commands.PutNamespace(namespace))

    def running_batch(self):
        state = self.world.state
        live = (each for each in state.allocs.values() if each.live)
        return [each for each in live if state.version_of(each).job.type == "batch"]

    def use(self):
        """By quota and resource: the use, and the limit if there is one."""
        found = {}
        for quota in self.world.state.quotas.values():
            used, limits = usage_of(self.world.state, quota).resources, quota.resources
            if limits.memory_mb:
                found[quota.name, "memory"] = used.memory_mb, limits.memory_mb
            for name, most in limits.devices.items():
                found[quota.name, name] = used.devices[name], most
        return found

    def settle_within_limits(self):
        before = self.use()
        self.world.run_nodes()
        for key, (used, most) in self.use().items():
            assert used <= max(most, before[key][0]), key

    def check_nothing_waits_in_vain(self):
        world = self.world
        before = set(world.state.allocs)
        for key in sorted(world.state.indexes.open_evals):
            world.apply(commands.EvaluateJob(arguments.EvaluateJob(key[1], key[0])))
            world.settle()
        assert set(world.state.allocs) == before


@pytest.mark.parametrize("seed", range(12))
def test_no_quota_is_exceeded_and_whatever_fits_runs_in_the_end(seed, monkeypatch):
    if seed % 3:
        monkeypatch.setattr(quota_queue, "WAKE_AT_ONCE", 1)
        monkeypatch.setattr(quota_queue, "LOOK_AT_ONCE", 2)
    site = Site(seed)
    world, actions = site.world, [site.submit, site.finish, site.change_limits, site.move]
    for action in site.rng.choices(actions, (6, 6, 1, 0.5), k=60):
        world.now += 1
        action()
        site.settle_within_limits()
    site.check_nothing_waits_in_vain()
    while site.running_batch():
        site.finish()
        site.settle_within_limits()
    # With no batch work running, what still waits could not start even if it were alone.
    for key in sorted(world.state.indexes.open_evals):
        trial = DryRun(world.scheduler.occupancy, world.state.jobs[key], world.now)
        assert not any(plan.placements for plan in trial.slices(0)), key
    assert not world.refusals
    world.check()
