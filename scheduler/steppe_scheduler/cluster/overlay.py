"""The nodes as one evaluation would leave them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from steppe_fsm.store.guarantees import HeldShares
from steppe_fsm.store.job_affinity import Hosts
from steppe_fsm.store.quotas import Ledger
from steppe_fsm.store.usage import Usage, would_hold
from steppe_model.base import JobKey
from steppe_model.spec.job import Job
from steppe_model.spec.job_affinity import JobRule
from steppe_model.state.allocation import Allocation, Grant
from steppe_model.state.node import Node
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.resources.amounts import Amount, Supply, amount_of, plus


@dataclass(slots=True)
class NodeView:
    """A node that the current slice has looked at closely."""

    row: int
    node: Node
    supply: Supply
    free: Amount
    usage: Usage | None = None  # built only for ports, cores, devices and preemption


class Eviction(NamedTuple):
    node_id: str
    priority: int
    amount: Amount


class Withheld(NamedTuple):
    """Room that is free, but not for the group that is being placed."""

    room: Ints  # by row
    hardware: dict[str, tuple[Grant, ...]]  # by node: ports, cores and devices
    reason: str  # the key under which a failure counts a node that lacks only this


class PlanOverlay:
    """Shared occupancy, plus this evaluation's changes that are not in the state yet.

    Nothing else changes during a slice. Hosts and rows last only that long.
    """

    def __init__(self, occupancy: Occupancy, job: Job) -> None:
        self._job = job
        self.occupancy = occupancy
        self.state = occupancy.state
        self.columns = occupancy.columns
        self.leaving: dict[str, dict[str, Allocation]] = {}  # by node, then id
        self.evicted: list[Eviction] = []
        self.evictions: Counter[tuple[JobKey, str]] = Counter()  # by group, over all slices
        self.held = HeldShares(self.state)  # by namespaces with a guarantee
        # As it was at the start, so that a dry run scores as the slices that are committed do.
        self.gpu_work = self.state.indexes.gpu_mix.commonest()
        self.withheld: Withheld | None = None
        self.quota: Ledger | None = None  # the job's, once a slice begins to place
        self._arriving: dict[str, list[Allocation]] = {}
        self._revived: dict[str, list[Allocation]] = {}
        self._carried: dict[str, Amount] = {}  # what earlier slices of a dry run freed
        self._hosts: dict[int, NodeView] = {}
        self._unwritten: dict[int, Amount] = {}
        self._room = self._free = occupancy.free

    def begin_slice(self) -> None:
        self.occupancy.refresh()
        self.quota = None
        self._free = self.occupancy.free_for(self._job)
        row_of = self.columns.row_of
        self._revived = {id: self._revived_on(id) for id in self.leaving if id in row_of}
        for node_id, allocations in self._revived.items():
            for each in allocations:
                self._free[row_of[node_id]] -= amount_of(each.grant)
        self._hosts, self._unwritten, self._room = {}, {}, self._free.copy()
        if carried := {row_of[id]: more for id, more in self._carried.items() if id in row_of}:
            self._room[list(carried)] += list(carried.values())

    def _revived_on(self, node_id: str) -> list[Allocation]:
        """Vacancies that had lost their room, and get it back from what earlier slices stop."""
        occupancy, allocs = self.occupancy, self.state.allocs
        if not occupancy.vacancies.jobs:
            return []
        leaving = [allocs[each] for each in self.leaving[node_id] if each in allocs]
        held = would_hold(occupancy.held(node_id), leaving, self._arriving.get(node_id, ()))
        kept = {each.id for each in occupancy.kept_from(self._job, node_id)}
        return [
            each.allocation
            for each in occupancy.vacancies.on(
                self.columns.nodes[self.columns.row_of[node_id]], held
            )
            if each.is_kept_from(self._job) and each.allocation.id not in kept
        ]

    def carry(self) -> None:
        """End a slice that will not be committed."""
        rows = list(self._hosts)
        differences = (self.room()[rows] - self._free[rows]).tolist()
        for host, difference in zip(self._hosts.values(), differences, strict=True):
            self._carried[host.node.id] = tuple(difference)

    def carry_departures(self) -> None:
        """End a slice whose placements the occupancy has reserved, and whose stops must wait."""
        for node_id, arrivals in self._arriving.items():
            host = self.host(self.columns.row_of[node_id])
            for each in arrivals:
                self._count(host, each, amount_of(each.grant), -1)
        self._arriving = {}
        self.carry()

    def forget(self) -> None:
        """End a slice that the state will show before the next begins."""
        self.leaving, self._arriving, self.evicted = {}, {}, []
        self._carried = {}
        self.held = HeldShares(self.state)

    def savepoint(self) -> Callable[[], None]:
        """Returns what undoes every change from here on. It serves once, within this slice."""
        leaving = {node_id: dict(each) for node_id, each in self.leaving.items()}
        arriving = {node_id: list(each) for node_id, each in self._arriving.items()}
        evicted, evictions, room = list(self.evicted), self.evictions.copy(), self.room().copy()
        held, used = self.held.copy(), list(self.quota.used if self.quota else ())

        def roll_back() -> None:
            self.leaving, self._arriving, self.held = leaving, arriving, held
            self.evicted, self.evictions = evicted, evictions
            self._room, self._unwritten = room, {}
            if self.quota:
                self.quota.used = used
            for row, host in self._hosts.items():
                host.free, host.usage = tuple(room[row].tolist()), None

        return roll_back

    @contextmanager
    def withholding(self, withheld: Withheld | None) -> Iterator[None]:
        """Within the block, that room counts as taken."""
        self.withheld = withheld
        self._count_withheld(1)
        try:
            yield
        finally:
            self._count_withheld(-1)
            self.withheld = None

    def _count_withheld(self, step: int) -> None:
        if self.withheld is None:
            return
        room = self.room()
        room -= step * self.withheld.room
        for row, host in self._hosts.items():
            host.free = tuple(room[row].tolist())
            if host.node.id in self.withheld.hardware:
                host.usage = None

    def room(self) -> Ints:
        """What each node has free."""
        if self._unwritten:
            self._room[list(self._unwritten)] = list(self._unwritten.values())
            self._unwritten.clear()
        return self._room

    def host(self, row: int) -> NodeView:
        host = self._hosts.get(row)
        if host is None:
            node, supply = self.columns.nodes[row], self.occupancy.supplies[row]
            host = self._hosts[row] = NodeView(row, node, supply, tuple(self._room[row].tolist()))
        return host

    def usage(self, host: NodeView) -> Usage:
        if host.usage is None:
            node_id, allocs = host.node.id, self.state.allocs
            # A dry run's earlier slices may name allocations that have ended since.
            leaving = [allocs[each] for each in self.leaving.get(node_id, ()) if each in allocs]
            held = self.occupancy.held(node_id)
            kept = self.occupancy.kept_from(self._job, node_id) + self._revived.get(node_id, [])
            host.usage = would_hold(held, leaving, [*kept, *self._arriving.get(node_id, ())])
            if self.withheld:
                for grant in self.withheld.hardware.get(node_id, ()):
                    host.usage.add(grant)
        return host.usage

    def lingering(self, host: NodeView) -> set[int]:
        """Ports that are free on paper while a process may still hold them."""
        ports = self.occupancy.lingering(host.node.id)
        if leaving := self.leaving.get(host.node.id):
            return ports | {port.value for each in leaving.values() for port in each.grant.ports}
        return ports

    def add(self, host: NodeView, allocation: Allocation, amount: Amount) -> None:
        self._arriving.setdefault(host.node.id, []).append(allocation)
        self._count(host, allocation, amount, 1)
        self.held.count(allocation, 1)

    def remove(self, allocation: Allocation) -> NodeView | None:
        """Count an allocation out. Returns its host, unless that freed nothing."""
        row = self.columns.row_of.get(allocation.node_id)
        if row is None or not self.holds(allocation):
            return None
        host = self.host(row)
        self.leaving.setdefault(allocation.node_id, {})[allocation.id] = allocation
        self._count(host, allocation, amount_of(allocation.grant), -1)
        self.held.count(allocation, -1)
        return host

    def restore(self, host: NodeView, allocation: Allocation) -> None:
        del self.leaving[allocation.node_id][allocation.id]
        self._count(host, allocation, amount_of(allocation.grant), 1)
        self.held.count(allocation, 1)

    def evict(self, allocation: Allocation, priority: int) -> None:
        self.remove(allocation)
        self.evicted.append(Eviction(allocation.node_id, priority, amount_of(allocation.grant)))
        self.evictions[allocation.job_key, allocation.group] += 1

    def arrivals(self) -> list[Allocation]:
        return [each for on_node in self._arriving.values() for each in on_node]

    def departures(self) -> list[Allocation]:
        """An earlier slice may name allocations that have ended since."""
        found = (self.state.allocs.get(id) for on_node in self.leaving.values() for id in on_node)
        return [each for each in found if each and each.live]

    def in_flight(self, job: Job) -> list[Allocation]:
        """What other jobs of its namespace have on the way into the log."""
        planned = self.occupancy.reserved()
        return [it for it in planned if it.namespace == job.namespace and it.job_id != job.id]

    def preferred_hosts(self, rule: JobRule, job: Job) -> Hosts:
        """Where the job is that an affinity of this one names.

        A preference may go by plans in flight, so that jobs submitted together find each other.
        """
        return self.state.indexes.job_affinity.hosts_of(rule, job.key, self.in_flight(job))

    def holds(self, allocation: Allocation) -> bool:
        return allocation.live and allocation.id not in self.leaving.get(allocation.node_id, ())

    def _count(self, host: NodeView, allocation: Allocation, amount: Amount, step: int) -> None:
        host.free = plus(host.free, amount, -step)
        if host.usage is not None:
            host.usage.add(allocation.grant, step)
        if self.quota:
            self.quota.count_all((allocation,), step)
        self._unwritten[host.row] = host.free
