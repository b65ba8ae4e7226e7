"""The room that a job at the head of the queue collects, and who may use it meanwhile."""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from steppe_fsm.store.usage import would_hold
from steppe_model.base import MINUTE, SECOND, Duration, JobKey, Timestamp
from steppe_model.state.allocation import AssignedDevice, Grant, TaskGrant
from steppe_scheduler.admission.lines import Entry
from steppe_scheduler.admission.order import MAX_OVERTAKING, Place
from steppe_scheduler.admission.running import NOTHING, OVERDUE, Ending, RunningWork, start_of
from steppe_scheduler.admission.slots import Slots, all_slots, allowed, free_slots
from steppe_scheduler.admission.waiting import BlockedGroup
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.feasibility.columns import Ints, Mask
from steppe_scheduler.resources.amounts import CORE_MHZ, DEVICES, UNLIMITED, Shortage

FIRST_WIDENING = 15 * SECOND  # of the head's wait; more follows whenever that has doubled
FIRST_WINDOW = MINUTE  # of the time that work with no limit has run; it doubles likewise
MAX_RETRIES = 32  # of the choice of nodes, when ports, cores or devices rule some out


@dataclass(frozen=True, eq=False)
class Reservation:
    entry: Entry
    group: str
    node_ids: tuple[str, ...]
    withheld: Ints  # by the node's row: what the head needs of the room that is free now
    hardware: dict[str, tuple[Grant, ...]]  # by node: the ports, cores and devices it will have
    blockers_end: Timestamp  # by when the work in its way that has a limit ends; 0 with none
    unlimited: int = 0  # allocations in its way that have no limit
    window: Duration = 0  # how long those may be expected to go on
    expires: Timestamp = 0  # when time alone changes it

    @property
    def is_ready(self) -> bool:
        return not (self.blockers_end or self.unlimited)

    @property
    def collects(self) -> bool:
        """Whether it keeps anything from others."""
        return bool(self.hardware) or bool(self.withheld.any())

    def start(self, now: Timestamp) -> Timestamp | None:
        """By when the head will have its room, if limits say so."""
        return None if self.unlimited else max(self.blockers_end, now)

    def longest_backfill(self, now: Timestamp) -> Duration:
        """Work with a limit of at most this may use the room."""
        return max(self.blockers_end - now, self.window)

    def binds(self, key: JobKey, place: Place, limit: Duration, now: Timestamp) -> bool:
        """Whether batch work must leave the room. Fair share has had its say in the head."""
        head = self.entry
        if key == head.key or 0 < limit <= self.longest_backfill(now):
            return False
        if key[0] == head.key[0]:
            return head.place < place
        return head.place.tier <= place.tier

    def is_as_strict_as(self, earlier: "Reservation") -> bool:
        """Whether it still keeps out all that the earlier one did."""
        return (
            self.entry is earlier.entry
            and self.blockers_end <= earlier.blockers_end
            and self.window <= earlier.window
            and self.hardware == earlier.hardware
            and self.node_ids == earlier.node_ids
            and self.withheld.shape == earlier.withheld.shape
            and bool((self.withheld >= earlier.withheld).all())
        )


class _Claim(NamedTuple):
    """What the head takes on one node."""

    members: int
    endings: list[Ending]  # those that must come first
    hardware: tuple[Grant, ...] = ()


