"""Anything may happen between a plan and its commit, and a restored replica must keep step."""

from contextlib import suppress

import pytest

from steppe_fsm import commands
from steppe_fsm.codec.plan_encoding import abridged
from steppe_fsm.handlers.gc import COLLECTABLE
from steppe_fsm.machine import Machine
from steppe_model.errors import SteppeError
from steppe_scheduler import budget, slicing
from tests.scheduler.reconcile.chaos import NODES, Chaos
from tests.support.invariants import check_not_overbooked


class Race(Chaos):
    def __init__(self, seed):
        super().__init__(seed)
        self.twin = Machine()
        self.restore_twin()
        machine = self.world.machine
        apply_alone = machine.apply

        def apply_to_both(index, entry):
            result = apply_alone(index, entry)
            assert self.twin.apply(index, entry) == result
            return result

        machine.apply = apply_to_both

    def restore_twin(self):
        self.twin.restore(self.world.state.index, self.world.machine.snapshot())

    def time_passes(self):
        if not self.planning:
            super().time_passes()

    def one_is_moved(self):
        """Its marks are set outside the log."""
        super().one_is_moved()
        self.restore_twin()

    def collect(self):
        for name in COLLECTABLE:
            keys = tuple(self.world.state.tables[name])
            self.world.apply(commands.Collect(name, keys, self.world.now))

    def purge_node(self):
        with suppress(SteppeError):
            self.world.apply(commands.PurgeNode(self.rng.choice(NODES)))

    def disturb(self):
        self.rng.choices([self.step, self.collect, self.purge_node], [20, 2, 1])[0]()
        for number, name in enumerate(NODES):
            if name not in self.world.state.nodes:
                self.world.add_node(name, datacenter=f"dc{number % 2}", meta={"colour": "blue"})

    def round(self):
        world, self.planning = self.world, False
        self.disturb()
        self.planning = True
        for evaluation in world.ready_evals()[:1]:
            for plan in world.scheduler.plan(evaluation, world.now, self.rng.getrandbits(32)):
                for _ in range(self.rng.randrange(4)):
                    self.disturb()
                if plan.is_empty:
                    continue
                world.woken.pop(evaluation.id, None)
                refusal = world.apply(abridged(plan)).refusal
                world.scheduler.release(plan)
                if refusal:
                    world.woken[evaluation.id] = None
                    break


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("pausing", [False, True])
def test_no_race_breaks_the_state_or_parts_the_replicas(seed, pausing, monkeypatch):
    if pausing:
        monkeypatch.setattr(slicing, "PART", 2)
        monkeypatch.setattr(budget, "MAX_WORK", 6)
    race = Race(seed)
    for number in range(60):
        race.round()
        assert race.twin.state.tables == race.world.state.tables
        if number % 10 == 0:
            race.restore_twin()
    race.heal()
    race.world.check()
    check_not_overbooked(race.world.state)
    assert race.twin.state.tables == race.world.state.tables
