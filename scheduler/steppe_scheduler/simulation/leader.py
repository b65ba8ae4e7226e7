"""A leader's broker and workers in one thread, for whoever supplies the log and the clock."""

from abc import ABC, abstractmethod
from itertools import chain
from random import Random

from steppe_fsm import commands
from steppe_fsm.siblings import abridged
from steppe_fsm.state import State
from steppe_fsm.table import Change
from steppe_model.base import Timestamp
from steppe_model.evaluation import Evaluation
from steppe_model.plan import Outcome
from steppe_scheduler.scheduler import Scheduler
from steppe_scheduler.waking import Waker


class Leader(ABC):
    def __init__(self, state: State, now: Timestamp, rng: Random) -> None:
        self.state, self.now, self.rng = state, now, rng
        self.scheduler, self.waker = Scheduler(state), Waker(state)
        # A new leader tries each blocked evaluation once.
        self.woken = dict.fromkeys(each.id for each in self.open_evals())
        self.refusals: list[str] = []

    @abstractmethod
    def apply(self, command: commands.Command) -> commands.Result:
        """Must pass what changed to `observe`."""

    def observe(self, changes: list[Change]) -> None:
        self.scheduler.observe(changes)
        self.woken.update(dict.fromkeys(self.waker.woken(changes)))

    def open_evals(self) -> list[Evaluation]:
        ids = chain.from_iterable(self.state.indexes.open_evals.values())
        return [self.state.evals[each] for each in ids]

    def ready_evals(self) -> list[Evaluation]:
        """In the broker's order."""
        ready = [
            each
            for each in self.open_evals()
            if (each.id in self.woken if each.status == "blocked" else each.wait_until <= self.now)
        ]
        return sorted(ready, key=lambda each: (-each.priority, each.create_index, each.id))

    def evaluate(self, evaluation: Evaluation) -> Outcome | None:
        """One run of the scheduler, as a worker does it. None if a slice was refused."""
        self.woken.pop(evaluation.id, None)
        for plan in self.scheduler.plan(evaluation, self.now, self.rng.getrandbits(32)):
            refusal = "" if plan.is_empty else self.apply(abridged(plan)).refusal
            self.scheduler.release(plan)
            if refusal:
                self.refusals.append(refusal)
                self.woken.update(
                    dict.fromkeys([evaluation.id, *self.waker.woken_by_refusal(plan)])
                )
                return None
        return plan.outcome
