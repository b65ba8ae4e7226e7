"""The order in which victims go, over all nodes at once, and the least that each node would cost.

The lowest priority goes first; then what stops the fewest other members of a gang; then the newest.
What would cut into a guarantee goes after all the rest.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from steppe_fsm.store.guarantees import GPUS, guaranteed_to
from steppe_model.spec.job import Job
from steppe_model.spec.job_affinity import partners
from steppe_scheduler.cluster import victim_table as table
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.columns import Ints, Mask

Number = TypeVar("Number", int, Ints)

HOPELESS = np.iinfo(np.int64).max  # as a cost
MAX_MEMBERS = (1 << 20) - 1  # that a cost tells apart
MAX_SHORTLIST = 2000  # allocations; past it, none is spared ahead of time


def cost_of(cuts: Number, priority: Number, members: Number, rank: Number) -> Number:
    """One number that compares as these four would, in this order."""
    return (((cuts << 8 | priority) << 20 | members) << 32) | rank


class Candidates:
    """The allocations that a job may take as things stand. Each array has a value for each line."""

    def __init__(self, overlay: PlanOverlay, job: Job) -> None:
        victims = overlay.occupancy.victims
        lines = self.lines = victims.lines()
        self.first_line = np.searchsorted(lines[:, table.ROW], np.arange(len(victims.ids)))
        self._staying = lines[:, table.JOB] != hash(job.key)
        for name in partners(job):
            spared = overlay.state.indexes.job_affinity.jobs_named(job.namespace, name)
            self._staying &= ~np.isin(lines[:, table.JOB], [hash(key) for key in spared])
        for node_id, leaving in overlay.leaving.items():
            if (row := overlay.columns.row_of.get(node_id)) is not None:
                gone = [at for at, id in enumerate(victims.ids[row]) if id in leaving]
                self._staying[self.first_line[row] + np.array(gone, np.int64)] = False

        share, self.members = lines[:, table.SHARE].copy(), np.zeros(len(lines), np.int64)
        holds_guarantee = lines[:, table.HOLDS_GUARANTEE] != 0
        if len(ganged := np.flatnonzero(lines[:, table.GANG])):
            _, gang, sizes = np.unique(
                lines[ganged, table.GANG], return_inverse=True, return_counts=True
            )
            totals = np.zeros((len(sizes), share.shape[1]), np.int64)
            np.add.at(totals, gang, share[ganged])
            share[ganged], self.members[ganged] = totals[gang], sizes[gang] - 1
            holds_guarantee[ganged] = np.isin(gang, gang[holds_guarantee[ganged]])

        # `is_within`, `keeps_its_room` and `cuts_into`, for every line at once.
        limits = np.zeros((len(victims.namespaces), share.shape[1]), np.int64)
        holdings, changed_at = np.zeros_like(limits), np.full(len(limits), HOPELESS)
        for name in overlay.state.indexes.guarantees.keys() & victims.namespaces.keys():
            if name != job.namespace:
                code = victims.namespaces[name]
                limits[code] = guaranteed_to(overlay.state, name)
                holdings[code] = overlay.held.of(name)
                changed_at[code] = overlay.state.namespaces[name].modify_index
        namespace = lines[:, table.NAMESPACE]
        limit, held = limits[namespace], holdings[namespace]
        named = (limit > 0) & (share > 0)
        self.covered = np.asarray(named.any(axis=1) & ~(named & (held > limit)).any(axis=1))
        self.covered |= holds_guarantee & (lines[:, table.CREATED] > changed_at[namespace])
        reached = (held >= limit) | (np.arange(share.shape[1]) == GPUS)
        self.cuts: Ints = (named & reached & (held - share < limit)).any(axis=1).astype(np.int64)
        self._own = namespace == victims.namespaces.get(job.namespace, -1)

    def borrowed(self) -> Mask:
        """Whether or not it may be reclaimed."""
        found: Mask = self._staying & ~self.covered & ~self._own
        return found

    def reclaimable(self) -> Mask:
        found: Mask = self.borrowed() & (self.lines[:, table.RECLAIMABLE] != 0)
        return found

    def outranked(self, ceiling: int) -> Mask:
        found: Mask = self._staying & ~self.covered & (self.lines[:, table.PRIORITY] <= ceiling)
        return found

    def guaranteed(self, ceiling: int | None = None) -> Mask:
        """Within another namespace's guarantee."""
        found: Mask = self._staying & self.covered
        return found if ceiling is None else found & (self.lines[:, table.PRIORITY] <= ceiling)

    def room(self, chosen: Mask) -> Ints:
        """What the chosen hold on each node."""
        lines = self.lines[chosen]
        room = np.zeros((len(self.first_line), lines[:, table.AMOUNT].shape[1]), np.int64)
        np.add.at(room, lines[:, table.ROW], lines[:, table.AMOUNT])
        return room


class Standing(NamedTuple):
    """Where one allocation comes in the order."""

    priority: int
    members: int  # of its gang, itself aside
    rank: int


Fitting = Callable[[Ints, Ints], Ints]  # how many fit in this much room, on these rows


