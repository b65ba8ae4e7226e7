"""When waiting jobs would start, if all work ran to its limit and nothing else changed."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from steppe_model.base import JobKey, Timestamp
from steppe_scheduler.admission import running
from steppe_scheduler.admission.heads import MAX_HEADS, by_fair_share
from steppe_scheduler.admission.lines import Entry
from steppe_scheduler.admission.projected_usage import ProjectedUsage
from steppe_scheduler.admission.running import RunningWork
from steppe_scheduler.admission.slots import Slots, all_slots, allowed, free_slots
from steppe_scheduler.admission.waiting import BlockedGroup
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.feasibility.columns import Ints, Mask
from steppe_scheduler.resources.amounts import CORE_MHZ, DEVICES, covers
from steppe_scheduler.scoring.binpack import BinPackScores
from steppe_scheduler.slicing import Steps

DEPTH = 100  # jobs
MAX_WORK = 400_000  # in a budget's units, for the whole projection
LOOK = 100  # at all nodes or all running work, before the share that grows with them
REORDER = 4  # for each job
NEVER = np.iinfo(np.int64).max  # the end of work with no limit


@dataclass(eq=False)
class Request:
    """The allocations of one group that wait."""

    entry: Entry
    group: BlockedGroup
    count: int
    nodes: Mask  # that it could use
    not_before: Timestamp = 0  # its real reservation, which knows of ports, cores and devices
    placed_at_once: int = 0  # by the plan that it is a part of; the estimate is for the rest

    @property
    def key(self) -> JobKey:
        return self.entry.key


@dataclass
class _Reservation:
    start: Timestamp
    rows: Ints
    spare: Ints  # what those nodes will have left once the head has started


@dataclass
class Estimates:
    starts: dict[JobKey, Timestamp] = field(default_factory=dict)
    behind_unlimited: set[JobKey] = field(default_factory=set)  # work with no limit is in the way


class Projection:
    """Plays the queue forward, from one end of work to the next, on a copy of the nodes' room.

    It places, reserves and backfills as the scheduler does, but by amounts alone. Fair share
    orders the jobs again after each start.
    """

    def __init__(self, occupancy: Occupancy, work: RunningWork, now: Timestamp) -> None:
        self.estimates = Estimates()
        self._columns, self._now = occupancy.columns, now
        self._free = occupancy.free - sum(occupancy.kept.values())
        self._core_mhz = occupancy.sizes[:, CORE_MHZ].copy()
        self._scores = BinPackScores(occupancy.sizes.copy())
        in_use = work.table[:, running.POSITION] > 0
        table = work.table[in_use]
        self._rows, self._amounts = table[:, running.ROW], table[:, running.AMOUNT]
        ends = np.maximum(table[:, running.END], now)
        self._ends = np.where(table[:, running.UNLIMITED] > 0, NEVER, ends)
        self._usage = ProjectedUsage(occupancy.state, now)
        self._namespaces = work.namespaces[in_use]
        self._waiting: list[Request] = []
        self._reservations: dict[Request, _Reservation] = {}

    def steps(self, requests: list[Request]) -> Steps[None]:
        """The nodes' rows must stay the same meanwhile."""
        self._waiting = list(requests)
        starts, unlimited = self.estimates.starts, self.estimates.behind_unlimited
        while any(each.key not in starts for each in self._waiting):
            if (yield from self._place_first_that_fits()):
                continue
            self._now = int(self._ends.min(initial=NEVER))
            if self._now == NEVER:
                unlimited.update(each.key for each in self._waiting)
                return
            self._end_work()
            yield self._cost(len(self._ends))

    def _end_work(self) -> None:
        ended = self._ends <= self._now
        np.add.at(self._free, self._rows[ended], self._amounts[ended])
        for namespace in set(self._namespaces[ended].tolist()):
            own = self._amounts[ended & (self._namespaces == namespace)]
            self._usage.add(namespace, -own.sum(axis=0), self._now)
        left = ~ended
        self._rows, self._ends = self._rows[left], self._ends[left]
        self._amounts, self._namespaces = self._amounts[left], self._namespaces[left]

    def _cost(self, lines: int) -> int:
        return LOOK + lines // 10

    def _need(self, group: BlockedGroup) -> Ints:
        need = group.spec.demand.amounts(self._core_mhz)
        need[:, DEVICES] = group.spec.demand.device_amounts(self._columns)
        return need

    def _place_first_that_fits(self) -> Steps[bool]:
        """Those before it that do not fit reserve room."""
        ahead: dict[Request, _Reservation] = {}
        unclaimed: Mask | None = np.ones(len(self._free), bool)
        most = tuple(self._free.max(axis=0, initial=0).tolist())
        untried = {
            each
            for each in self._waiting
            if covers(most, each.group.least) and each.not_before <= self._now
        }
        refused: set[Hashable] = set()
        yield len(self._waiting)
        for request in self._waiting:
            if not untried:
                break
            if request in untried and request.group.kind not in refused:
                yield self._cost(len(self._free))
                if self._place(request, ahead):
                    self._reservations.clear()  # other nodes may suit them better now
                    keeping = [each.key[0] for each in ahead]
                    if not request.count:
                        self._waiting.remove(request)
                    yield from self._reorder(keeping)
                    return True
                refused.add(request.group.kind)
            untried.discard(request)
            if untried and unclaimed is not None and (nodes := request.nodes & unclaimed).any():
                if request not in self._reservations:
                    self._reserve(request, nodes)
                    yield 2 * self._cost(len(self._free) + len(self._ends))
                if request in self._reservations:
                    ahead[request] = self._reservations[request]
                    unclaimed = unclaimed & ~request.nodes
                    if len(ahead) == MAX_HEADS or not unclaimed.any():
                        unclaimed = None
        return False

    def _reorder(self, keeping: list[str]) -> Steps[None]:
        streams: dict[str, list[Request]] = {}
        for each in self._waiting:
            streams.setdefault(each.key[0], []).append(each)
        if len(streams) > 1:
            merged = by_fair_share(
                self._usage.state,
                {namespace: iter(requests) for namespace, requests in streams.items()},
                lambda each: (each.entry, each.group),
                self._now,
                keeping,
                self._usage.share_of,
            )
            self._waiting = list(merged)
            yield REORDER * len(self._waiting)

    def _place(self, request: Request, ahead: dict[Request, _Reservation]) -> bool:
        group, demand = request.group, request.group.spec.demand
        end = min(self._now + group.limit, NEVER) if group.limit else NEVER
        room, need = self._free.copy(), self._need(group)
        for each in ahead.values():
            if each.start < end:
                room[each.rows] = np.minimum(room[each.rows], each.spare)
        slots = free_slots(room, need, request.nodes)
        if slots.counts.sum() < group.members:
            return False
        fits = self._scores.of(demand, room, group.spec.config.algorithm)
        by_id = np.argsort(self._columns.by_id)
        best_first = slots.at(np.lexsort((by_id[slots.rows], -fits[slots.rows])))
        if (open_slots := allowed(best_first, group, self._columns)) is None:
            return False
        chosen = open_slots.first(request.count)
        taken = np.zeros_like(room)
        taken[chosen.rows] = chosen.counts[:, None] * need[chosen.rows]
        self._free -= taken
        self._rows = np.concatenate((self._rows, chosen.rows))
        self._amounts = np.concatenate((self._amounts, taken[chosen.rows]))
        self._ends = np.concatenate((self._ends, np.full(len(chosen.rows), end)))
        owners = np.full(len(chosen.rows), request.key[0], object)
        self._namespaces = np.concatenate((self._namespaces, owners))
        self._usage.add(request.key[0], taken.sum(axis=0), self._now)
        placed = int(chosen.counts.sum())
        request.count -= placed
        request.placed_at_once -= placed
        if request.placed_at_once < 0:
            self.estimates.starts.setdefault(request.key, self._now)
        return True

    def _reserve(self, request: Request, nodes: Mask) -> None:
        group, need = request.group, self._need(request.group)
        slots = allowed(all_slots(self._free, need, nodes, self._table()), group, self._columns)
        if slots is None:
            return
        earliest = slots.first(group.members)
        if earliest.unlimited[-1]:
            self._give_up(request, nodes)
            return
        start = max(int(earliest.ends[-1]), request.not_before, self._now)
        chosen = _latest_by(slots, start).first(group.members)
        spare, ending = self._free.copy(), self._ends <= start
        np.add.at(spare, self._rows[ending], self._amounts[ending])
        np.subtract.at(spare, chosen.rows, chosen.counts[:, None] * need[chosen.rows])
        rows = np.unique(chosen.rows)
        self._reservations[request] = _Reservation(start, rows, spare[rows])

    def _give_up(self, request: Request, nodes: Mask) -> None:
        """It may take any of these nodes at any time, so nothing behind it can count on them."""
        for each in self._waiting[self._waiting.index(request) :]:
            each.nodes = each.nodes & ~nodes
            if each is request or not each.nodes.any():
                each.nodes = np.zeros_like(nodes)
                self.estimates.behind_unlimited.add(each.key)

    def _table(self) -> Ints:
        """The projected work, in the form of `RunningWork.table`."""
        order = np.lexsort((self._ends, self._rows))
        rows, ends, amounts = self._rows[order], self._ends[order], self._amounts[order]
        first = np.searchsorted(rows, rows)
        released = np.cumsum(amounts, axis=0)
        table = np.zeros((len(rows), running.RELEASED.stop), np.int64)
        table[:, running.ROW], table[:, running.END] = rows, ends
        table[:, running.POSITION] = np.arange(len(rows)) - first + 1
        table[:, running.UNLIMITED] = ends == NEVER
        table[:, running.AMOUNT] = amounts
        table[:, running.RELEASED] = released - (released - amounts)[first]
        return table


def _latest_by(slots: Slots, time: Timestamp) -> Slots:
    return slots.at(np.flatnonzero((slots.unlimited == 0) & (slots.ends <= time))[::-1])
