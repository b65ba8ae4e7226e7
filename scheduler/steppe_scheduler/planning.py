"""One evaluation's way through the stages: reconcile, then filter and score, then commit."""

from collections import Counter
from contextlib import suppress
from random import Random

from msgspec.structs import replace

from steppe_model.base import Timestamp
from steppe_model.spec.job import Job, StoredJob
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.placement import PlacementMetrics
from steppe_model.state.plan import Outcome, Placement, Plan
from steppe_scheduler import budget as costs
from steppe_scheduler.admission.claims import Claims
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.admission.quotas import QuotaGate, ledger_of
from steppe_scheduler.budget import Budget, SliceFull
from steppe_scheduler.cluster.overlay import PlanOverlay, Withheld
from steppe_scheduler.commit.outcome import infeasible_groups, outcome_of
from steppe_scheduler.commit.slices import UncommittedChanges, with_gangs
from steppe_scheduler.feasibility.columns import Mask
from steppe_scheduler.placement.batches import Batch, batches_of
from steppe_scheduler.placement.gangs import GangPlacer
from steppe_scheduler.placement.node_queries import ColumnQueries
from steppe_scheduler.placement.placer import Placer
from steppe_scheduler.placement.reach import guaranteed_rows, may_reclaim
from steppe_scheduler.reconcile.job import reconcile
from steppe_scheduler.reconcile.result import GangAttempt, ReconcileResult
from steppe_scheduler.scoring.node_scorer import NodeScorer
from steppe_scheduler.slicing import Steps, advance
from steppe_scheduler.topology.counts import AllocCounts


