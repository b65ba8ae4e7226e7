"""An ReconcileResult in the making, with its tally of work."""

import heapq
from collections import Counter, defaultdict

from steppe_fsm.store.state import State
from steppe_model.base import SECOND, Timestamp
from steppe_model.state.allocation import Allocation
from steppe_model.state.evaluation import EvalTrigger, Evaluation
from steppe_model.state.placement import GroupWork
from steppe_model.state.plan import Postponement, Stop
from steppe_scheduler import budget
from steppe_scheduler.reconcile.disks import KeptDisks
from steppe_scheduler.reconcile.result import ReconcileResult
from steppe_scheduler.slicing import Steps, parts

# Nomad's words, where it has the case.
NOT_NEEDED = "alloc not needed due to job update"
JOB_STOPPED = "alloc not needed as the job was stopped"
SCALED_DOWN = "alloc not needed as it is beyond its group's count"
SURPLUS = "alloc not needed as another one has its place"
UPDATING = "alloc is being updated due to job update"
RESCHEDULED = "alloc was rescheduled because it failed"
RECONNECTED = "alloc not needed due to disconnected client reconnect"
NODE_UNSUITED = "alloc not needed as its node no longer matches the job"


SHARED_WAIT = SECOND  # waits that end this close together share one evaluation


class ResultBuilder:
    def __init__(self, state: State, evaluation: Evaluation) -> None:
        self.result = ReconcileResult()
        self.work: dict[str, Counter[str]] = defaultdict(Counter)  # by group, GroupWork's fields
        self.disks = KeptDisks(state, evaluation.job_key, self.result)
        self._state = state
        self._evaluation = evaluation
        self._waits: list[tuple[EvalTrigger, Timestamp, str]] = []

    def stop(self, allocation: Allocation, description: str, *, counted: bool = True) -> None:
        """One that has ended is only marked as stopped, which is no work."""
        self.result.stops.append(Stop(allocation.id, description))
        if counted and allocation.live:
            self.work[allocation.group]["stop"] += 1

    def postpone(self, allocation: Allocation, until: Timestamp, triggered_by: EvalTrigger) -> None:
        followup = self._state.evals.get(allocation.followup_eval_id)
        is_arranged = (
            followup is not None
            and followup.status == "pending"
            and followup.id != self._evaluation.id
            and until <= followup.wait_until <= until + SHARED_WAIT
        )
        if not is_arranged:
            self._waits.append((triggered_by, until, allocation.id))

    def finish(self) -> Steps[ReconcileResult]:
        runs = []
        for part in parts(self._waits):
            runs.append(sorted(part))
            yield len(part)
        batches: list[list[tuple[EvalTrigger, Timestamp, str]]] = []
        for wait in heapq.merge(*runs):
            first = batches[-1][0] if batches else None
            if first is None or first[0] != wait[0] or wait[1] > first[1] + SHARED_WAIT:
                batches.append([])
            batches[-1].append(wait)
            yield budget.DECIDE
        for batch in batches:
            triggered_by, until, _ = batch[-1]
            for start in range(0, len(batch), budget.MAX_CHANGES):
                ids = tuple(each for _, _, each in batch[start : start + budget.MAX_CHANGES])
                self.result.postponements.append(Postponement(until, triggered_by, ids))
                yield len(ids)
        self.result.work = {name: GroupWork(**tally) for name, tally in self.work.items()}
        return self.result
