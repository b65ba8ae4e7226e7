"""Choosing the jobs that reserve room: the first that could fit, for each set of nodes."""

import heapq
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from steppe_fsm.store.state import State
from steppe_model.base import JobKey, Timestamp
from steppe_scheduler.admission.fair_share import Share, dominant_fraction, share_of
from steppe_scheduler.admission.lines import SERVICES, Entry, Line, Lines
from steppe_scheduler.admission.reservation import Reservation, Reserver
from steppe_scheduler.admission.running import RunningWork
from steppe_scheduler.admission.waiting import BlockedGroup
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.feasibility.columns import Ints, Mask, cached
from steppe_scheduler.feasibility.rules import IsSchedulable

MAX_HEADS = 16
MAX_DEPTH = 1000  # lines of one namespace
MAX_LOOKS = 100  # at all nodes, in one search; what they find is remembered for the next
REMEMBERED = 10_000  # kinds of groups

Item = TypeVar("Item")


def by_fair_share(
    state: State,
    streams: Mapping[str, Iterator[Item]],
    describe: Callable[[Item], tuple[Entry, BlockedGroup | None]],
    now: Timestamp,
    keeping: Container[str] = (),
    share: Callable[[State, str, Timestamp], Share] = share_of,
) -> Iterator[Item]:
    """Merges the namespaces' waiting work, charging each item to its namespace as it comes.

    An item counts before it is chosen, so a large job waits until the others have had as much.
    The first item of a namespace that is `keeping` its turn leads its tier. An item with no group
    will not start, so it is not charged and uses up no turn.
    """
    if len(streams) == 1:
        yield from next(iter(streams.values()))
        return
    heap: list[tuple[tuple[bool, int], bool, float, Timestamp, int, str, bool, Item]] = []

    def push(tenant: str, usage: float, leads: bool) -> None:
        for item in islice(streams[tenant], 1):
            entry, group = describe(item)
            if group and tenant != SERVICES:
                usage += dominant_fraction(state, group.size) / shares[tenant].weight
            place = entry.place
            rank = place.tier, not leads, usage, place.due, place.serial
            heapq.heappush(heap, (*rank, tenant, leads and group is None, item))

    shares = {tenant: share(state, tenant, now) for tenant in streams}
    for tenant in streams:
        push(tenant, shares[tenant].usage, tenant in keeping)
    while heap:
        _, _, usage, _, _, tenant, still_leads, item = heapq.heappop(heap)
        yield item
        push(tenant, usage, still_leads)


