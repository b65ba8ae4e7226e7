"""Making a rebalance's moves: which have ended, and which may begin.

The cluster has changed since the plan, so each move must pass the plan's own test once more. One
that fails it waits while other moves may still make way for it, and is skipped after that.
"""

from functools import partial

import numpy as np

from steppe_fsm.commands import MoveUpdate
from steppe_fsm.handlers.rebalances import running, spare_moves
from steppe_fsm.store.indexes import is_serving
from steppe_fsm.store.state import State
from steppe_model.base import MINUTE, JobKey, Timestamp
from steppe_model.state.allocation import Allocation
from steppe_model.state.rebalance import Rebalance, RebalanceMove
from steppe_scheduler.admission.admit import cluster_hold
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.budget import DECIDE
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.rebalance import movable
from steppe_scheduler.rebalance.balancing import improvements
from steppe_scheduler.rebalance.compacting import harmless, occupants
from steppe_scheduler.rebalance.layout import GroupLayout, group_layouts
from steppe_scheduler.rebalance.projection import Projection, Sliced, Target
from steppe_scheduler.rebalance.standing import Standing
from steppe_scheduler.rebalance.targets import NO_GAIN, NO_ROOM, Ranked, find_target
from steppe_scheduler.slicing import Steps
from steppe_scheduler.topology.job_affinity import binding_rules

MAX_UNDER_WAY = 32  # of one rebalance, so that registries and nodes are not rushed
MAX_CHECKED = 64  # in one round
PATIENCE = 10 * MINUTE  # with a group that has too few in service, while nothing else moves

GONE = "the allocation is no longer on that node"
NO_LONGER_BETTER = "that node no longer suits it"
NO_LONGER_ROOM = "that node no longer has room, or it is reserved"
NOT_EMPTIED = "its node can no longer be emptied"
OUT_OF_SERVICE = "too few of its group are in service for migrate.max_parallel"
REFUSED = "the node could not take the replacement"
UNHEALTHY = "the replacement did not become healthy"
ENDED = "the allocation was stopped, or ended, before it could move"


def next_updates(queue: Queue, rebalance: Rebalance, now: Timestamp) -> Sliced[list[MoveUpdate]]:
    projection = Projection(queue, now)
    return Sliced(projection, _Round(projection, rebalance).updates())


def _ending(state: State, position: int, move: RebalanceMove) -> MoveUpdate | None:
    old = state.allocs.get(move.alloc_id)
    if old and old.live and old.move_to:
        return None
    there = [it for it in state.node_allocs(move.to_node_id) if it.previous_id == move.alloc_id]
    new = max(there, key=lambda each: each.create_index, default=None)
    if old and old.live:
        return MoveUpdate(position, "failed", f"{UNHEALTHY if new else REFUSED}; the old one runs")
    if new is None:
        return MoveUpdate(position, "failed", ENDED)
    if new.healthy or is_serving(new):
        has_left = old is None or old.ended or old.client_status == "unknown"
        return MoveUpdate(position, "done") if has_left else None
    if new.healthy is None and new.live and new.client_status != "unknown":
        return None
    return MoveUpdate(position, "failed", UNHEALTHY)


