"""The queue at one moment: its order, its reservations and the estimated starts."""

from collections.abc import Hashable
from itertools import islice
from typing import NamedTuple

import numpy as np

from steppe_fsm.store.quotas import Ledger
from steppe_fsm.store.state import State
from steppe_model.base import JobKey, Timestamp
from steppe_model.spec.job import StoredJob
from steppe_model.state.placement import PlacementMetrics
from steppe_model.state.plan import Outcome
from steppe_scheduler.admission import estimates
from steppe_scheduler.admission.estimates import Estimates, Projection, Request
from steppe_scheduler.admission.lines import SERVICES, Entry, Line
from steppe_scheduler.admission.order import batch_place, blocked_evaluation, waiting_since
from steppe_scheduler.admission.prospects import Prospect, charge_of, ledger_for, prospect_of
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.admission.waiting import BlockedGroup
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.slicing import PART, Steps


class Planned(NamedTuple):
    """A version that is not submitted, and what its dry run has left waiting."""

    version: StoredJob
    outcome: Outcome


class QueueSnapshot:
    """The order is merged only as far as it is asked for. The state may change between steps."""

    def __init__(self, queue: Queue, now: Timestamp, planned: Planned | None = None) -> None:
        """The queue must have caught up for a reader. A `planned` version counts as submitted."""
        self.queue, self.time, self._state = queue, now, queue.occupancy.state
        self._planned = planned
        self._assumed = _entry_of(self._state, planned, now) if planned else None
        self.reservations = [each for each in queue.reservations(now) if each.entry.place.is_batch]
        lines = queue.lines
        self.length = len(lines.entries) - len(lines.entries_of.get(SERVICES, ()))
        self.held: list[JobKey] | None = None  # the jobs outside the queue, once listed
        self._rest = queue.in_order(now, self._assumed)
        self._entries: list[Entry] = []
        self._positions: dict[JobKey, int] = {}
        self._estimates: Estimates | None = None
        self._merge(estimates.DEPTH)

    def _merge(self, count: int) -> bool:
        part = list(islice(self._rest, count))
        numbered = enumerate(part, len(self._entries) + 1)
        self._positions.update({entry.key: position for position, entry in numbered})
        self._entries += part
        return bool(part)

    def entries(self, start: int, stop: int) -> Steps[list[Entry]]:
        while len(self._entries) < stop and self._merge(min(PART, stop - len(self._entries))):
            yield PART
        return self._entries[start:stop]

    def position(self, key: JobKey) -> Steps[int]:
        """From 1, and 0 for a job that was not in the queue."""
        while key not in self._positions and self._merge(PART):
            yield PART
        return self._positions.get(key, 0)

    def version(self, key: JobKey) -> StoredJob | None:
        if self._planned and self._planned.version.key == key:
            return self._planned.version
        return self._state.jobs.get(key)

    def entry(self, key: JobKey) -> Entry | None:
        """As it is now."""
        if self._assumed and self._assumed.key == key:
            return self._assumed
        entry = self.queue.lines.entries.get(key)
        return entry if entry and entry.place.is_batch else None

    def failures(self, key: JobKey) -> dict[str, PlacementMetrics]:
        """By the groups that wait."""
        if self._planned and self._planned.version.key == key:
            return self._planned.outcome.failures
        blocked = blocked_evaluation(self._state, key)
        return blocked.failures if blocked else {}

    def joined(self, version: StoredJob) -> Timestamp:
        """When the job came into the queue: a new version does not count, and a new try does."""
        blocked = blocked_evaluation(self._state, version.key)
        return blocked.create_time if blocked else self.time

    def caught_up(self, now: Timestamp) -> Steps[None]:
        for _ in self.queue.catching_up(now, for_reader=True):
            yield PART

    def prospect(self, entry: Entry, group: BlockedGroup, now: Timestamp) -> Steps[Prospect]:
        """Its rows hold only until the next step."""
        yield estimates.LOOK + len(self._state.nodes) // 10
        yield from self.caught_up(now)
        found = prospect_of(self.queue, entry, group, now)
        failure = self.failures(entry.key).get(group.spec.group.name)
        if found.obstacle or found.own_limit or failure is None:
            return found
        if failure.quota:  # perhaps for what the quota keeps for a job ahead
            return found._replace(quota=failure.quota)
        if _has_own_volumes(group) and not failure.nodes_exhausted:
            return Prospect(np.zeros_like(found.nodes), "no node has its per_alloc volume")
        return found

    def estimates(self, now: Timestamp) -> Steps[Estimates]:
        if self._estimates is None:
            found = yield from self._project(now)
            for each in self.reservations:
                key = each.entry.key
                if (start := each.start(self.time)) is not None:
                    found.starts[key] = min(start, found.starts.get(key, start))
                elif len(each.entry.lines) == 1:
                    found.starts.pop(key, None)
                    found.behind_unlimited.add(key)
            self._estimates = found
        return self._estimates

    def _project(self, now: Timestamp) -> Steps[Estimates]:
        """It ends early, with fewer estimates, if a node comes or goes meanwhile."""
        yield from self.caught_up(now)
        occupancy = self.queue.occupancy
        projection = Projection(occupancy, self.queue.running, self.time)
        rows = _Rows(self.queue)
        requests: list[Request] = []
        prospects: dict[Hashable, Prospect] = {}
        for entry in self._entries[: estimates.DEPTH]:
            for group in (line.group for line in entry.lines):
                if group.kind not in prospects:
                    prospects[group.kind] = yield from self.prospect(entry, group, now)
                if not rows.are_unchanged():
                    return projection.estimates
                if request := self._request(entry, group, prospects[group.kind]):
                    requests.append(request)
        work, beyond_quota = estimates.MAX_WORK, self._beyond_quota(requests)
        for done in projection.steps(requests):
            yield done
            work -= done
            if work <= 0 or not rows.are_unchanged():
                break
        for key in beyond_quota:
            projection.estimates.starts.pop(key, None)
        return projection.estimates

    def _beyond_quota(self, requests: list[Request]) -> list[JobKey]:
        """The jobs whose quota may be full once those before them have started."""
        ledgers: dict[str, Ledger] = {}
        found = []
        for each in requests:
            if ledger := ledger_for(self.queue, each.group):
                ledger = ledgers.setdefault(ledger.name, ledger)
                if ledger.exceeded(charge_of(self.queue, ledger, each.group, each.group.members)):
                    found.append(each.key)
                ledger.count(charge_of(self.queue, ledger, each.group, each.count), 1)
        return found

    def _request(self, entry: Entry, group: BlockedGroup, prospect: Prospect) -> Request | None:
        """None for a group whose start cannot be told from amounts."""
        version, failures = self.version(entry.key), self.failures(entry.key)
        if not prospect.nodes.any() or prospect.quota or version is None or not group.may_reserve:
            return None
        names = [
            name
            for name in failures
            if len(failures) == 1 or _is_like(self._state, version, name, group)
        ]
        request = Request(entry, group, sum(failures[it].unplaced for it in names), prospect.nodes)
        if self._planned and entry is self._assumed:
            work = self._planned.outcome.work
            request.placed_at_once = sum(work[name].place for name in names if name in work)
            request.count += request.placed_at_once
        own = (each for each in self.reservations if each.entry is entry)
        reservation = next((it for it in own if it.group == group.spec.group.name), None)
        if reservation:
            request.not_before = reservation.start(self.time) or 0
        elif _has_own_volumes(group) or any(port.static for port in group.spec.demand.ports):
            return None
        return request if request.count else None


