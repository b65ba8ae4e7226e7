"""When the batch work on each node will have ended, as far as its limits tell."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steppe_fsm.store.indexes import version_key
from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change
from steppe_model.base import MINUTE, Timestamp
from steppe_model.state.allocation import Allocation
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.feasibility.columns import Ints, resized
from steppe_scheduler.resources.amounts import DIMENSIONS, Amount, amount_of, plus

READ_AT_ONCE = 2000  # allocations, in one step
OVERDUE = 10 * MINUTE  # past its expected end, after which a limit says nothing
NOTHING: Amount = (0,) * len(DIMENSIONS)

# The columns of `RunningWork.table`.
ROW, POSITION, UNLIMITED, END = range(4)
AMOUNT = slice(4, 4 + len(DIMENSIONS))
RELEASED = slice(AMOUNT.stop, AMOUNT.stop + len(DIMENSIONS))


class Ending(NamedTuple):
    """One allocation's end, with those before it on its node. Work with no limit comes last."""

    allocation: Allocation
    unlimited: int  # how many of them have no limit
    end: Timestamp  # by when the others have ended
    amount: Amount  # its own
    released: Amount  # of them all


def start_of(allocation: Allocation, now: Timestamp) -> Timestamp:
    """From when its limit counts. For one that has yet to start, the earliest that it could."""
    states = allocation.task_states.values()
    starts = filter(None, (each.first_started_at or each.started_at for each in states))
    which = max if allocation.gang_id else min  # a gang's counts from after its prestart tasks
    return which(starts, default=allocation.create_time or now)


def expected_end(state: State, allocation: Allocation, now: Timestamp) -> Timestamp | None:
    """None for a service, which never ends, and 0 for batch work with no limit.

    Overdue work counts as having none: it may be stuck before its start, or on a silent node.
    """
    job = state.version_of(allocation).job
    group = job.group(allocation.group)
    if group is None or not job.runs_to_completion:
        return None
    end = start_of(allocation, now) + group.max_run_duration
    return end if group.max_run_duration and now < end + OVERDUE else 0


def endings_on(occupancy: Occupancy, node_id: str, now: Timestamp) -> list[Ending]:
    """In the order in which they are expected. Placements on their way into the log count too."""
    state, found = occupancy.state, []
    # A plan whose version has been collected meanwhile will be refused.
    arriving = (it for it in occupancy.reserved_on(node_id) if version_key(it) in state.versions)
    for each in chain(state.node_allocs(node_id), arriving):
        if each.live and (end := expected_end(state, each, now)) is not None:
            # With no limit the oldest is first, so that newcomers never change what is awaited.
            found.append((not end, end or start_of(each, now), each.id, each))
    for each, _ in occupancy.restarting_on(node_id):  # it will run for its whole limit again
        group = state.jobs[each.job_key].job.group(each.group)
        limit = group.max_run_duration if group else 0
        found.append((not limit, now + limit, each.id, each))
    found.sort()
    endings, unlimited, latest, released = [], 0, 0, NOTHING
    for has_no_limit, end, _, allocation in found:
        if has_no_limit:
            unlimited += 1
        else:
            latest = end
        amount = amount_of(allocation.grant)
        released = plus(released, amount)
        endings.append(Ending(allocation, unlimited, latest, amount, released))
    return endings


class RunningWork:
    """The endings of all nodes as one array. Only nodes that have changed are read again."""

    def __init__(self, occupancy: Occupancy) -> None:
        self._occupancy = occupancy
        self.table: Ints = np.zeros((0, RELEASED.stop), np.int64)  # a line not in use is all 0
        self.namespaces: NDArray[np.object_] = np.zeros(0, object)  # of each line
        self.held: Ints = np.zeros((0, len(DIMENSIONS)), np.int64)  # by batch work, on each node
        self.revision = 0  # rises whenever either changes
        self.exits = 0  # allocations that have ended without being told to
        self.endings_of: dict[int, list[Ending]] = {}  # by the node's row
        self._lines_of: dict[int, list[int]] = {}
        self._unused: list[int] = []
        self._started_on: set[str] = set()
        self._first_end: Timestamp = 0  # no end in the table is earlier

    def observe(self, changes: Sequence[Change]) -> None:
        for table, key, old, new in changes:
            if table == "allocs":
                if old and new and new.live and start_of(old, 0) != start_of(new, 0):
                    self._started_on.add(new.node_id)
                elif old and new and old.live and new.ended:
                    self.exits += 1
            elif table == "nodes" and new is None:
                self._started_on.discard(key)

    def catch_up(self, now: Timestamp) -> bool:
        """Does one step, on an occupancy that is up to date. Returns whether all is done."""
        occupancy = self._occupancy
        nodes, row_of, stale = occupancy.columns.nodes, occupancy.columns.row_of, occupancy.untimed
        stale.update(row_of[each] for each in self._started_on if each in row_of)
        self._started_on.clear()
        if self._first_end + OVERDUE <= now:
            stale.update(self._take_overdue(now))
        if len(self.held) != len(nodes):
            stale.update(range(len(nodes), len(self.held)))
            self.held = resized(self.held, len(nodes))
        if not stale:
            return True
        self.revision += 1
        read = 0
        while stale and read < READ_AT_ONCE:
            row = stale.pop()
            endings = []
            if row < len(nodes):
                endings = endings_on(occupancy, nodes[row].id, now)
                self.held[row] = endings[-1].released if endings else NOTHING
                read += len(occupancy.state.indexes.allocs_by_node.get(nodes[row].id, ()))
            self._write(row, endings)
            read += 1
        return not stale

    def _take_overdue(self, now: Timestamp) -> list[int]:
        timed = self.table[self.table[:, END] > 0]
        is_overdue = timed[:, END] + OVERDUE <= now
        self._first_end = int(timed[~is_overdue, END].min(initial=now))
        rows: list[int] = timed[is_overdue, ROW].tolist()
        return rows

    def _write(self, row: int, endings: list[Ending]) -> None:
        self.endings_of[row] = endings
        if endings and endings[0].end:
            self._first_end = min(self._first_end, endings[0].end)
        for line in self._lines_of.pop(row, ()):
            self.table[line] = 0
            self._unused.append(line)
        for position, each in enumerate(endings, 1):
            line = self._new_line()
            self.table[line] = row, position, each.unlimited, each.end, *each.amount, *each.released
            self.namespaces[line] = each.allocation.namespace
            self._lines_of.setdefault(row, []).append(line)

    def _new_line(self) -> int:
        if not self._unused:
            before = len(self.table)
            self.table = resized(self.table, before + before // 2 + 16)
            self.namespaces = np.resize(self.namespaces, len(self.table))
            self._unused = list(reversed(range(before, len(self.table))))
        return self._unused.pop()
