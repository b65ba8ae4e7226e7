"""Which blocked groups are within their namespace's guarantee, and when that is news to them."""

import numpy as np

from steppe_fsm.store.guarantees import (
    NO_SHARE,
    Share,
    added,
    guaranteed_to,
    held_by,
    share_of,
)
from steppe_model.base import JobKey
from steppe_model.state.allocation import Allocation
from steppe_scheduler.blocked.table import ANY_PRIORITY, NEVER, NOTHING, BlockedTable
from steppe_scheduler.cluster.guarantees import are_within, least_share
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.feasibility.columns import Ints, Mask, resized

_SHARE, _OWN_CEILING, _REPLACES, _VARIES = slice(0, 3), 3, 4, 5


class Reclaims:
    """A group that may reclaim gets the ceiling ANY_PRIORITY, and a closer look tells the rest.

    What a namespace holds decides what may be evicted on every node, not only where it changed.
    """

    def __init__(self, table: BlockedTable, occupancy: Occupancy) -> None:
        self._table, self._occupancy, self._state = table, occupancy, occupancy.state
        self._facts: Ints = np.zeros((0, 6), np.int64)  # by the table's row
        self._freed: dict[str, Share] = {}  # by the namespaces that are to be reviewed
        self._borrowing: set[str] = set()  # they have gone further beyond their guarantees

    def left(self, allocation: Allocation) -> None:
        before = self._freed.get(allocation.namespace, NO_SHARE)
        self._freed[allocation.namespace] = added(before, share_of([allocation.grant]))

    def placed(self, namespace: str) -> bool:
        """Returns whether more of the namespace's work may now be evicted, on any node."""
        self._freed.setdefault(namespace, NO_SHARE)
        pairs = zip(
            guaranteed_to(self._state, namespace), held_by(self._state, namespace), strict=True
        )
        if is_beyond := any(0 < limit < held for limit, held in pairs):
            self._borrowing.add(namespace)
        return is_beyond

    def read(self, key: JobKey) -> None:
        """The job, of a namespace with a guarantee, has been added to the table."""
        table = self._table
        self._facts = resized(self._facts, len(table.seen))
        self._freed.setdefault(key[0], NO_SHARE)
        rows = [row for row in table.rows_of[key] if row in table.groups]
        replaces = any(table.groups[row].in_place for row in rows)
        for row in rows:
            group = table.groups[row]
            demand = group.spec.demand
            share = added(NO_SHARE, least_share(demand, self._occupancy), group.members)
            self._facts[row] = *share, group.ceiling, replaces, demand.varies_by_node

    def review(self) -> None:
        """Every job that waits must have been read."""
        table = self._table
        if not (self._freed or self._borrowing):
            return
        in_use = table.seen != NEVER
        for namespace, freed in self._freed.items():
            if namespace in self._state.indexes.guarantees:
                self._review(namespace, freed, np.flatnonzero(in_use & self._is_of(namespace)))
        for namespace in self._borrowing:
            self._start_over(in_use & (table.ceiling > 0) & ~self._is_of(namespace))
        self._freed, self._borrowing = {}, set()

    def _is_of(self, namespace: str) -> Mask:
        found: Mask = self._table.namespace == self._table.namespaces.code_of(namespace)
        return found

    def _review(self, namespace: str, freed: Share, rows: Ints) -> None:
        table, facts = self._table, self._facts[rows]
        guarantee, held = guaranteed_to(self._state, namespace), held_by(self._state, namespace)
        replaces, own_ceiling = facts[:, _REPLACES] > 0, facts[:, _OWN_CEILING]
        # What a group replaces no longer counts, so in doubt it is within the guarantee.
        within = are_within(guarantee, held, facts[:, _SHARE]) | replaces
        table.ceiling[rows] = np.where(within, ANY_PRIORITY, own_ceiling)
        if freed != NO_SHARE:
            were_within = are_within(guarantee, added(held, freed), facts[:, _SHARE])
            were_surely_within = were_within & ~replaces & (facts[:, _VARIES] == 0)
            # One that preempts may now be able to take over room that its namespace took back.
            self._start_over(rows[(within | (own_ceiling > 0)) & ~were_surely_within])

    def _start_over(self, rows: Ints | Mask) -> None:
        self._table.seen[rows] = np.minimum(self._table.seen[rows], NOTHING)  # some must run
