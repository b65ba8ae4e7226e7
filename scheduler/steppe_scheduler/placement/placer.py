"""Turning placement requests into placements."""

from functools import cached_property
from random import Random

import numpy as np
from msgspec.structs import replace

from steppe_fsm.handlers.disks import holder_of
from steppe_model.ids import new_id
from steppe_model.state.allocation import Allocation
from steppe_model.state.plan import Placement
from steppe_scheduler import budget as costs
from steppe_scheduler.budget import Budget
from steppe_scheduler.cluster.overlay import NodeView
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.feasibility.volumes import with_own_volumes
from steppe_scheduler.placement.batches import Batch
from steppe_scheduler.placement.diagnosis import diagnose
from steppe_scheduler.placement.search import Choice, Search
from steppe_scheduler.reconcile.result import PlacementRequest
from steppe_scheduler.resources.amounts import amount_of
from steppe_scheduler.scoring.node_scorer import NodeScorer
from steppe_scheduler.topology.counts import AllocCounts
from steppe_scheduler.topology.limit import Limit


def shift_in_limits(
    scorer: NodeScorer, alloc_counts: AllocCounts, request: PlacementRequest, step: int
) -> None:
    """A replacement that starts first may take its predecessor's place in a rack, not on a node.

    For all others both count, since either may be the one that stays.
    """
    old = request.previous
    if not (request.starts_first and old):
        return
    role, row = alloc_counts.role_of(old.id), scorer.overlay.columns.row_of.get(old.node_id)
    if role is None or row is None:
        return
    for rule, tally in scorer.constraints.items():
        if isinstance(rule, Limit) and not rule.target.unique and tally.counted(role):
            tally.shift(row, step)


