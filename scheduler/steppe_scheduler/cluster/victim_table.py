"""Every live allocation as a line of numbers, so that victims can be ordered over all nodes.

It is built only when a cluster with a gang or a guarantee has to preempt.
"""

from hashlib import blake2b
from operator import attrgetter

import numpy as np

from steppe_fsm.store.state import State
from steppe_model.state.allocation import Allocation
from steppe_scheduler.feasibility.columns import Columns, Ints
from steppe_scheduler.resources.amounts import DIMENSIONS
from steppe_scheduler.resources.holdings import Holdings

ROW, NAMESPACE, JOB, GANG, PRIORITY, RECLAIMABLE, HOLDS_GUARANTEE, CREATED, INDEX = range(9)
SHARE = slice(9, 12)
AMOUNT = slice(12, 12 + len(DIMENSIONS))
_EMPTY: Ints = np.zeros((0, AMOUNT.stop), np.int64)


class VictimTable:
    def __init__(self, state: State, columns: Columns) -> None:
        self._state, self._columns = state, columns
        self.stale: set[int] = set()  # rows of the columns
        self.namespaces: dict[str, int] = {}  # their codes
        self.ids: list[list[str]] = []  # by row, in the order of its lines
        self._by_row: list[Ints] = []
        self._joined: Ints | None = None

    @property
    def is_needed(self) -> bool:
        return bool(self._state.indexes.guarantees or self._state.indexes.allocs_by_gang)

    def catch_up(self, limit: int) -> bool:
        """Looks at about `limit` allocations at most. Returns whether it is up to date."""
        nodes, holdings = self._columns.nodes, Holdings(self._state)
        if len(self.ids) != len(nodes):
            missing = len(nodes) - len(self.ids)
            self.ids = self.ids[: len(nodes)] + [[]] * missing
            self._by_row = self._by_row[: len(nodes)] + [_EMPTY] * missing
            self._joined = None
        while self.stale and limit > 0:
            row = self.stale.pop()
            if row < len(nodes):
                allocations = self._state.node_allocs(nodes[row].id)
                live = sorted((each for each in allocations if each.live), key=attrgetter("id"))
                lines = [self._line(row, each, holdings) for each in live]
                self.ids[row] = [each.id for each in live]
                self._by_row[row] = np.array(lines, np.int64) if lines else _EMPTY
                self._joined = None
                limit -= 1 + len(allocations)
        return not self.stale

    def lines(self) -> Ints:
        """By row. Not to be changed."""
        if self._joined is None:
            self._joined = np.concatenate([_EMPTY, *self._by_row])
        return self._joined

    def _line(self, row: int, each: Allocation, holdings: Holdings) -> tuple[int, ...]:
        holding = holdings.of(each)
        return (
            row,
            self.namespaces.setdefault(each.namespace, len(self.namespaces)),
            hash(each.job_key),
            _number(each.gang_id) if each.gang_id else 0,
            holding.priority,
            holding.reclaimable,
            each.holds_guarantee,
            each.create_index,
            0 if each.gang_id else each.index,
            *holding.share,
            *holding.amount,
        )


def _number(gang_id: str) -> int:
    """It breaks ties, so unlike `hash` it is the same on every server."""
    return 1 + int.from_bytes(blake2b(gang_id.encode(), digest_size=7).digest())