class _Round:
    """One look at a rebalance's moves, in their order."""

    def __init__(self, projection: Projection, rebalance: Rebalance) -> None:
        self._projection, self._state, self._rebalance = projection, projection.state, rebalance
        self._under_way = [each for each in rebalance.moves if each.status == "moving"]
        self._begun: list[RebalanceMove] = []  # in this round
        self._unfinished = {_place(each) for each in rebalance.moves if not each.ended}
        self._layouts: dict[JobKey, dict[str, GroupLayout]] = {}
        self._checks = 0
        # Of the unfinished moves that the round has passed:
        self._left: set[str] = set()  # nodes
        self._entered: set[str] = set()
        self._waiting: dict[JobKey, set[str]] = {}  # groups

    def updates(self) -> Steps[list[MoveUpdate]]:
        moves = list(enumerate(self._rebalance.moves))
        endings = (_ending(self._state, *each) for each in moves if each[1].status == "moving")
        if (updates := list(filter(None, endings))) or cluster_hold(self._state):
            return updates
        self._projection.expect_moves_under_way(beside=self._rebalance.id)
        for position, move in moves:
            if len(self._under_way) >= MAX_UNDER_WAY or self._checks >= MAX_CHECKED:
                break
            if move.status == "pending":
                yield DECIDE
                update = yield from self._decide(position, move)
                if update is None:
                    self._waiting.setdefault(move.job_key, set()).add(move.group)
                else:
                    updates.append(update)
                    if update.status == "skipped":
                        self._unfinished.discard(_place(move))
                        continue
                    self._under_way.append(move)
                    self._begun.append(move)
            if not move.ended:
                self._left.add(move.from_node_id)
                self._entered.add(move.to_node_id)
        return updates

    def _decide(self, position: int, move: RebalanceMove) -> Steps[MoveUpdate | None]:
        """None if it waits."""
        version = self._state.jobs.get(move.job_key)
        group = version.job.group(move.group) if version else None
        if version is None or group is None:
            return MoveUpdate(position, "skipped", GONE)
        if reason := movable.never_moves(version.job, group) or movable.holds_job(
            self._state, version
        ):
            return MoveUpdate(position, "skipped", reason)
        if self._must_follow(move):
            return None
        begun = sum(each.group_key == move.group_key for each in self._begun)
        if spare_moves(self._state, move.job_key, group) <= begun:
            is_overdue = self._projection.now > self._rebalance.modify_time + PATIENCE
            is_stuck = is_overdue and not self._under_way
            return MoveUpdate(position, "skipped", OUT_OF_SERVICE) if is_stuck else None
        self._checks += 1
        if move.job_key not in self._layouts:
            self._layouts[move.job_key] = yield from group_layouts(self._state, version)
        layout = self._layouts[move.job_key].get(move.group)
        if layout and self._must_go_alone(move, layout):
            return None
        found = (yield from self._check(move, layout)) if layout else GONE
        if isinstance(found, Allocation):
            return MoveUpdate(position, "moving", "", found.id, found.job_revision)
        may_change = self._under_way or self._waiting
        return None if may_change else MoveUpdate(position, "skipped", found)

    def _must_follow(self, move: RebalanceMove) -> bool:
        """Whether the plan may have counted on an earlier move that is not over."""
        if move.to_node_id in self._left or move.from_node_id in self._entered:
            return True
        return move.group in self._waiting.get(move.job_key, ())

    def _must_go_alone(self, move: RebalanceMove, layout: GroupLayout) -> bool:
        """Rules on a rack, or between jobs, still count a copy that is on its way out.

        Nor may a move rely on another job's, which can yet fail.
        """
        if layout.related:
            others = (it for each in running(self._state) for it in each.moves)
            moving = {it.job_key for it in others if it.status == "moving"}
            moving |= {each.job_key for each in self._begun}
            return move.job_key in moving or bool(layout.related & {*moving, *self._waiting})
        if all(rule.one_to_a_node for rule in layout.spec.topology):
            return False
        return any(each.job_key == move.job_key for each in self._under_way)

    def _check(self, move: RebalanceMove, layout: GroupLayout) -> Steps[Allocation | str]:
        """The allocation to mark, or why the move would be wrong now."""
        projection, here = self._projection, layout.on_node.get(move.from_node_id, ())
        old = next((each for each in here if each.index == move.index), None)
        if old is None:
            return GONE
        if old.job_revision != layout.spec.version.revision:
            return movable.OUTDATED
        if not is_serving(old):
            return movable.UNSETTLED
        if self._rebalance.compact and not self._can_be_emptied(move.from_node_id):
            return NOT_EMPTIED
        found = yield from find_target(
            projection, layout, old, partial(self._rank, move.to_node_id), "binpack"
        )
        if not isinstance(found, Target):
            return {NO_GAIN: NO_LONGER_BETTER, NO_ROOM: NO_LONGER_ROOM}.get(found, found)
        projection.move(layout, old, found, frees_room=False)
        return old

    def _can_be_emptied(self, node_id: str) -> bool:
        staying = (each for each in occupants(self._state, node_id) if not each.migrate)
        return all(
            (each.job_key, each.group, each.index, node_id) in self._unfinished for each in staying
        )

    def _rank(self, node_id: str, standing: Standing, source: int) -> Ranked:
        row = self._projection.columns.row_of.get(node_id, -1)
        rows: Ints = standing.feasible[np.flatnonzero(standing.feasible == row)]
        for rule in binding_rules(self._projection, standing.layout.spec):  # as the scheduler will
            rows = rows[~rule.closed(self._projection.columns)[rows]]
        if not self._rebalance.compact:
            return improvements(standing, source, rows)
        is_in_use = bool(occupants(self._state, node_id))
        return harmless(self._projection, standing, source, rows if is_in_use else rows[:0])


def _place(move: RebalanceMove) -> tuple[JobKey, str, int, str]:
    return move.job_key, move.group, move.index, move.from_node_id
