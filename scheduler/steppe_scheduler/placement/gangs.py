"""Placing all of a gang's members, or none."""

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace as copy_with
from itertools import groupby
from random import Random

from msgspec.structs import replace

from steppe_fsm.handlers.disks import holder_of
from steppe_model.ids import new_id
from steppe_model.state.placement import PlacementMetrics
from steppe_model.state.plan import Placement
from steppe_scheduler import budget as costs
from steppe_scheduler.budget import Budget, SliceFull
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.placement.batches import Batch
from steppe_scheduler.placement.gang_room import GangRoom, Option
from steppe_scheduler.placement.placer import Placer
from steppe_scheduler.placement.reach import exceeds_guarantee
from steppe_scheduler.placement.search import RefusedNodes
from steppe_scheduler.reconcile.result import PlacementRequest
from steppe_scheduler.scoring.node_scorer import NodeScorer
from steppe_scheduler.topology.counts import AllocCounts


class GangPlacer:
    """Serves one gang for one slice. A try is never cut in two, so that it can be undone."""

    def __init__(
        self,
        batch: Batch,
        overlay: PlanOverlay,
        alloc_counts: AllocCounts,
        budget: Budget,
        eval_id: str,
        rng: Random,
    ) -> None:
        self._batch, self._overlay, self._alloc_counts = batch, overlay, alloc_counts
        self._budget, self._eval_id, self._rng = budget, eval_id, rng

    def place(self) -> list[Placement]:
        """Unless all are placed, the overlay and the counts are left as they were.

        Raises SliceFull if the search needs another slice.
        """
        batch = self._batch
        with self._tentatively() as keep:
            self._count_out_replaced()
            is_forbidden = batch.quota and batch.quota.forbids(len(batch.requests))
            placements = [] if is_forbidden else self._on_first_option()
            if placements:
                keep()
        if placements:
            batch.failure, batch.fitting = None, {}
        else:
            batch.unplaced += batch.requests
        batch.requests.clear()
        return placements

    @contextmanager
    def _tentatively(self) -> Iterator[Callable[[], object]]:
        """What the block changes is undone, unless it calls what it is given."""
        with ExitStack() as undo:
            undo.callback(self._overlay.savepoint())
            undo.callback(self._alloc_counts.savepoint())
            yield undo.pop_all

    def _count_out_replaced(self) -> None:
        overlay, counts, gang = self._overlay, self._alloc_counts, self._batch.gang
        assert gang is not None
        for replaced in filter(None, (overlay.state.allocs.get(it.alloc_id) for it in gang.stops)):
            if (host := overlay.remove(replaced)) and (role := counts.role_of(replaced.id)):
                counts.shift(role, host, -1)

    def _on_first_option(self) -> list[Placement]:
        batch = self._batch
        room = GangRoom(self._overlay, batch.spec)
        self._budget.work -= costs.PREPARE + len(self._overlay.columns.nodes) // 5
        homes = self._homes(room)
        # Those that can return to their data go first, or another might take their room.
        requests = sorted(batch.requests, key=lambda each: each.index not in homes)
        has_tried = False
        for option in room.options(list(homes.values())):
            if option.name in batch.tried:
                continue
            if has_tried and self._budget.spent:
                raise SliceFull
            with self._tentatively() as keep:
                placements, failure = self._try(requests, option, room)
                evicts = any(each.allocation.preempted for each in placements)
                if len(placements) == len(requests) and (option.may_evict or not evicts):
                    keep()
                    return placements  # in this order, as one may use room that another made
            batch.tried.add(option.name)
            has_tried = True
            if failure and not option.is_narrowed:
                fitting = Counter(each.allocation.node_id for each in placements)
                self._note_failure(room.with_other_domains(failure, option.rows), fitting)
        if batch.failure is None:
            self._note_failure(*room.shortfall())
        return []

    def _homes(self, room: GangRoom) -> dict[int, int]:
        """By index, the row of a feasible node that has the member's sticky disk."""
        if not self._batch.spec.group.ephemeral_disk.follows:
            return {}
        state, row_of = self._overlay.state, self._overlay.columns.row_of
        feasible = set(room.feasible.rows.tolist())
        rows = {
            each.index: row_of.get(holder_of(state, each.previous).node_id, -1)
            for each in self._batch.requests
            if each.previous
        }
        return {index: row for index, row in rows.items() if row in feasible}

    def _try(
        self, requests: list[PlacementRequest], option: Option, room: GangRoom
    ) -> tuple[list[Placement], PlacementMetrics | None]:
        """The members up to the first that finds no place, and why it does not."""
        spec, gang_id, counts = self._batch.spec, new_id(self._rng), self._alloc_counts
        within = option.rows if len(option.rows) < len(room.feasible.rows) else None
        budget = Budget()
        budget.work = budget.changes = sys.maxsize
        placements: list[Placement] = []
        left = deque(requests)  # the search for victims asks how many are to come
        try:
            for is_first, run in groupby(requests, key=lambda each: each.index == 0):
                batch = copy_with(
                    self._batch,
                    spec=spec.of_first_member if is_first else spec,
                    requests=left,
                    refused=RefusedNodes(),
                    unplaced=[],
                    failure=None,
                )
                scorer = NodeScorer(self._overlay, counts, batch.spec, batch)
                placer = Placer(
                    batch, scorer, counts, budget, self._eval_id, self._rng, gang_id, within
                )
                for request in run:
                    placement = placer.place(request)
                    if placement is None:
                        return placements, batch.failure
                    placements.append(placement)
                    left.popleft()
            members = [each.allocation for each in placements]
            # Each member was judged as if the rest got the same cores and cards.
            if any(it.reclaimed for it in members) and exceeds_guarantee(self._overlay, members):
                lacking = {"nodes_exhausted": 1, "dimension_exhausted": {"guarantee": 1}}
                return placements[:-1], replace(room.feasible.metrics, **lacking)
            return placements, None
        finally:
            self._budget.work -= costs.PREPARE + sys.maxsize - budget.work

    def _note_failure(self, failure: PlacementMetrics, fitting: dict[str, int]) -> None:
        """The try that came nearest is the one to report."""
        batch, members = self._batch, sum(fitting.values())
        if batch.failure is None or members > batch.failure.members_fitting:
            batch.failure, batch.fitting = replace(failure, members_fitting=members), fitting