class Planner:
    """Made and sliced only within a slice of its overlay.

    A large job's first slices are empty: they only reconcile, count and make `batches`.
    """

    def __init__(
        self,
        overlay: PlanOverlay,
        version: StoredJob | None,
        evaluation: Evaluation,
        now: Timestamp,
        seed: int,
        *,
        queue: Queue | None,
        always_counts: bool = False,
    ) -> None:
        """`always_counts` fills `alloc_counts` even if nothing is to be placed.

        With no `queue`, the job is planned as if no other were waiting.
        """
        self._quotas = queue.quotas if queue else None
        self._claims = None
        if queue and version and version.job.type == "batch":
            self._claims = Claims(queue, version, now)
        self.queries = ColumnQueries(overlay, version.job if version else Job())
        self.alloc_counts = AllocCounts()
        self.batches: list[Batch] = []
        self._overlay, self._version, self._evaluation = overlay, version, evaluation
        self._empty = Plan(evaluation.id, version.revision if version else 0, overlay.state.index)
        self._allocations = overlay.state.job_allocs(evaluation.job_key)
        self._rng = Random(f"{seed}/{evaluation.id}")  # a repeated seed repeats no ids
        self._infeasible: dict[str, PlacementMetrics] = {}
        if version:
            self._infeasible = infeasible_groups(version, self.queries, overlay.columns)
        self._reconciling = self._reconcile(now, always_counts)
        self._pending: list[Batch] = []
        self._preemptions: Counter[str] = Counter()
        self._placed_gangs: list[GangAttempt] = []  # in this slice

    def next_slice(self) -> Plan:
        budget = Budget()
        self.queries.begin_slice()
        if not advance(self._reconciling, budget.work):
            return self._empty
        plan = self._changes.before_placements(self._empty, budget)
        if self._pending:
            plan = self._with_placements(plan, budget)
        if self._pending:
            return plan
        plan = self._changes.after_placements(plan, budget)
        return plan if self._changes.remain else replace(plan, outcome=self._outcome())

    def _reconcile(self, now: Timestamp, always_counts: bool) -> Steps[None]:
        overlay, version, queries = self._overlay, self._version, self.queries
        result: ReconcileResult = yield from reconcile(
            overlay.state, version, self._allocations, self._evaluation, queries, now, self._rng
        )
        if version and (result.requests or always_counts):
            yield from self.alloc_counts.take(self._allocations, version, result)
            self.batches = yield from batches_of(
                result.requests, version, queries, overlay, self.alloc_counts
            )
        if self._claims and self.batches:
            yield from self._claims.read()
        self._work, self._progress = result.work, result.progress
        self._changes = UncommittedChanges(result)
        self._pending = list(self.batches)

    def _with_placements(self, plan: Plan, budget: Budget) -> Plan:
        state = self._overlay.state
        for stop in plan.stops:
            if allocation := state.allocs.get(stop.alloc_id):
                self._overlay.remove(allocation)
        placements: list[Placement] = []
        with suppress(SliceFull):
            while self._pending and not budget.spent:
                batch = self._pending[0]
                guaranteed = self._guaranteed(batch)
                with self._overlay.withholding(self._withheld_from(batch, guaranteed)):
                    self._limit_by_quota(batch)
                    self._place_first_batch(budget, placements, guaranteed)
        if not placements:
            return plan
        plan = replace(plan, placements=tuple(placements), slice_index=state.index)
        gangs, self._placed_gangs = self._placed_gangs, []
        return with_gangs(plan, gangs) if gangs else plan

    def _guaranteed(self, batch: Batch) -> Mask | None:
        """The rows where its next placement is within its namespace's guarantee, if any are."""
        placing = self._overlay, batch.spec, len(batch.requests) if batch.gang else 1
        return guaranteed_rows(*placing) if may_reclaim(*placing) else None

    def _has_outgrown(self, batch: Batch, guaranteed: Mask) -> bool:
        if not may_reclaim(self._overlay, batch.spec, 1):
            return True
        varies = batch.spec.demand.varies_by_node
        return varies and bool((guaranteed & ~guaranteed_rows(self._overlay, batch.spec, 1)).any())

    def _limit_by_quota(self, batch: Batch) -> None:
        overlay = self._overlay
        if overlay.quota is None:
            overlay.quota = ledger_of(overlay, batch.spec.job)
            if overlay.quota and self._claims:
                self._claims.keep_quota(overlay.quota)
        if overlay.quota and batch.quota is None:
            batch.quota = QuotaGate(overlay, batch.spec, self._note_refusal)

    def _note_refusal(self) -> None:
        if self._quotas and self._evaluation.id:  # a dry run leaves nothing to wake
            self._quotas.note_refusal(self._evaluation.job_key)

    def _withheld_from(self, batch: Batch, guaranteed: Mask | None) -> Withheld | None:
        claims = self._claims
        return claims.withheld_from(batch.spec, batch.replacing, guaranteed) if claims else None

    def _place_first_batch(
        self, budget: Budget, placements: list[Placement], guaranteed: Mask | None
    ) -> None:
        batch, overlay, alloc_counts = self._pending[0], self._overlay, self.alloc_counts
        if batch.gang:
            placements += self._place_gang(batch, batch.gang, budget)
            del self._pending[0]
            return
        scorer = NodeScorer(overlay, alloc_counts, batch.spec, batch, self._pending)
        placer = Placer(batch, scorer, alloc_counts, budget, self._evaluation.id, self._rng)
        requests = batch.requests
        while requests and not budget.spent:
            if placement := placer.place(requests[0]):
                placements.append(placement)
                if evicted := len(placement.allocation.preempted):
                    self._preemptions[batch.role.group] += evicted
            requests.popleft()
            if placer.full:
                batch.unplaced += requests
                requests.clear()
            if guaranteed is not None and self._has_outgrown(batch, guaranteed):
                break  # the rest must leave room to other namespaces' reservations
        batches_read = len(self._pending) if any(it.looks_ahead for it in scorer.tallies) else 1
        budget.work -= batches_read * (costs.PREPARE + len(overlay.columns.nodes) // 5)
        if not requests:
            self._changes.drop_moves(self._pending.pop(0))

    def _place_gang(self, batch: Batch, gang: GangAttempt, budget: Budget) -> list[Placement]:
        members = GangPlacer(
            batch, self._overlay, self.alloc_counts, budget, self._evaluation.id, self._rng
        ).place()
        if members:
            evicted = sum(len(each.allocation.preempted) for each in members)
            self._preemptions += Counter({batch.role.group: evicted})
            self._placed_gangs.append(gang)
            budget.changes -= len(members) + len(gang.stops) + evicted
        return members

    def _outcome(self) -> Outcome:
        outcome = outcome_of(self._work, self.batches, self._preemptions, self._overlay.columns)
        failures = self._infeasible | outcome.failures
        return replace(outcome, failures=failures, progress=self._progress)
