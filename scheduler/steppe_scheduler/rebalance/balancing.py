"""Restoring spreads and affinities: every move raises its group's standing."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from steppe_model.state.allocation import Allocation
from steppe_model.state.rebalance import MAX_MOVES, RebalanceMove
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.rebalance.layout import GroupLayout
from steppe_scheduler.rebalance.projection import Projection, Target
from steppe_scheduler.rebalance.standing import Standing
from steppe_scheduler.rebalance.targets import NO_GAIN, Ranked, find_target
from steppe_scheduler.slicing import Steps


def improvements(standing: Standing, source: int, rows: Ints | None = None) -> Ranked:
    gains = standing.gains(source, standing.feasible if rows is None else rows)
    return Ranked(gains, gains.better, [gains.score, gains.preference])


class Balancer:
    def __init__(
        self, projection: Projection, may_leave: Callable[[Allocation], bool] = lambda _: True
    ) -> None:
        self._projection, self._may_leave = projection, may_leave
        self.moves: list[RebalanceMove] = []
        self.hindered: dict[GroupLayout, str] = {}  # those that could stand better, and why not

    @property
    def is_full(self) -> bool:
        return len(self.moves) >= MAX_MOVES

    def run(self, layouts: list[GroupLayout]) -> Steps[None]:
        """Until no group has a move left: one's move may free the room that another lacked."""
        due = layouts
        while due and not self.is_full:
            before = len(self.moves)
            for layout in due:
                while not self.is_full and (yield from self._sweep(layout)):
                    pass
            moved = {each.job_key for each in self.moves[before:]}
            due = [
                it
                for it in (layouts if moved else ())
                if it in self.hindered or it.spec.job.key in moved or it.related & moved
            ]
            yield len(layouts)

    def _sweep(self, layout: GroupLayout) -> Steps[bool]:
        """Always from the worst node that has not been tried. Returns whether any moved."""
        self.hindered.pop(layout, None)
        before = len(self.moves)
        tried: set[str] = set()
        sources = yield from self._sources(layout)
        while sources and not self.is_full:
            node_id = sources.pop(0)
            if node_id in tried:
                continue
            old = max(filter(self._may_leave, layout.on_node[node_id]), key=attrgetter("index"))
            algorithm = layout.spec.config.algorithm
            found = yield from find_target(self._projection, layout, old, improvements, algorithm)
            if isinstance(found, Target):
                self.moves.append(self._projection.described(old, found))
                self._projection.move(layout, old, found)
                sources = yield from self._sources(layout)
            else:
                tried.add(node_id)
                if found != NO_GAIN:
                    self.hindered[layout] = found
        return len(self.moves) > before

    def _sources(self, layout: GroupLayout) -> Steps[list[str]]:
        yield len(layout.on_node)
        columns = self._projection.columns
        node_ids = [id for id, here in layout.on_node.items() if any(map(self._may_leave, here))]
        rows = [columns.row_of[each] for each in sorted(node_ids) if each in columns.row_of]
        if not rows:
            return []
        worst_first = self._projection.standing(layout).worst_first(np.array(rows, np.int64))
        return [columns.nodes[row].id for row in worst_first.tolist()]
