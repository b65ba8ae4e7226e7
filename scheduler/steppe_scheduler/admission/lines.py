"""The waiting jobs in order. Equal jobs stand in one line, and only its first is ever tried."""

from bisect import bisect_left, insort
from collections.abc import Hashable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeVar

from steppe_model.base import JobKey, Timestamp
from steppe_model.state.placement import WaitingGroup
from steppe_scheduler.admission.order import Place
from steppe_scheduler.admission.waiting import BlockedGroup

SERVICES = ""  # in place of a namespace: fair share does not order services
_ORDER = attrgetter("order")


@dataclass(slots=True, eq=False)
class Entry:
    """A job that waits for room."""

    key: JobKey
    place: Place
    since: Timestamp
    waiting: tuple[WaitingGroup, ...]
    lines: list["Line"] = field(default_factory=list)

    @property
    def order(self) -> tuple[Place, JobKey]:
        return self.place, self.key

    @property
    def tenant(self) -> str:
        return self.key[0] if self.place.is_batch else SERVICES


@dataclass(slots=True, eq=False)
class Line:
    """The jobs of one namespace and priority that wait to place the same thing."""

    kind: Hashable
    group: BlockedGroup  # stands for that of each of them
    entries: list[Entry] = field(default_factory=list)
    # The nodes on which it could reserve, a bit for each, and the `Heads.epoch` of that answer.
    usable: int = 0
    judged_at: int = -1

    @property
    def order(self) -> tuple[Place, JobKey]:
        return self.entries[0].order


Ordered = TypeVar("Ordered", Entry, Line)


class Lines:
    def __init__(self) -> None:
        self.entries: dict[JobKey, Entry] = {}
        self.by_kind: dict[Hashable, Line] = {}
        # By namespace, each in order.
        self.entries_of: dict[str, list[Entry]] = {}
        self.lines_of: dict[str, list[Line]] = {}

    def add(self, entry: Entry, groups: list[BlockedGroup]) -> None:
        self.entries[entry.key] = entry
        insort(self.entries_of.setdefault(entry.tenant, []), entry, key=_ORDER)
        lines = self.lines_of.setdefault(entry.tenant, [])
        for kind, group in {each.kind: each for each in reversed(groups)}.items():
            line = self.by_kind.setdefault(kind, Line(kind, group))
            entry.lines.insert(0, line)
            leads = not line.entries or entry.order < line.order
            if leads and line.entries:
                _remove(lines, line)
            insort(line.entries, entry, key=_ORDER)
            if leads:
                insort(lines, line, key=_ORDER)

    def remove(self, key: JobKey) -> list[JobKey]:
        """Returns the jobs that have become the first of a line."""
        entry, promoted = self.entries.pop(key), []
        lines = self.lines_of[entry.tenant]
        for line in entry.lines:
            led = line.entries[0] is entry
            if led:
                _remove(lines, line)
            _remove(line.entries, entry)
            if not line.entries:
                del self.by_kind[line.kind]
            elif led:
                insort(lines, line, key=_ORDER)
                promoted.append(line.entries[0].key)
        _remove(self.entries_of[entry.tenant], entry)
        if not self.entries_of[entry.tenant]:
            del self.entries_of[entry.tenant], self.lines_of[entry.tenant]
        return promoted

    def is_behind(self, key: JobKey) -> bool:
        """Whether an equal job comes before it in each of its lines."""
        entry = self.entries.get(key)
        return entry is not None and all(line.entries[0] is not entry for line in entry.lines)


def _remove(ordered: list[Ordered], item: Ordered) -> None:
    # The lines that one job leads have the same order.
    del ordered[ordered.index(item, bisect_left(ordered, item.order, key=_ORDER))]