class VictimOrder:
    def __init__(
        self,
        overlay: PlanOverlay,
        candidates: Candidates,
        chosen: Mask,
        rows: Ints,
        fitting: Fitting,
        wanted: int,
    ) -> None:
        """Of the `chosen` candidates on these rows, for so many allocations that are `wanted`."""
        self._ids, self._first_line = overlay.occupancy.victims.ids, candidates.first_line
        self._room, self._fitting = overlay.room(), fitting
        position = np.full(len(self._room), -1)
        position[overlay.columns.by_id] = np.arange(len(overlay.columns.by_id))
        allowed = np.zeros(len(self._room), bool)
        allowed[rows] = True
        lines, self._cuts = candidates.lines, candidates.cuts.copy()
        self._lines, self._priority = lines, lines[:, table.PRIORITY].copy()
        self._members = np.minimum(candidates.members, MAX_MEMBERS)
        order = np.flatnonzero(chosen & allowed[lines[:, table.ROW]])
        keys = (
            position[lines[order, table.ROW]],
            -lines[order, table.INDEX],
            lines[order, table.GANG],
            -lines[order, table.CREATED],
            self._costs(order, np.zeros_like(order)),
        )
        order = order[np.lexsort(keys)]
        if wanted > 1 and self._members[order].any():
            order = self._with_spared_last(order, wanted)
        self._rank = np.full(len(lines), -1)
        self._rank[order] = np.arange(len(order))

        # A closer look may find that a node costs more than this, but never less.
        self.least_costs: Ints = np.full(len(self._room), HOPELESS)
        enough = order[self._places(order)[1] > 0]
        costs = self._costs(enough, self._rank[enough])
        np.minimum.at(self.least_costs, lines[enough, table.ROW], costs)

    def on(self, row: int) -> dict[str, Standing]:
        """By the allocation's id."""
        ids, start = self._ids[row], self._first_line[row]
        parts = self._priority, self._members, self._rank
        values = zip(*(each[start : start + len(ids)].tolist() for each in parts), strict=True)
        return {id: Standing(*each) for id, each in zip(ids, values, strict=True) if each[-1] >= 0}

    def _costs(self, lines: Ints, rank: Ints) -> Ints:
        return cost_of(self._cuts[lines], self._priority[lines], self._members[lines], rank)

    def _places(self, order: Ints) -> tuple[Ints, Ints]:
        """How many fit on each one's node before it goes, and after, if they go in this order."""
        by_row = np.argsort(self._lines[order, table.ROW], kind="stable")
        rows, amounts = (self._lines[order[by_row], each] for each in (table.ROW, table.AMOUNT))
        total = amounts.cumsum(axis=0)
        room = self._room[rows] + total - (total - amounts)[np.searchsorted(rows, rows)]
        before, after = np.empty_like(order), np.empty_like(order)
        before[by_row] = self._fitting(room - amounts, rows)
        after[by_row] = self._fitting(room, rows)
        return before, after

    def _with_spared_last(self, order: Ints, wanted: int) -> Ints:
        """Add victims until all that are wanted fit, then go back and spare those not needed.

        Otherwise the first placements would evict what a gang, taken later, makes up for anyway.
        """
        before, after = self._places(order)
        gained = (after - before).cumsum()
        wanted = min(wanted, int(gained[-1]))
        last = order[np.searchsorted(gained, wanted)]
        end = self._end_of_unit(order, last)
        shortlist = order[:end]
        if not wanted or end > MAX_SHORTLIST or not self._members[shortlist].any():
            return order
        spared = np.isin(shortlist, self._not_needed(shortlist, int(gained[end - 1]) - wanted))
        for values in (self._cuts, self._priority, self._members):
            values[shortlist[spared]] = values[last]
        return np.concatenate([shortlist[~spared], shortlist[spared], order[end:]])

    def _end_of_unit(self, order: Ints, line: int) -> int:
        gang = self._lines[line, table.GANG]
        same = self._lines[order, table.GANG] == gang if gang else order == line
        return int(np.flatnonzero(same)[-1]) + 1

    def _not_needed(self, shortlist: Ints, surplus: int) -> list[int]:
        """`surplus` is how many places the shortlist makes beyond those wanted."""
        lines, room = self._lines, self._room.copy()
        np.add.at(room, lines[shortlist, table.ROW], lines[shortlist, table.AMOUNT])
        units: dict[int, list[int]] = defaultdict(list)
        for line, gang in zip(
            shortlist.tolist(), lines[shortlist, table.GANG].tolist(), strict=True
        ):
            units[gang or -line].append(line)
        spared = []
        for unit in reversed(units.values()):
            rows, on_row = np.unique(lines[unit, table.ROW], return_inverse=True)
            without = room[rows]
            np.subtract.at(without, on_row, lines[unit, table.AMOUNT])
            lost = int((self._fitting(room[rows], rows) - self._fitting(without, rows)).sum())
            if lost <= surplus:
                room[rows], surplus = without, surplus - lost
                spared += unit
        return spared
