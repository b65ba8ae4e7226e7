"""Emptying nodes: each node's moves together lower the number of nodes in use.

No move lowers the standing of a group that is kept balanced, so none gives the leader something to
undo. Other groups keep their spreads and affinities, and at least two nodes if they have them.
"""

import numpy as np
from msgspec.structs import replace

from steppe_fsm.store.state import State
from steppe_model.base import JobKey
from steppe_model.state.allocation import Allocation
from steppe_model.state.rebalance import MAX_MOVES, RebalanceMove
from steppe_scheduler.budget import COUNT_ALLOCATION, READ_NODE
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.rebalance.layout import GroupLayout
from steppe_scheduler.rebalance.projection import Projection, Target
from steppe_scheduler.rebalance.standing import Standing
from steppe_scheduler.rebalance.targets import NO_GAIN, NO_ROOM, Ranked, find_target
from steppe_scheduler.resources.amounts import times_fitting
from steppe_scheduler.slicing import Steps

UNUSED, IN_USE, STAYS = range(3)  # a node; the last has something that cannot move
MOST_COMPARED = 20  # nodes with room, for each allocation; with more, the quick test passes
NO_PLACE = "no other node in use suits its constraints, spreads and affinities, or keeps it apart"


def occupants(state: State, node_id: str) -> list[Allocation]:
    """What keeps a node in use. System jobs do not, since they go with it."""
    live = (each for each in state.node_allocs(node_id) if each.live)
    return [each for each in live if not state.version_of(each).job.runs_on_every_node]


def harmless(projection: Projection, standing: Standing, source: int, rows: Ints) -> Ranked:
    """Of these rows, those that a group may move to."""
    layout, columns = standing.layout, projection.columns
    policy, node_id = layout.spec.group.migrate, columns.nodes[source].id
    gains = standing.gains(source, rows, keeps_apart=bool(policy and policy.rebalance))
    wanted = gains.no_worse
    if len(layout.on_node) == 2 and len(layout.on_node[node_id]) == 1:
        (other,) = layout.on_node.keys() - {node_id}
        wanted &= gains.rows != columns.row_of.get(other, -1)
    return Ranked(gains, wanted, [])


class Compactor:
    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self.moves: list[RebalanceMove] = []
        self.hindered: dict[GroupLayout, str] = {}  # those that keep a node in use, and why
        self.is_full = False
        self._uses: dict[str, int] = {}  # by node
        self._groups_on: dict[str, dict[GroupLayout, None]] = {}  # the nodes that could be emptied
        self._by_row: tuple[int, Ints] | None = None  # `_uses`, with the columns' layout

    def run(self, layouts: list[GroupLayout]) -> Steps[None]:
        """The least used nodes first, until none can be emptied."""
        yield from self._survey(layouts)
        while True:
            before, loads = len(self.moves), []
            self.hindered = {}
            for node_id in self._groups_on:
                loads.append((self._load(node_id), node_id))
                yield READ_NODE
            for _, node_id in sorted(loads):
                yield from self._empty(node_id)
                if self.is_full:
                    return
            if len(self.moves) == before:
                return

    def _survey(self, layouts: list[GroupLayout]) -> Steps[None]:
        state = self._projection.state
        layout_of: dict[str, GroupLayout] = {}
        for layout in layouts:
            layout_of |= {each.id: layout for here in layout.on_node.values() for each in here}
            yield layout.spec.group.count
        for node_id in list(state.indexes.usage):
            node, present = state.nodes.get(node_id), occupants(state, node_id)
            groups = [layout_of[each.id] for each in present if each.id in layout_of]
            if node and present and not node.drain and len(groups) == len(present):
                self._uses[node_id], self._groups_on[node_id] = IN_USE, dict.fromkeys(groups)
            elif present:
                self._uses[node_id] = STAYS
            yield READ_NODE + COUNT_ALLOCATION * len(present)

    def _on(self, node_id: str) -> list[tuple[GroupLayout, Allocation]]:
        return [
            (layout, each)
            for layout in self._groups_on[node_id]
            for each in layout.on_node.get(node_id, ())
        ]

    def _load(self, node_id: str) -> tuple[int, int]:
        grants = [each.grant for _, each in self._on(node_id)]
        return sum(each.memory_mb for each in grants), sum(each.cpu for each in grants)

    def _uses_by_row(self) -> Ints:
        columns = self._projection.columns
        if self._by_row is None or self._by_row[0] != columns.layout:
            self._by_row = columns.layout, columns.per_row(self._uses)
        return self._by_row[1]

    def _rank(self, standing: Standing, source: int) -> Ranked:
        """Nodes that stay in use anyway come first."""
        uses, rows = self._uses_by_row(), standing.feasible
        ranked = harmless(self._projection, standing, source, rows[uses[rows] != UNUSED])
        return ranked._replace(keys=[uses[ranked.gains.rows]])

    def _empty(self, node_id: str) -> Steps[None]:
        """All of its allocations move, or none."""
        projection = self._projection
        yield projection.look
        leaving = sorted(self._on(node_id), key=lambda pair: _largest_first(pair[1]))
        if lacking := self._lacks_room(node_id, leaving):
            self.hindered[lacking] = NO_ROOM
            return
        made: list[tuple[GroupLayout, Allocation, Allocation, RebalanceMove]] = []
        for layout, old in leaving:
            found = yield from find_target(projection, layout, old, self._rank, "binpack")
            if not isinstance(found, Target):
                self.hindered[layout] = NO_PLACE if found == NO_GAIN else found
                break
            move = projection.described(old, found)
            move = replace(move, reason=f"empties {move.from_node_name}")
            made.append((layout, old, projection.move(layout, old, found), move))
        if len(made) == len(leaving):
            self.is_full = len(self.moves) + len(made) > MAX_MOVES
            if not self.is_full:
                self._note_emptied(node_id, [(layout, move) for layout, _, _, move in made])
            return
        for layout, old, new, _ in reversed(made):
            yield projection.look
            projection.take_back(layout, old, new)

    def _lacks_room(
        self, node_id: str, leaving: list[tuple[GroupLayout, Allocation]]
    ) -> GroupLayout | None:
        """A quick test that spares a full cluster most searches."""
        projection = self._projection
        is_other = self._uses_by_row() != UNUSED
        if (row := projection.columns.row_of.get(node_id)) is not None:
            is_other[row] = False
        room = projection.room()
        needs = [(layout, layout.spec.demand.amount(0)) for layout, _ in leaving]
        for dimension, least in enumerate(np.min([need for _, need in needs] or [(0,)], axis=0)):
            is_other &= room[:, dimension] >= least
        room = room[is_other][: len(needs) * MOST_COMPARED]
        if len(room) == len(needs) * MOST_COMPARED:
            return None
        for layout, need in dict(needs).items():
            alike = sum(need == each for _, each in needs)
            if times_fitting(room, np.array([need])).sum() < alike:
                return layout
        return None

    def _note_emptied(self, node_id: str, moves: list[tuple[GroupLayout, RebalanceMove]]) -> None:
        del self._uses[node_id], self._groups_on[node_id]
        if (row := self._projection.columns.row_of.get(node_id)) is not None:
            self._uses_by_row()[row] = UNUSED
        for layout, move in moves:
            self.moves.append(move)
            if move.to_node_id in self._groups_on:
                self._groups_on[move.to_node_id][layout] = None


def _largest_first(allocation: Allocation) -> tuple[int, int, JobKey, str, int]:
    grant = allocation.grant
    return -grant.memory_mb, -grant.cpu, allocation.job_key, allocation.group, allocation.index
