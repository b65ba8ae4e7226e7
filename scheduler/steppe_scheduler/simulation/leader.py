"""A leader's broker and workers in one thread, for whoever supplies the log and the clock."""

from abc import ABC, abstractmethod
from itertools import chain
from random import Random

from steppe_fsm import commands
from steppe_fsm.codec.plan_encoding import abridged
from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change
from steppe_model.base import Timestamp
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.plan import Outcome
from steppe_scheduler.admission.admit import Admit, admit
from steppe_scheduler.admission.order import rank_of
from steppe_scheduler.blocked.evals import BlockedEvals
from steppe_scheduler.blocked.retries import changes_nothing
from steppe_scheduler.scheduler import Scheduler


class Leader(ABC):
    def __init__(self, state: State, now: Timestamp, rng: Random) -> None:
        self.state, self.now, self.rng = state, now, rng
        self.scheduler = Scheduler(state)
        self.blocked_evals = BlockedEvals(state, self.scheduler)
        self.woken: dict[str, None] = {}  # blocked evaluations to run whatever the room
        self._pending = {each.id: None for each in self.open_evals() if each.status == "pending"}
        self.refusals: list[str] = []

    @abstractmethod
    def apply(self, command: commands.Command) -> commands.Result:
        """Must pass what changed to `observe`."""

    def observe(self, changes: list[Change]) -> None:
        self.scheduler.observe(changes)
        self.blocked_evals.observe(changes)
        for table, key, _, new in changes:
            if table == "evals" and new and new.status == "pending":
                self._pending[key] = None
            elif table == "evals":
                self._pending.pop(key, None)

    def open_evals(self) -> list[Evaluation]:
        ids = chain.from_iterable(self.state.indexes.open_evals.values())
        return [self.state.evals[each] for each in ids]

    def next_blocked(self) -> Evaluation | None:
        while match := self.blocked_evals.next(self.now):
            evaluation = match.evaluation
            if evaluation is None:
                continue
            if self._is_admitted(evaluation):
                return evaluation
            self.blocked_evals.set_aside(evaluation.job_key)
            self.woken[evaluation.id] = None
        return None

    def _is_admitted(self, evaluation: Evaluation) -> bool:
        return isinstance(admit(self.state, evaluation, self.now), Admit)

    def ready_evals(self) -> list[Evaluation]:
        """In the broker's order, up to the first blocked one: the rest depends on what it takes."""
        waiting = map(self.state.evals.get, self._pending | self.woken)
        ready = [each for each in waiting if each and not each.ended]
        ready = [each for each in ready if self._is_admitted(each)]
        blocked = self.next_blocked()
        ranks = {it.id: rank_of(self.state, it, self.now) for it in (*ready, blocked) if it}
        if blocked:
            ready = [each for each in ready if ranks[each.id] < ranks[blocked.id]] + [blocked]
        return sorted(ready, key=lambda each: (ranks[each.id], each.id))

    def next_wake(self) -> Timestamp:
        """When the queue may let a job go though nothing else has happened; 0 for never."""
        return self.blocked_evals.next_change

    def evaluate(self, evaluation: Evaluation) -> Outcome | None:
        """One run of the scheduler, as a worker does it. None if a slice was refused."""
        key = evaluation.job_key
        self.woken.pop(evaluation.id, None)
        self.blocked_evals.begin(key)
        for plan in self.scheduler.plan(evaluation, self.now, self.rng.getrandbits(32)):
            if plan.outcome:
                self.blocked_evals.planned(evaluation, plan.outcome, self.now)
            if changes_nothing(plan, evaluation):
                continue
            refusal = self.apply(abridged(plan)).refusal
            self.scheduler.release(plan)
            if refusal:
                self.refusals.append(refusal)
                self.blocked_evals.refused(plan)
                if not self.state.evals[evaluation.id].ended:
                    self.woken[evaluation.id] = None
                self.blocked_evals.end(key)
                return None
        self.blocked_evals.end(key)
        return plan.outcome
