"""What every node has free, counting the plans that are on their way into the log."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change
from steppe_fsm.store.usage import Usage, would_hold
from steppe_model.spec.job import Job
from steppe_model.state.allocation import Allocation
from steppe_scheduler import budget
from steppe_scheduler.cluster.vacancies import Vacancies, Vacancy
from steppe_scheduler.cluster.victim_table import VictimTable
from steppe_scheduler.feasibility.columns import Columns, Ints, resized
from steppe_scheduler.resources.amounts import (
    DIMENSIONS,
    Amount,
    Supply,
    amount_of,
    plus,
    supply_of,
)
from steppe_scheduler.resources.cards import CardTable
from steppe_scheduler.resources.holdings import Holdings

_NONE = (0,) * len(DIMENSIONS)
_NO_SUPPLY = Supply(0, 0, 0, 0, frozenset(), frozenset())


class Occupancy:
    """`observe` only notes what changed. The work is left to whoever plans next."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.columns = Columns(state)
        self.supplies: list[Supply] = []
        self.sizes: Ints = np.zeros((0, 3), np.int64)  # cpu, memory and the MHz of a core
        self.free: Ints = np.zeros((0, len(DIMENSIONS)), np.int64)
        self.by_priority: dict[int, Ints] = {}  # what allocations hold; see `count_priorities`
        self.victims = VictimTable(state, self.columns)
        self.cards = CardTable()
        self.vacancies = Vacancies(state)
        self.kept: dict[int, Ints] = {}  # the part of `free` that vacancies keep, by priority
        self._kept_on: dict[str, list[Vacancy]] = {}
        self._vacated: dict[str, None] = {}
        self._uncounted: set[int] = set()
        self.untimed: set[int] = set()  # rows that the queue has yet to read
        self._changed: set[str] = set()
        self._reserved: dict[str, dict[str, Allocation]] = {}
        self._lingering: dict[str, set[int]] = {}

    def observe(self, changes: Sequence[Change]) -> None:
        self._changed.update(self.vacancies.observe(changes))
        for table, key, old, new in changes:
            if table == "allocs":
                self._observe_allocation(old, new)
            elif table == "nodes":
                self.columns.changed[key] = None
                self._lingering.pop(key, None)
                if new is None:
                    self._kept_on.pop(key, None)
                    self._vacated.pop(key, None)

    def _observe_allocation(self, old: Allocation | None, new: Allocation | None) -> None:
        if old is None:
            assert new is not None
            self._changed.add(new.node_id)
            self._unreserve(new)
        elif new is None or not (old.live and new.live):
            self._changed.add(old.node_id)
            if old.grant.ports:
                self._lingering.pop(old.node_id, None)
        elif old.job_revision != new.job_revision:  # perhaps another priority
            self._changed.add(old.node_id)

    def reserve(self, allocations: Iterable[Allocation]) -> None:
        for each in allocations:
            self._reserved.setdefault(each.node_id, {})[each.id] = each
            self._changed.add(each.node_id)

    def release(self, allocations: Iterable[Allocation]) -> None:
        if not self._reserved:
            return
        for each in allocations:
            self._unreserve(each)

    def _unreserve(self, allocation: Allocation) -> None:
        on_node = self._reserved.get(allocation.node_id)
        if on_node and on_node.pop(allocation.id, None):
            self._changed.add(allocation.node_id)
            if not on_node:
                del self._reserved[allocation.node_id]

    def reserved_on(self, node_id: str) -> Iterable[Allocation]:
        return self._reserved.get(node_id, {}).values()

    def reserved(self) -> list[Allocation]:
        return [each for on_node in self._reserved.values() for each in on_node.values()]

    def held(self, node_id: str) -> Usage:
        """Not to be changed."""
        usage, reserved = self.state.node_usage(node_id), self._reserved.get(node_id)
        return would_hold(usage, (), reserved.values()) if reserved else usage

    def kept_from(self, job: Job, node_id: str) -> list[Allocation]:
        """The allocations on the node whose room waits for their replacements."""
        vacancies = self._kept_on.get(node_id, ())
        return [each.allocation for each in vacancies if each.is_kept_from(job)]

    def free_for(self, job: Job) -> Ints:
        """What each node has free, less what is kept from this job."""
        free = self.free.copy()
        for priority, kept in self.kept.items():
            if priority >= job.priority:
                free -= kept
        for node_id in self.vacancies.nodes_of(job.key):
            for vacancy in self._kept_on.get(node_id, ()):
                if vacancy.priority >= job.priority and not vacancy.is_kept_from(job):
                    free[self.columns.row_of[node_id]] += amount_of(vacancy.allocation.grant)
        return free

    def restarting_on(self, node_id: str) -> list[Vacancy]:
        """The vacancies of batch gangs. Unlike a service's, their room comes free in the end."""
        vacancies, jobs = self._kept_on.get(node_id, ()), self.state.jobs
        return [it for it in vacancies if jobs[it.allocation.job_key].job.runs_to_completion]

    def free_beside_restarts(self, job: Job) -> Ints:
        """As `free_for`, but without the room of restarting gangs even if the job may take it."""
        free = self.free_for(job)
        for node_id in self._kept_on:
            for vacancy in self.restarting_on(node_id):
                if not vacancy.is_kept_from(job):
                    free[self.columns.row_of[node_id]] -= amount_of(vacancy.allocation.grant)
        return free

    def take_vacated(self) -> list[str]:
        """The nodes on which a vacancy has ended since the last call."""
        nodes, self._vacated = list(self._vacated), {}
        return nodes

    def lingering(self, node_id: str) -> set[int]:
        """The ports of allocations that were told to stop and whose tasks have not yet exited."""
        ports = self._lingering.get(node_id)
        if ports is None:
            others = self.state.node_allocs(node_id)
            stopping = [each for each in others if each.desired_status != "run" and not each.ended]
            ports = {port.value for each in stopping for port in each.grant.ports}
            self._lingering[node_id] = ports
        return ports

    def catching_up(self) -> Iterator[None]:
        """A server that has not planned yet has every node to read, which takes several slices."""
        most = budget.MAX_WORK // budget.READ_NODE + 1
        while len(self.columns.changed) > most:
            self.refresh(most)
            yield

    def refresh(self, most_nodes: int | None = None) -> None:
        rows = self.columns.refresh(most_nodes)
        nodes, row_of, supplies = self.columns.nodes, self.columns.row_of, self.supplies
        if len(supplies) != len(nodes):
            supplies[len(nodes) :] = [_NO_SUPPLY] * (len(nodes) - len(supplies))
            self.sizes, self.free = resized(self.sizes, len(nodes)), resized(self.free, len(nodes))
        alike: dict[Supply, Supply] = {}
        for row in rows:
            supply = supply_of(nodes[row].facts)
            supplies[row] = alike.setdefault(supply, supply)
            self.sizes[row] = supply.sizes
        rows.update([row_of[node_id] for node_id in self._changed if node_id in row_of])
        self._changed.clear()
        if rows:
            self.free[list(rows)] = [supplies[row].spare(self.held(nodes[row].id)) for row in rows]
            self._uncounted |= rows
            self.victims.stale |= rows
            self.cards.stale |= rows
            self.untimed |= rows
        if self.kept or self.vacancies.jobs:
            self._refresh_vacancies(rows)

    def _refresh_vacancies(self, rows: set[int]) -> None:
        nodes = self.columns.nodes
        tables = {priority: resized(kept, len(nodes)) for priority, kept in self.kept.items()}
        for kept in tables.values():
            kept[list(rows)] = 0
        for row in sorted(rows):
            node = nodes[row]
            vacancies = self.vacancies.on(node, self.held(node.id))
            now = {(each.allocation.id, each.priority) for each in vacancies}
            before = self._kept_on.pop(node.id, ())
            if any((each.allocation.id, each.priority) not in now for each in before):
                self._vacated[node.id] = None
            if vacancies:
                self._kept_on[node.id] = vacancies
            for allocation, priority in vacancies:
                if priority not in tables:
                    tables[priority] = np.zeros_like(self.free)
                tables[priority][row] += amount_of(allocation.grant)
        self.kept = {priority: kept for priority, kept in tables.items() if kept.any()}

    def count_priorities(self, limit: int) -> int:
        """Bring `by_priority` up to date, but stop after looking at about `limit` allocations.

        Returns how many it looked at: fewer than the limit when it is done.
        """
        nodes, state, seen = self.columns.nodes, self.state, 0
        holdings = Holdings(state)
        tables = {p: resized(held, len(nodes)) for p, held in self.by_priority.items()}
        while self._uncounted and seen < limit:
            row = self._uncounted.pop()
            if row >= len(nodes):
                continue
            totals: dict[int, Amount] = dict.fromkeys(tables, _NONE)
            allocations = state.node_allocs(nodes[row].id)
            seen += 1 + len(allocations)
            for each in allocations:
                if each.live:
                    holding = holdings.of(each)
                    totals[holding.priority] = plus(
                        totals.get(holding.priority, _NONE), holding.amount
                    )
            for priority, total in totals.items():
                if priority not in tables:
                    tables[priority] = np.zeros_like(self.free)
                tables[priority][row] = total
        self.by_priority = {priority: held for priority, held in tables.items() if held.any()}
        return seen