class Placer:
    """Serves one batch for one slice."""

    def __init__(
        self,
        batch: Batch,
        scorer: NodeScorer,
        alloc_counts: AllocCounts,
        budget: Budget,
        eval_id: str,
        rng: Random,
        gang_id: str = "",
        within: Ints | None = None,
    ) -> None:
        """`within` are the rows that it may use, if not all that are feasible."""
        self._gang_id, self._within = gang_id, within
        self._batch, self._scorer = batch, scorer
        self._alloc_counts, self._budget = alloc_counts, budget
        self._eval_id, self._rng = eval_id, rng
        self._overlay, self._spec = scorer.overlay, batch.spec
        batch.spec.demand.veto = batch.quota.veto if batch.quota else None
        self._search = Search(scorer, batch.requests, batch.refused, budget, rng)
        group = batch.spec.group
        self._sticky = group.ephemeral_disk.follows
        self._metrics = scorer.feasible.metrics
        if (job := batch.spec.job).runs_on_every_node or job.spreads or group.spreads:
            basis = "system" if job.runs_on_every_node else "spread"
            self._metrics = replace(self._metrics, chosen_by=basis)
        self._own_volumes = any(volume.per_alloc for volume in group.volumes)
        self.full = False  # no further request of the batch can be placed

    def place(self, request: PlacementRequest) -> Placement | None:
        """Raises SliceFull, having changed nothing, if the search needs another slice."""
        self._budget.work -= costs.PLACE
        allocs = self._overlay.state.allocs
        replaced = allocs.get(request.replaces.alloc_id) if request.replaces else None
        vacated = self._overlay.remove(replaced) if replaced else None
        if replaced and vacated:
            self._shift(replaced, vacated, -1)
        choice = None
        shift_in_limits(self._scorer, self._alloc_counts, request, -1)
        try:
            if request.node_id:
                choice = self._on_named_node(request)
            else:
                choice = self._on_best_node(request)
        finally:
            shift_in_limits(self._scorer, self._alloc_counts, request, 1)
            if choice is None and replaced and vacated:
                self._overlay.restore(vacated, replaced)
                self._shift(replaced, vacated, 1)
        return Placement(self._allocate(request, choice), request.replaces) if choice else None

    def _shift(self, allocation: Allocation, host: NodeView, step: int) -> None:
        if role := self._alloc_counts.role_of(allocation.id):
            self._scorer.shift(role, host, step)
        if step < 0:
            self._search.reconsider(host)
        else:
            self._search.rescore(host)

    @cached_property
    def _feasible(self) -> set[int]:
        return set(self._scorer.feasible.rows.tolist())

    def _on_named_node(self, request: PlacementRequest) -> Choice | None:
        row = self._overlay.columns.row_of.get(request.node_id, -1)
        only = self._with_own_volumes(request)
        if not self._is_open(row, only):
            self._batch.passed_over.append(request)
            return None
        if self._waits_for_quota(request):
            return None
        choice = self._search.on_node(self._overlay.host(row), evict=not self._batch.is_optional)
        if choice is None:
            self._fail(request, np.array([row]), only)
        return choice

    def _waits_for_quota(self, request: PlacementRequest) -> bool:
        if self._batch.quota and self._batch.quota.forbids():
            self._batch.unplaced.append(request)
            return True
        return False

    def _is_open(self, row: int, only: Ints | None) -> bool:
        return row in self._feasible and (only is None or row in only) and self._scorer.allows(row)

    def _on_best_node(self, request: PlacementRequest) -> Choice | None:
        if self._waits_for_quota(request):
            self.full = not self._batch.replacing
            return None
        search, previous, only = self._search, request.previous, self._with_own_volumes(request)
        if previous or request.reschedules or search.penalised:
            search.penalise(self._failed_on(request))
        allowed = only
        if self._within is not None:
            allowed = self._within if only is None else np.intersect1d(only, self._within)
        if request.move:
            rows = self._scorer.feasible.rows if only is None else only
            allowed = rows[self._overlay.columns.within(request.move.to)[rows]]
        choice = self._on_previous_node(previous, allowed) if previous and self._sticky else None
        choice = choice or search.anywhere(allowed)
        if choice is None:
            self.full = only is None and not (self._batch.replacing or self._batch.starts_first)
            rows = self._scorer.feasible.rows if self._within is None else self._within
            self._fail(request, None if self._batch.failure else rows, only)
        return choice

    def _on_previous_node(self, previous: Allocation, only: Ints | None) -> Choice | None:
        home = holder_of(self._overlay.state, previous).node_id
        row = self._overlay.columns.row_of.get(home, -1)
        if not self._is_open(row, only):
            return None
        choice = self._search.on_node(self._overlay.host(row), evict=False)
        return replace(choice, basis="sticky") if choice else None

    def _failed_on(self, request: PlacementRequest) -> set[int]:
        nodes = [event.previous_node_id for event in request.reschedules]
        if request.previous and request.previous.client_status == "failed":
            nodes.append(request.previous.node_id)
        row_of = self._overlay.columns.row_of
        return {row_of[node_id] for node_id in nodes if node_id in row_of}

    def _with_own_volumes(self, request: PlacementRequest) -> Ints | None:
        if not self._own_volumes:
            return None
        return with_own_volumes(self._overlay.columns, self._spec.group, request.index)

    def _fail(self, request: PlacementRequest, rows: Ints | None, only: Ints | None) -> None:
        batch = self._batch
        batch.unplaced.append(request)
        if rows is not None:
            self._budget.work -= costs.DIAGNOSE
            before = batch.failure or self._scorer.feasible.metrics
            refused = batch.refused.reasons
            batch.failure = diagnose(self._scorer, before, rows, refused, only, request.move)

    def _allocate(self, request: PlacementRequest, choice: Choice) -> Allocation:
        host, preempted, basis = choice.host, choice.preempted, choice.basis
        scorer, version = self._scorer, request.version
        allocation = Allocation(
            id=new_id(self._rng),
            namespace=version.job.namespace,
            job_id=version.job.id,
            job_version=version.version,
            job_revision=version.revision,
            group=request.group,
            index=request.index,
            node_id=host.node.id,
            eval_id=self._eval_id,
            grant=choice.grant,
            score=scorer.full_score(host, host.free, host.row in self._search.penalised),
            metrics=replace(self._metrics, chosen_by=basis) if basis else self._metrics,
            previous_id=request.previous.id if request.previous else "",
            reschedules=request.reschedules,
            preempted=preempted,
            deployment_id=request.deployment_id,
            canary=request.kind == "canary",
            awaits_handover=request.starts_first,
        )
        if gang := request.gang:
            allocation = replace(
                allocation,
                gang_id=self._gang_id,
                gang_attempt=gang.number,
                gang_restarts=gang.restarts.count,
                gang_interval_start=gang.restarts.since,
            )
        demand = self._spec.demand
        amount = amount_of(choice.grant) if demand.devices else demand.amount(host.supply.core_mhz)
        self._overlay.add(host, allocation, amount)
        scorer.record_placement(host)
        self._search.rescore(host)
        self._budget.changes -= len(preempted) + (2 if request.replaces else 1)
        return allocation
