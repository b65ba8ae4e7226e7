"""At level 1, the first release's state machine and today's do the same with every entry."""

from contextlib import suppress
from random import Random

import msgspec
from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.handlers.gc import COLLECTABLE
from steppe_fsm.handlers.scaling import KEPT_SCALING_EVENTS
from steppe_model.api.allocations import StopAllocationRequest
from steppe_model.api.jobs import EvaluateJobRequest, RevertJobRequest, ScaleJobRequest
from steppe_model.errors import ConflictError, InvalidError, NotFoundError
from steppe_model.levels import Use, newest_use, without_later_fields
from steppe_model.spec.job import EphemeralDisk, ReschedulePolicy
from tests.faults.formats import replay
from tests.scheduler.reconcile.chaos import NODES, Chaos
from tests.support.records import make_job, make_task
from tests.support.world import World

SEEDS, STEPS = 36, 90


class Recorder(World):
    """Holds every command to level 1, as a server does, and keeps the log."""

    def __init__(self, seed):
        super().__init__(seed, level=1)
        self.log = []

    def apply(self, command, request_id=""):
        assert (command.since, newest_use(command)) == (1, Use()), command
        command = without_later_fields(command, 1)
        entry = commands.Entry(command, self.now, self.rng.randbytes(8), request_id)
        self.log.append((self.state.index + 1, commands.encode(entry)))
        return commands.decode_result(self.machine.apply(*self.log[-1])).checked()


class OldChaos(Chaos):
    """With sticky disks, and with what else has rules that changed at level 2."""

    def __init__(self, seed):
        self.rng, self.world = Random(seed), Recorder(seed)
        self.type = ["service", "batch", "service", "system", "batch", "sysbatch"][seed % 6]
        for number, name in enumerate(NODES):
            self.world.add_node(name, datacenter=f"dc{number % 2}", meta={"colour": "blue"})
        self.new_version()

    def _random_group(self, name):
        disks = (
            EphemeralDisk(),
            EphemeralDisk(sticky=True),
            EphemeralDisk(sticky=True, migrate=True),
        )
        group = replace(super()._random_group(name), ephemeral_disk=self.rng.choice(disks))
        if group.update:
            group = replace(group, update=replace(group.update, start_first=False))
        if self.type == "batch" and self.rng.random() < 0.5:
            return replace(group, reschedule=ReschedulePolicy(attempts=0, unlimited=False))
        return group

    def step(self):
        rare = (
            *(self.collect, self.revert, self.purge_node, self.resubmit, self.report_late),
            *(self.stop_twice, self.force, self.scale_often, self.preempt),
            *(self.hurry_one, self.scale_to_nothing),
        )
        with suppress(ConflictError, InvalidError, NotFoundError):
            if self.rng.random() < 0.2:
                self.rng.choice(rare)()
            else:
                super().step()
        if self.rng.random() < 0.7:
            self.world.settle()

    def one_is_moved(self):
        """Level 1 has no rebalance, and moves an allocation only by stopping it."""
        self.operator_stops_one()

    def collect(self):
        for table in COLLECTABLE:
            if table != "nodes":
                keys = tuple(self.world.state.tables[table])
                self.world.apply(commands.Collect(table, keys, self.world.now + 1))

    def revert(self):
        request = RevertJobRequest("web", version=self.rng.randrange(3))
        self.world.apply(commands.RevertJob.of(request))

    def purge_node(self):
        node = self.world.state.nodes[self.rng.choice(NODES)]
        self.world.apply(commands.PurgeNode(node.id))
        self.world.register(node.id, node.facts)

    def resubmit(self):
        self.world.stop_job()
        self.world.submit(self.job)

    def stop_twice(self):
        purge = self.rng.random() < 0.5
        for hurry in (False, True):
            self.world.stop_job(purge=purge, no_shutdown_delay=hurry)
            self.world.settle()

    def hurry_one(self):
        for allocation in self.world.live()[:1]:
            for hurry in (False, True):
                request = StopAllocationRequest(allocation.id, hurry)
                self.world.apply(commands.StopAllocation.of(request))

    def scale_to_nothing(self):
        self.new_version()
        for group in self.job.groups:
            self.world.settle()
            self.world.apply(commands.ScaleJob.of(ScaleJobRequest("web", group=group.name)))

    def force(self):
        request = EvaluateJobRequest("web", force_reschedule=True)
        self.world.apply(commands.EvaluateJob.of(request))

    def scale_often(self):
        for number in range(KEPT_SCALING_EVENTS + 1):
            request = ScaleJobRequest("web", group="a" if number else "b", count=number % 2)
            self.world.apply(commands.ScaleJob.of(request))

    def preempt(self):
        self.world.run(make_job("hog", "system", task=make_task(cpu=4000), priority=100))
        self.world.stop_job("hog", purge=True)

    def report_late(self):
        if found := self.world.allocs():
            self.world.report(self.rng.choice(found), self.rng.choice(["running", "complete"]))


def story(seed):
    chaos = OldChaos(seed)
    for _ in range(STEPS):
        chaos.step()
    return chaos.world.log, list(chaos.world.machine.snapshot())


def test_one_log_gives_both_releases_the_same_bytes(first_release):
    cases = [story(seed) for seed in range(SEEDS)]
    answers = first_release.python(replay.__file__, msgspec.msgpack.encode(cases))
    unpack = msgspec.msgpack.decode
    for seed, ((log, saved), old) in enumerate(zip(cases, unpack(answers), strict=True)):
        new = replay.replay(log, saved)
        for (index, entry), theirs, ours in zip(log, old[0], new[0], strict=True):
            if ours != theirs:
                assert unpack(ours) == unpack(theirs), f"seed {seed}, {index}: {unpack(entry)}"
        assert new == old, f"seed {seed}"
