"""One bounded search for the first blocked evaluation that could use a node's new room."""

from collections.abc import Container, Iterator
from functools import cached_property

import numpy as np

from steppe_model.base import JobKey, Timestamp
from steppe_scheduler.admission.fair_share import share_of
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.admission.reservation import Reservation
from steppe_scheduler.admission.slots import allowed, free_slots
from steppe_scheduler.admission.turns import Match
from steppe_scheduler.admission.waiting import Obstacle
from steppe_scheduler.blocked.table import ANY_PRIORITY, HELD, MUST_RUN, BlockedTable
from steppe_scheduler.feasibility.columns import Ints, Mask
from steppe_scheduler.resources.amounts import DIMENSIONS

MAX_CHECKS = 200  # of one group against one node, in one step of the search
PAIRS_PER_CHECK = 500  # so many cost as much as one check, when compared as arrays
MAX_PAIRS = 100_000  # compared at once
FIRST_ROWS = 16  # the answer is usually among them
FEW_NODES = 8  # for more, constraints are judged by column, at the cost of so many checks


class Matching:
    """Goes through the rows in order, and marks those that it rules out as seen.

    A row is compared only with the nodes that have improved since it was last seen.
    """

    def __init__(
        self,
        table: BlockedTable,
        queue: Queue,
        improved: Ints,
        busy: Container[JobKey],
        now: Timestamp,
    ) -> None:
        """`improved` has a tick for each node: 0 if it takes no allocations."""
        self._table, self._queue, self._improved, self._busy = table, queue, improved, busy
        self._occupancy, self._now = queue.occupancy, now
        self._tick = int(improved.max(initial=0))
        self._claimed: Mask = np.zeros(len(improved), bool)  # by a busy job that comes first
        self._checks = MAX_CHECKS
        self._advanced = False

    def run(self) -> Match | None:
        table = self._table
        state = self._occupancy.state
        rows = table.behind(self._tick, lambda name: share_of(state, name, self._now).usage)
        for row in np.flatnonzero(table.seen[rows] == MUST_RUN):
            evaluation = table.owners[rows[row]].evaluation
            if evaluation.job_key not in self._busy:
                return self._search(rows[:row]) or Match(evaluation)
        return self._search(rows)

    def _search(self, rows: Ints) -> Match | None:
        table = self._table
        rows = rows[table.seen[rows] != MUST_RUN]
        if not len(rows):
            return None
        nodes = np.flatnonzero(self._improved > table.seen[rows].min())
        size = FIRST_ROWS
        while len(rows) and self._checks > 0:
            part = self._first_part(rows[:size], nodes)
            fresh = nodes[self._improved[nodes] > table.seen[part].min()]
            if found := self._search_part(part, fresh):
                return found
            if size == FIRST_ROWS and len(nodes) > FEW_NODES:  # it will be a long search
                nodes = self._not_full(rows, nodes)
            rows, size = rows[len(part) :], min(32 * size, MAX_PAIRS)
        return self._paused() if len(rows) else None

    def _first_part(self, rows: Ints, nodes: Ints) -> Ints:
        """As many rows as can be compared at once with the nodes that are news to any of them."""
        seen = np.minimum.accumulate(self._table.seen[rows])
        fresh = len(nodes) - np.searchsorted(np.sort(self._improved[nodes]), seen, side="right")
        pairs = fresh * np.arange(1, len(rows) + 1)
        return rows[: max(np.count_nonzero(pairs <= MAX_PAIRS), 1)]

    def _not_full(self, rows: Ints, nodes: Ints) -> Ints:
        table, occupancy = self._table, self._occupancy
        room, ceiling = occupancy.free[nodes], table.ceiling[rows].max()
        for priority, held in occupancy.by_priority.items():
            if priority <= ceiling:
                room += held[nodes]
        fitting: Mask = (room >= table.least[rows].min(axis=0)).all(axis=1)
        return nodes[fitting]

    def _paused(self) -> Match | None:
        # What waits behind a busy job is looked at again when that job is free.
        return Match(None) if self._advanced or not self._claimed.any() else None

    def _search_part(self, rows: Ints, nodes: Ints) -> Match | None:
        table = self._table
        pairs = self._pairs(rows, nodes)
        self._checks -= pairs.size // PAIRS_PER_CHECK
        found, done, held = None, len(rows), []
        for position in self._positions(pairs, nodes):
            evaluation = table.owners[rows[position]].evaluation
            if self._queue.quotas.holds(
                evaluation.job_key, table.groups[rows[position]], self._now
            ):
                pairs[position] = False
                held.append(rows[position])
                self._checks -= 1
            elif evaluation.job_key in self._busy:
                self._claimed[nodes[pairs[position]]] = True
                continue
            elif self._fits_any(position, rows, nodes, pairs):
                found, done = Match(evaluation), position
                break
            if self._checks <= 0:
                found, done = Match(None), position + 1
                break
        ruled_out = rows[:done][~pairs[:done].any(axis=1)]
        table.seen[ruled_out] = self._tick
        table.seen[held] = HELD
        self._advanced |= bool(len(ruled_out))
        if found and not found.evaluation:
            return self._paused()
        return found

    def _positions(self, pairs: Mask, nodes: Ints) -> Iterator[int]:
        """Each row that has a pair on an unclaimed node, by the time that its turn comes."""
        start = 0
        while True:
            positions = start + np.flatnonzero((pairs[start:] & ~self._claimed[nodes]).any(axis=1))
            for position in positions:
                if not (pairs[position] & ~self._claimed[nodes]).any():
                    start = int(position)  # a check has ruled out others too, perhaps most
                    break
                yield int(position)
            else:
                return

    def _pairs(self, rows: Ints, nodes: Ints) -> Mask:
        """For each row and node, whether the node is news to it and may be feasible and roomy."""
        table = self._table
        pairs = table.seen[rows, None] < self._improved[nodes]
        pairs &= table.feasible.possible(table.feasibility[rows], nodes)
        room = self._room_by_row(rows, nodes)
        pairs &= self._covers(rows, room)
        if not table.place[rows[pairs.any(axis=1)], 0].any():  # only batch work is held back
            return pairs
        for reservation in self._queue.reservations(self._now):
            withheld = reservation.withheld[nodes]
            if withheld.any() and (bound := self._bound_by(reservation, rows)).any():
                left = pairs & (self._covers(rows, room - withheld) | ~bound[:, None])
                if np.count_nonzero(left) < np.count_nonzero(pairs):
                    self._queue.enforce(reservation)
                pairs = left
        return pairs

    def _covers(self, rows: Ints, room: Ints) -> Mask:
        least = self._table.least[rows]
        covers: Mask = least[:, 0, None] <= room[:, :, 0]
        for dimension in range(1, len(DIMENSIONS)):
            covers &= least[:, dimension, None] <= room[:, :, dimension]
        return covers

    def _bound_by(self, reservation: Reservation, rows: Ints) -> Mask:
        """`Reservation.binds`, for many rows at once."""
        table, head = self._table, reservation.entry
        is_batch, negative_priority, due, serial = table.place[rows].T
        is_later = (due > head.place.due) | ((due == head.place.due) & (serial > head.place.serial))
        is_foreign = table.namespace[rows] != table.namespaces.code_of(head.key[0])
        is_later |= is_foreign
        is_lower = negative_priority > head.place.negative_priority
        follows = is_lower | ((negative_priority == head.place.negative_priority) & is_later)
        limit = table.limit[rows]
        ends_in_time = (limit > 0) & (limit <= reservation.longest_backfill(self._now))
        bound: Mask = (is_batch > 0) & (follows | (not head.place.is_batch)) & ~ends_in_time
        bound &= ~(is_foreign & table.reclaims(rows))
        return bound

    def _rule_out_gangs(self, position: int, rows: Ints, pairs: Mask) -> None:
        """Clears the row, and larger gangs like it, unless all its members may have room."""
        table, columns, row = self._table, self._occupancy.columns, rows[position : position + 1]
        group, everywhere = table.groups[row[0]], np.arange(len(self._improved))
        room = self._room_by_row(row, everywhere)[0]
        alike = (table.feasibility[rows] == table.feasibility[row]) & ~self._has_vacancies[rows]
        alike &= (table.shape[rows] == table.shape[row]) & (table.least[rows] == group.least).all(1)
        alike &= table.ceiling[rows] == table.ceiling[row]
        withholding = []
        for reservation in self._queue.reservations(self._now):
            bound = self._bound_by(reservation, rows)
            if bound[position]:
                room, alike = room - reservation.withheld, alike & bound
                withholding.append(reservation)
        feasible = group.feasibility.mask(columns) & (self._improved > 0)
        slots = free_slots(room, table.least[row], feasible)
        self._checks -= 1 + len(everywhere) // PAIRS_PER_CHECK
        if allowed(slots, group, columns) is None:
            pairs[position] = False
            pairs[alike & (table.members[rows] > slots.counts.sum())] = False
            for reservation in withholding:
                self._queue.enforce(reservation)

    def _room_by_row(self, rows: Ints, nodes: Ints) -> Ints:
        """What is free, plus what each row may evict, less what is kept from it."""
        table, occupancy = self._table, self._occupancy
        if not (occupancy.kept or table.ceiling[rows].any()):
            return occupancy.free[nodes][None]
        none = np.zeros_like(occupancy.free[nodes])
        ceiling = table.ceiling[rows].max()
        victims = sorted(priority for priority in occupancy.by_priority if priority <= ceiling)
        evictable = np.cumsum([none, *(occupancy.by_priority[p][nodes] for p in victims)], axis=0)
        keepers = sorted(occupancy.kept)
        kept = np.cumsum([none, *(occupancy.kept[p][nodes] for p in reversed(keepers))], axis=0)
        stronger = len(keepers) - np.searchsorted(keepers, table.job_priority[rows])
        # A job may use its own vacancies. `obstacle` tells them from those of others.
        stronger[self._has_vacancies[rows]] = 0
        weaker = np.searchsorted(victims, table.ceiling[rows], side="right")
        room: Ints = (occupancy.free[nodes] + evictable)[weaker] - kept[stronger]
        return room

    @cached_property
    def _has_vacancies(self) -> Mask:
        found = np.zeros(len(self._table.seen), bool)
        for key in self._occupancy.vacancies.jobs:
            found[self._table.rows_of.get(key, [])] = True
        return found

    def _fits_any(self, position: int, rows: Ints, nodes: Ints, pairs: Mask) -> bool:
        """Checks one row closely, and clears every pair that the checks rule out."""
        table, occupancy, row = self._table, self._occupancy, rows[position]
        group, code, shape = table.groups[row], table.feasibility[row], table.shape[row]
        if group.members > 1:
            self._rule_out_gangs(position, rows, pairs)
        alike: Mask | int = position
        if table.feasible.codes.is_shared(code):
            alike = table.feasibility[rows] == code
        columns = np.flatnonzero(pairs[position] & ~self._claimed[nodes]).tolist()
        if len(columns) > FEW_NODES or (columns and group.feasibility.subject):
            self._checks -= FEW_NODES
            feasible = group.feasibility.mask(occupancy.columns)
            table.feasible.settle(code, feasible)
            pairs[alike] &= feasible[nodes]
        checks = 0
        for column in columns:
            if not pairs[position, column]:
                continue
            self._checks -= 1
            checks += 1
            if checks > MAX_CHECKS:
                return True  # the scheduler goes through so many nodes in slices
            node = occupancy.columns.nodes[nodes[column]]
            if not group.feasibility.allows(node):
                table.feasible.rule_out(code, int(nodes[column]))
                pairs[alike, column] = False
                continue
            obstacle = group.obstacle(occupancy, node, table.ceiling.item(row) == ANY_PRIORITY)
            if obstacle is None:
                return True
            pairs[position, column] = False
            if obstacle is Obstacle.SHAPE and table.shapes.is_shared(shape):
                has_more = self._has_vacancies[rows] | table.reclaims(rows)
                pairs[(table.shape[rows] == shape) & ~has_more, column] = False
        return False