class Heads:
    def __init__(self, occupancy: Occupancy, running: RunningWork, lines: Lines) -> None:
        self._occupancy, self._running, self._lines = occupancy, running, lines
        # A head keeps its turn against other namespaces. Their usage falls as they make way, so
        # they would otherwise take the room back.
        self.keeping: dict[str, Entry] = {}
        self._usable: dict[Hashable, Mask | None] = {}
        self._has_hardware: dict[Hashable, bool] = {}
        self._passed_over: dict[Entry, None] = {}
        self._drained: Ints = np.zeros(0, np.int64)  # what the nodes would have with no batch work
        self._schedulable: Mask = np.zeros(0, bool)
        self._looks = 0
        self._open = 0  # a bit for each node that no head of the present search could use
        self._is_cut_short = False
        self.is_unsure = False  # the last search ran out of looks before it knew the first head
        self.epoch = 0  # it rises whenever `could_start` may answer otherwise
        self.waits_for_quota: Callable[[JobKey, BlockedGroup, Timestamp], bool] = lambda *_: False

    def pass_over(self, entry: Entry) -> None:
        """It lacks something else than room. That stands until nodes or services change."""
        self._passed_over[entry] = None
        self.epoch += 1

    def forget(self, entry: Entry) -> None:
        self._passed_over.pop(entry, None)
        if self.keeping.get(entry.tenant) is entry:
            del self.keeping[entry.tenant]

    def reservations(self, now: Timestamp) -> list[Reservation]:
        found = self._search(now)
        if self.is_unsure:
            return found
        kept = [it.entry for it in found if it.collects or it.entry in self.keeping.values()]
        self.keeping = {entry.tenant: entry for entry in reversed(kept)}
        return found

    def give_turn(self, now: Timestamp) -> None:
        """While the nodes are full, usage is at its truest, and nobody asks for a reservation."""
        if len(self._lines.lines_of) > 1 and not self.keeping:
            firsts = [line.entries[0] for line in islice(self._in_order(now), 1)]
            rivals = (it for it in self._lines.lines_of.values() if any(self._fitting(it, now)))
            if not self.is_unsure and len(list(islice(rivals, 2))) > 1:
                self.keeping = {entry.tenant: entry for entry in firsts}

    def usable_nodes(self, group: BlockedGroup, now: Timestamp) -> Mask | None:
        """None if the group would not fit even with no batch work running."""

        def look() -> Mask | None:
            self._looks -= 1
            feasible = group.feasibility.mask(self._occupancy.columns) & self._schedulable
            return Reserver(self._occupancy, self._running, group, now).usable_nodes(feasible)

        return cached(self._usable, group.fit, look, REMEMBERED)

    def could_start(self, line: Line, now: Timestamp) -> bool:
        """Whether the nodes would take its first job, with no batch work running."""
        if line.entries[0] in self._passed_over or not line.group.may_reserve:
            return False
        usable = self.usable_nodes(line.group, now)
        if usable is None or not line.group.needs_hardware:
            return usable is not None

        def look() -> bool:
            reserver = Reserver(self._occupancy, self._running, line.group, now)
            return reserver.reserve(line.entries[0], usable) is not None

        return cached(self._has_hardware, line.kind, look, REMEMBERED)

    def hopeless(self, lines: Iterable[Line], now: Timestamp) -> set[Line]:
        """Those that no nodes would take, as far as one search's looks can tell."""
        self.follow_nodes()
        self._looks = MAX_LOOKS
        judged = (line for line in lines if line.group.may_reserve and self._judge(line, now))
        return {line for line in judged if not line.usable}

    def follow_nodes(self) -> None:
        occupancy = self._occupancy
        drained = occupancy.free + self._running.held - sum(occupancy.kept.values())
        # The columns make this mask anew whenever a node changes.
        schedulable = occupancy.columns.mask(IsSchedulable())
        if schedulable is not self._schedulable or not np.array_equal(drained, self._drained):
            self._drained, self._schedulable = drained, schedulable
            self.look_again()

    def look_again(self) -> None:
        """Other nodes may be of use to a group than before."""
        self._usable.clear()
        self._has_hardware.clear()
        self._passed_over.clear()
        self.epoch += 1

    def _search(self, now: Timestamp) -> list[Reservation]:
        """A later head reserves only on nodes that are of no use to the earlier ones."""
        lines = self._in_order(now)
        occupancy, found, open_nodes = self._occupancy, [], self._schedulable
        for line in lines:
            usable = self.usable_nodes(line.group, now)
            if usable is None or not (nodes := usable & open_nodes).any():
                continue
            self._looks -= 1
            reserver = Reserver(occupancy, self._running, line.group, now)
            if reservation := reserver.reserve(line.entries[0], nodes):
                found.append(reservation)
                open_nodes = open_nodes & ~usable
                self._open = _bits(open_nodes)
            if len(found) == MAX_HEADS or self._looks <= 0 or not open_nodes.any():
                break
        return found

    def _in_order(self, now: Timestamp) -> Iterator[Line]:
        """The lines whose first job could fit."""
        self.follow_nodes()
        self._looks, self._open, self._is_cut_short = MAX_LOOKS, _bits(self._schedulable), False
        lines_of, keeping = self._lines.lines_of, []
        for tenant, entry in self.keeping.items():
            first = next(self._fitting(lines_of[tenant], now), None)
            if first and first.entries[0] is entry:
                keeping.append(tenant)
        streams = {tenant: self._fitting(lines, now) for tenant, lines in lines_of.items()}
        merged = by_fair_share(self._occupancy.state, streams, _describe, now, keeping)
        firsts = list(islice(merged, 1))
        self.is_unsure = self._is_cut_short
        return chain(firsts, merged)

    def _fitting(self, lines: list[Line], now: Timestamp) -> Iterator[Line]:
        """Where some node suits no job, every search comes to the end, so skipping is cheap."""
        for line in islice(lines, MAX_DEPTH if self._open else 0):
            if line.judged_at != self.epoch and not self._judge(line, now):
                self._is_cut_short = True
                return
            if not line.usable & self._open or line.entries[0] in self._passed_over:
                continue
            if not self.waits_for_quota(line.entries[0].key, line.group, now):
                yield line

    def _judge(self, line: Line, now: Timestamp) -> bool:
        """Brings `line.usable` up to date, unless that takes a look and none is left."""
        group = line.group
        if line.judged_at != self.epoch:
            if group.may_reserve and self._looks <= 0 and group.fit not in self._usable:
                return False
            usable = self.usable_nodes(group, now) if group.may_reserve else None
            line.usable, line.judged_at = 0 if usable is None else _bits(usable), self.epoch
        return True


def _bits(nodes: Mask) -> int:
    return int.from_bytes(np.packbits(nodes).tobytes())


def _describe(line: Line) -> tuple[Entry, BlockedGroup]:
    return line.entries[0], line.group
