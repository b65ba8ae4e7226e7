"""One evaluation's way from an intent to slices of a plan."""

from collections import Counter, deque
from contextlib import suppress
from functools import cached_property
from random import Random
from typing import TypeVar

from msgspec.structs import replace

from steppe_model.base import Timestamp
from steppe_model.evaluation import Evaluation
from steppe_model.job import Job, StoredJob
from steppe_model.plan import Outcome, Placement, Plan
from steppe_scheduler import budget as costs
from steppe_scheduler.batches import batches_of, planned_shares
from steppe_scheduler.budget import Budget, SliceFull
from steppe_scheduler.census import Census
from steppe_scheduler.fitting.context import Context
from steppe_scheduler.fleet import ColumnFleet
from steppe_scheduler.outcome import homeless, outcome_of
from steppe_scheduler.placer import Batch, Placer
from steppe_scheduler.ranking.judge import Judge
from steppe_scheduler.reconcile import reconcile

Item = TypeVar("Item")


def _take(queue: deque[Item], budget: Budget) -> tuple[Item, ...]:
    taken = tuple([queue.popleft() for _ in range(min(len(queue), budget.changes))])
    budget.changes -= len(taken)
    return taken


class Planning:
    """Made and sliced only within a slice of its context."""

    def __init__(
        self,
        context: Context,
        version: StoredJob | None,
        evaluation: Evaluation,
        now: Timestamp,
        seed: int,
    ) -> None:
        state, fleet = context.state, ColumnFleet(context, version.job if version else Job())
        self._context, self._version, self._evaluation = context, version, evaluation
        self._snapshot_index = state.index
        self._rng = Random(f"{seed}/{evaluation.id}")  # a repeated seed repeats no ids
        intent = reconcile(state, version, evaluation.job_key, evaluation, fleet, now, self._rng)
        self._intent = intent
        self._deployment = intent.deployment
        self._stops, self._updates = deque(intent.stops), deque(intent.updates)
        self.fleet = fleet
        self.batches: list[Batch] = []
        if version and intent.wants:
            self.batches = batches_of(intent.wants, version, fleet, context, self.census)
        self._pending = list(self.batches)
        self._preemptions: Counter[str] = Counter()
        self._homeless = homeless(version, fleet, context.columns) if version else {}

    @cached_property
    def census(self) -> Census:
        assert self._version is not None
        return Census(self._context.state, self._version, self._intent)

    def next_slice(self) -> Plan:
        budget, context = Budget(), self._context
        deployment, self._deployment = self._deployment, None
        stops = _take(self._stops, budget)
        for stop in stops if self._pending else ():
            if allocation := context.state.allocs.get(stop.alloc_id):
                context.remove(allocation)
        updates = _take(self._updates, budget)
        placements: list[Placement] = []
        with suppress(SliceFull):
            while self._pending and not budget.spent:
                self._place_some(budget, placements)
        last = not (self._stops or self._updates or self._pending)
        return Plan(
            eval_id=self._evaluation.id,
            job_revision=self._version.revision if self._version else 0,
            snapshot_index=self._snapshot_index,
            deployment=deployment,
            stops=stops,
            updates=updates,
            placements=tuple(placements),
            postponements=tuple(self._intent.postponements) if last else (),
            outcome=self._outcome() if last else None,
        )

    def _place_some(self, budget: Budget, placements: list[Placement]) -> None:
        batch, context, census = self._pending[0], self._context, self.census
        planned = planned_shares(self._pending, census, context)
        judge = Judge(context, census, batch.needs, batch.role, batch.datacenters, planned)
        placer = Placer(batch, judge, census, budget, self._evaluation.id, self._rng)
        rounds = len(self._pending) if planned else 1
        wants = batch.wants
        while wants and not budget.spent:
            if placement := placer.place(wants[0]):
                placements.append(placement)
                if evicted := len(placement.allocation.preempted):
                    self._preemptions[batch.role.group] += evicted
            wants.popleft()
        budget.work -= rounds * (costs.PREPARE + len(context.columns.nodes) // 5)
        if not wants:
            del self._pending[0]

    def _outcome(self) -> Outcome:
        outcome = outcome_of(self._intent, self.batches, self._preemptions, self._context.columns)
        return replace(outcome, failures=self._homeless | outcome.failures)