class Reserver:
    """Finds the room for one waiting group."""

    def __init__(
        self, occupancy: Occupancy, running: RunningWork, group: BlockedGroup, now: Timestamp
    ) -> None:
        self._occupancy, self._running, self._group, self._now = occupancy, running, group, now
        self._free = occupancy.free_beside_restarts(group.job)
        self._need = group.spec.demand.amounts(occupancy.sizes[:, CORE_MHZ])
        self._need[:, DEVICES] = group.spec.demand.device_amounts(occupancy.columns)

    def usable_nodes(self, feasible: Mask) -> Mask | None:
        """Where members would fit with no batch work running. None if not all of them would."""
        slots = free_slots(self._free + self._running.held, self._need, feasible)
        if allowed(slots, self._group, self._occupancy.columns) is None:
            return None
        usable = np.zeros_like(feasible)
        usable[slots.rows] = True
        return usable

    def reserve(self, entry: Entry, nodes: Mask) -> Reservation | None:
        nodes = nodes.copy()
        for _ in range(MAX_RETRIES):
            slots = self._choose(entry, nodes)
            if slots is None:
                return None
            claims = self._claims(slots)
            if hopeless := [row for row, claim in claims.items() if claim is None]:
                nodes[hopeless] = False
                continue
            return self._reservation(entry, {row: it for row, it in claims.items() if it})
        return None

    def _choose(self, entry: Entry, nodes: Mask) -> Slots | None:
        group, columns, members = self._group, self._occupancy.columns, self._group.members
        if slots := allowed(free_slots(self._free, self._need, nodes), group, columns):
            return slots.first(members)
        slots = all_slots(self._free, self._need, nodes, self._running.table)
        slots = allowed(slots, group, columns)
        if slots is None:
            return None
        earliest = slots.first(members)
        if earliest.unlimited[-1]:
            return self._widened(entry, slots)
        if earliest.ends[-1] <= self._now:  # it is overdue, so its limit says little
            return earliest
        # Of all that comes in time, the latest: what is free now is then left to others.
        in_time = np.flatnonzero((slots.unlimited == 0) & (slots.ends <= earliest.ends[-1]))
        return slots.at(in_time[::-1]).first(members)

    def _widened(self, entry: Entry, slots: Slots) -> Slots:
        """The work in the way may never end, so a head that has waited long watches more nodes."""
        members, waited = self._group.members, self._now - entry.since
        slots = slots.within(np.arange(len(self._free)), members)
        if waited >= MAX_OVERTAKING:
            return slots
        return slots.first(members * (1 + _doublings(waited, FIRST_WIDENING)))

    def _claims(self, slots: Slots) -> dict[int, _Claim | None]:
        wanted: dict[int, tuple[int, int]] = {}
        for row, count, position in zip(*(each.tolist() for each in slots[:3]), strict=True):
            members, furthest = wanted.get(row, (0, 0))
            wanted[row] = members + count, max(furthest, position)
        return {row: self._claim(row, *each) for row, each in wanted.items()}

    def _claim(self, row: int, members: int, position: int) -> _Claim | None:
        """Amounts may suffice before the very ports, cores and devices are free."""
        endings = self._running.endings_of.get(row, [])
        if not self._group.needs_hardware:
            return _Claim(members, endings[:position])
        for reach in range(position, len(endings) + 1):
            if hardware := self._hardware(row, members, endings[:reach]):
                if reach and endings[reach - 1].unlimited:
                    hardware += self._alike_devices(row, hardware)
                return _Claim(members, endings[:reach], hardware)
        return None

    def _hardware(self, row: int, members: int, endings: list[Ending]) -> tuple[Grant, ...]:
        occupancy, demand = self._occupancy, self._group.spec.demand
        node, leaving = occupancy.columns.nodes[row], [each.allocation for each in endings]
        kept = [it for it in occupancy.kept_from(self._group.job, node.id) if it not in leaving]
        usage = would_hold(occupancy.held(node.id), leaving, kept)
        static = {port.static for port in demand.ports}
        rng, hardware = Random(0), []
        for _ in range(members):
            grant = demand.assign(node, usage, (), rng)
            if isinstance(grant, Shortage):
                return ()
            usage.add(grant)
            ports = tuple(port for port in grant.ports if port.value in static)
            hardware.append(replace(grant, cpu=0, memory_mb=0, disk_mb=0, ports=ports))
        return tuple(hardware)

    def _alike_devices(self, row: int, hardware: tuple[Grant, ...]) -> tuple[Grant, ...]:
        """All of the node's cards of those models, as nobody knows which will be free first."""
        tasks = (task for grant in hardware for task in grant.tasks.values())
        used = {instance for task in tasks for each in task.devices for instance in each.ids}
        groups = self._occupancy.columns.nodes[row].facts.devices
        ids = tuple(each for group in groups if used.intersection(group.ids) for each in group.ids)
        devices = (AssignedDevice(ids=ids, thousandths=UNLIMITED),)
        return (Grant(tasks={"": TaskGrant(devices=devices)}),) if ids else ()

    def _reservation(self, entry: Entry, claims: dict[int, _Claim]) -> Reservation:
        nodes, rows = self._occupancy.columns.nodes, sorted(claims)
        last = [each.endings[-1] for each in claims.values() if each.endings]
        blockers_end = max((each.end for each in last), default=0)
        released = [self._released(row, claims[row], blockers_end) for row in rows]
        members = np.array([claims[row].members for row in rows])
        withheld = np.zeros_like(self._free)
        withheld[rows] = np.maximum(members[:, None] * self._need[rows] - released, 0)
        window, expires = self._window(entry, [each for each in last if each.unlimited])
        if blockers_end and not expires:
            expires = blockers_end + OVERDUE
        return Reservation(
            entry,
            self._group.spec.group.name,
            tuple([nodes[row].id for row in rows]),
            withheld,
            {nodes[row].id: each.hardware for row, each in claims.items() if each.hardware},
            blockers_end,
            sum(each.unlimited for each in last),
            window,
            expires,
        )

    def _released(self, row: int, claim: _Claim, by: Timestamp) -> tuple[int, ...]:
        """What ends on the node before the head starts, even if the head need not wait for it."""
        released = claim.endings[-1].released if claim.endings else NOTHING
        for each in self._running.endings_of.get(row, [])[len(claim.endings) :]:
            if each.unlimited or each.end > by:
                break
            released = each.released
        return released

    def _window(self, entry: Entry, unlimited: list[Ending]) -> tuple[Duration, Timestamp]:
        """Work with no limit is expected to go on for as long as it has run already."""
        if not unlimited:
            return 0, 0
        now = self._now
        started = max(start_of(each.allocation, now) for each in unlimited)
        steps = _doublings(now - started, FIRST_WINDOW)
        changes = (
            started + (FIRST_WINDOW << steps),
            entry.since + (FIRST_WIDENING << _doublings(now - entry.since, FIRST_WIDENING)),
            entry.since + MAX_OVERTAKING,
        )
        window = FIRST_WINDOW << (steps - 1) if steps else 0
        return window, min(each for each in changes if each > now)


def _doublings(elapsed: Duration, first: Duration) -> int:
    """0 before `first`, 1 before twice that, 2 before four times that, and so on."""
    return (max(elapsed, 0) // first).bit_length()
