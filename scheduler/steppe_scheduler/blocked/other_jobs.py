"""The nodes that may have opened to some job because another job came or went."""

import numpy as np

from steppe_fsm.store.job_affinity import standing
from steppe_fsm.store.state import State
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import Node
from steppe_scheduler.feasibility.accessors import NODE_ID, Target, ValueSet
from steppe_scheduler.feasibility.columns import Columns


class OtherJobs:
    """Notes values, since an allocation bears on every node that shares one with its own."""

    def __init__(self, state: State) -> None:
        self._state, self._index = state, state.indexes.job_affinity
        self._values: dict[Target, set[str | None]] = {}

    def observe_allocation(self, old: Allocation | None, new: Allocation | None) -> None:
        if self._index.constrained and standing(old) != standing(new):
            for each in filter(None, (old, new)):
                self._note(each, self._state.nodes.get(each.node_id))

    def observe_node(self, old: Node | None, new: Node | None) -> None:
        """Its facts have changed, or it has gone."""
        if self._index.constrained and old:
            for each in self._state.node_allocs(old.id):
                self._note(each, old)
                self._note(each, new)

    def take_nodes(self, columns: Columns) -> list[str]:
        values, self._values = self._values, {}
        found = [each for each in values.pop(NODE_ID, ()) if each and each in columns.row_of]
        for target, noted in values.items():
            rows = np.flatnonzero(columns.within(ValueSet(target, frozenset(noted - {None}))))
            found += [columns.nodes[row].id for row in rows.tolist()]
        return sorted(found)

    def _note(self, allocation: Allocation, node: Node | None) -> None:
        if node:
            for target in map(Target, self._index.attributes_for(allocation)):
                self._values.setdefault(target, set()).add(target.of(node))