class _Rows:
    """Watches whether each node still has the row that it had."""

    def __init__(self, queue: Queue) -> None:
        self._occupancy, columns = queue.occupancy, queue.occupancy.columns
        self._layout, self._row_of = columns.layout, dict(columns.row_of)

    def are_unchanged(self) -> bool:
        columns = self._occupancy.columns
        if columns.changed:
            self._occupancy.refresh()
        if columns.layout != self._layout and columns.row_of == self._row_of:
            self._layout = columns.layout  # a remedy's nodes have come and gone
        return columns.layout == self._layout


def _has_own_volumes(group: BlockedGroup) -> bool:
    return any(each.per_alloc for each in group.spec.group.volumes)


def _is_like(state: State, version: StoredJob, name: str, group: BlockedGroup) -> bool:
    """A line's group stands for every equal one, whatever its name."""
    if not group.has_equals:
        return name == group.spec.group.name
    if version.job.group(name) is None:
        return False
    spec = GroupSpec(version, name, version.job, group.spec.config)
    return BlockedGroup(state, spec).kind == group.kind


def _entry_of(state: State, planned: Planned, now: Timestamp) -> Entry | None:
    version, blockage = planned.version, planned.outcome.blockage
    job = version.job
    names = [each.name for each in blockage.groups if job.group(each.name)] if blockage else []
    if not (blockage and names):
        return None
    specs = (GroupSpec(version, name, job, state.scheduler_config) for name in names)
    groups = [BlockedGroup(state, each) for each in specs]
    lines = [Line(kind, group) for kind, group in {each.kind: each for each in groups}.items()]
    place, since = (
        batch_place(state, version, now, job.priority),
        waiting_since(state, version, now),
    )
    return Entry(job.key, place, since, blockage.groups, lines)
