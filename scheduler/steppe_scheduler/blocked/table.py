"""The groups of all blocked evaluations as NumPy columns, with a row for each."""

from collections.abc import Callable, Hashable

import numpy as np

from steppe_model.base import JobKey
from steppe_scheduler.admission.order import Place
from steppe_scheduler.admission.waiting import BlockedEval, BlockedGroup
from steppe_scheduler.blocked.feasible import Codes, FeasibleNodes
from steppe_scheduler.feasibility.columns import Columns, Ints, Mask, resized
from steppe_scheduler.resources.amounts import DIMENSIONS

NEVER = np.iinfo(np.int64).max  # as `seen`: the row is not in use, so no news concerns it
HELD = NEVER - 1  # as `seen`: no node is of use to it until its quota wakes it
NOTHING = 0  # as `seen`: every node is news
MUST_RUN = -1  # as `seen`: the evaluation is due whatever the room
ANY_PRIORITY = 101  # as `ceiling`: the group is within its namespace's guarantee


class BlockedTable:
    def __init__(self) -> None:
        self.rows_of: dict[JobKey, list[int]] = {}
        self.owners: dict[int, BlockedEval] = {}
        self.groups: dict[int, BlockedGroup] = {}
        self.feasible = FeasibleNodes()
        self.shapes: Codes[Hashable] = Codes()
        self.seen: Ints = np.zeros(0, np.int64)  # the tick up to which no node was of use to it
        self.place: Ints = np.zeros((0, len(Place._fields)), np.int64)
        self.namespaces: Codes[str] = Codes()
        self.namespace: Ints = np.zeros(0, np.int64)  # a code of `namespaces`
        self.limit: Ints = np.zeros(0, np.int64)  # its max_run_duration
        self.members: Ints = np.zeros(0, np.int64)
        self.job_priority: Ints = np.zeros(0, np.int64)  # of the version that it would run
        self.ceiling: Ints = np.zeros(0, np.int64)
        self.feasibility: Ints = np.zeros(0, np.int64)  # a code of `feasible`
        self.shape: Ints = np.zeros(0, np.int64)  # a code of `shapes`
        self.least: Ints = np.zeros((0, len(DIMENSIONS)), np.int64)
        self._unused: list[int] = []
        self._order: Ints | None = None

    def add(self, blocked: BlockedEval, place: Place, seen: int, columns: Columns) -> None:
        evaluation = blocked.evaluation
        rows = [self._new_row() for _ in range(max(len(blocked.groups), 1))]
        self.rows_of[evaluation.job_key] = rows
        for row in rows:
            self.owners[row] = blocked
            self.seen[row] = MUST_RUN if blocked.must_run else seen
            self.place[row] = place
            self.namespace[row] = self.namespaces.acquire(evaluation.namespace)
        for row, group in zip(rows, blocked.groups, strict=False):
            self.groups[row] = group
            self.job_priority[row], self.ceiling[row] = group.job.priority, group.ceiling
            self.feasibility[row] = self.feasible.acquire(group.feasibility, columns)
            self.shape[row] = self.shapes.acquire(group.shape)
            self.least[row] = group.least
            self.limit[row], self.members[row] = group.limit, group.members
        self._order = None

    def remove(self, key: JobKey) -> int:
        """Returns how much the job had seen."""
        rows = self.rows_of.pop(key)
        seen, is_held = int(self.seen[rows].min()), HELD in self.seen[rows]
        self.seen[rows] = NEVER
        self.ceiling[rows] = 0
        self._unused += rows
        for row in rows:
            del self.owners[row]
            self.namespaces.release(int(self.namespace[row]))
            if self.groups.pop(row, None):
                self.feasible.codes.release(int(self.feasibility[row]))
                self.shapes.release(int(self.shape[row]))
        return NOTHING if is_held else max(seen, 0)

    def get(self, key: JobKey) -> BlockedEval | None:
        rows = self.rows_of.get(key)
        return self.owners[rows[0]] if rows else None

    def reclaims(self, rows: Ints) -> Mask:
        within: Mask = self.ceiling[rows] == ANY_PRIORITY
        return within

    def behind(self, tick: int, usage_of: Callable[[str], float]) -> Ints:
        """The rows that have seen less than this, in the order of admission."""
        rows = self._by_place(tick)
        if len(self.namespaces.values) < 2 or len(rows) < 2:
            return rows
        usage = np.zeros(max(self.namespaces.values) + 1)
        for code in np.flatnonzero(np.bincount(self.namespace[rows])).tolist():
            usage[code] = usage_of(self.namespaces.values[code])
        is_batch, negative_priority = self.place[rows, :2].T
        by_usage = is_batch * usage[self.namespace[rows]]
        return rows[np.lexsort((by_usage, negative_priority, is_batch))]

    def _by_place(self, tick: int) -> Ints:
        behind = self.seen < tick
        rows = np.flatnonzero(behind)
        if self._order is None:
            if 8 * len(rows) < len(behind):  # such as the one that has just blocked
                return self._ranked(rows)
            self._order = self._ranked(np.arange(len(behind)))
        return self._order[behind[self._order]]

    def _ranked(self, rows: Ints) -> Ints:
        return rows[np.lexsort(self.place[rows].T[::-1])]

    def _new_row(self) -> int:
        if not self._unused:
            before = len(self.seen)
            size = before + before // 2 + 16
            self.seen = resized(self.seen, size)
            self.seen[before:] = NEVER
            self.place = resized(self.place, size)
            self.namespace = resized(self.namespace, size)
            self.limit = resized(self.limit, size)
            self.members = resized(self.members, size)
            self.job_priority = resized(self.job_priority, size)
            self.ceiling = resized(self.ceiling, size)
            self.feasibility = resized(self.feasibility, size)
            self.shape = resized(self.shape, size)
            self.least = resized(self.least, size)
            self._unused = list(reversed(range(before, size)))
        return self._unused.pop()
