"""The places that nodes have for a group, now or once batch work ends, and the earliest of them."""

from typing import NamedTuple

import numpy as np

from steppe_scheduler.admission import running
from steppe_scheduler.admission.waiting import BlockedGroup
from steppe_scheduler.feasibility.accessors import NODE_ID
from steppe_scheduler.feasibility.columns import Columns, Ints, Mask
from steppe_scheduler.resources.amounts import times_fitting


class Slots(NamedTuple):
    """Each line says how many more members a node takes once so many of its endings have come."""

    rows: Ints
    counts: Ints
    positions: Ints  # 0: it has the room now
    unlimited: Ints
    ends: Ints

    def at(self, lines: Ints | Mask) -> "Slots":
        return Slots._make(column[lines] for column in self)

    def first(self, members: int) -> "Slots":
        """The first lines, cut to so many members."""
        return self._with_counts(_capped(self.counts, np.cumsum(self.counts), members))

    def within(self, codes: Ints, most: int) -> "Slots":
        """Cut so that the nodes of one code take at most so many."""
        totals = _totals_by_code(self.counts, codes[self.rows])
        return self._with_counts(_capped(self.counts, totals, most))

    def _with_counts(self, counts: Ints) -> "Slots":
        return self._replace(counts=counts).at(counts > 0)


def free_slots(free: Ints, need: Ints, nodes: Mask) -> Slots:
    counts = times_fitting(free, need)
    rows = np.flatnonzero(nodes & (counts > 0))
    none = np.zeros(len(rows), np.int64)
    return Slots(rows, counts[rows], none, none, none)


def all_slots(free: Ints, need: Ints, nodes: Mask, table: Ints) -> Slots:
    """The earliest first. One that depends on work with no limit comes after all that do not.

    Of those, the one with the fewest such allocations in its way is first. That number can only
    fall on a reserved node, so a reservation never goes back and forth.
    """
    table = table[(table[:, running.POSITION] > 0) & nodes[table[:, running.ROW]]]
    rows = table[:, running.ROW]
    room, needed = free[rows] + table[:, running.RELEASED], need[rows]
    gained = times_fitting(room, needed) - times_fitting(room - table[:, running.AMOUNT], needed)
    columns = running.POSITION, running.UNLIMITED, running.END
    later = Slots(rows, gained, *(table[:, each] for each in columns)).at(gained > 0)
    later = later.at(np.lexsort((later.positions, later.rows, later.ends, later.unlimited)))
    now = free_slots(free, need, nodes)
    return Slots._make(map(np.concatenate, zip(now, later, strict=True)))


def allowed(slots: Slots, group: BlockedGroup, columns: Columns) -> Slots | None:
    """Those that the group's topology lets it use together, or None if they are too few."""
    members = group.members
    for target, most in group.caps:
        codes = np.arange(len(columns.nodes)) if target == NODE_ID else columns.column(target).codes
        slots = slots.within(codes, most)
    for target in group.spec.required_properties:
        codes = columns.column(target).codes[slots.rows]
        enough = np.flatnonzero(_totals_by_code(slots.counts, codes) >= members)
        if not len(enough):
            return None
        slots = slots.at(codes == codes[enough[0]])
    return slots if slots.counts.sum() >= members else None


def _capped(counts: Ints, totals: Ints, most: int) -> Ints:
    capped: Ints = np.minimum(totals, most) - np.minimum(totals - counts, most)
    return capped


def _totals_by_code(counts: Ints, codes: Ints) -> Ints:
    """For each line, the sum of the counts up to it that have its code."""
    order = np.argsort(codes, kind="stable")
    ordered, running_total = codes[order], np.cumsum(counts[order])
    before = (running_total - counts[order])[np.searchsorted(ordered, ordered)]
    totals = np.empty_like(counts)
    totals[order] = running_total - before
    return totals
