"""The queue as users see it: a row for each job, with what it waits behind."""

from bisect import bisect_left
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from steppe_fsm.handlers import gates
from steppe_fsm.store.state import State
from steppe_model.base import JobKey, Timestamp
from steppe_model.spec.job import Group, StoredJob
from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_model.state.node import GPU
from steppe_model.state.queue import QueuedGroup, QueuedJob, WaitCause
from steppe_scheduler.admission.estimates import DEPTH, Estimates
from steppe_scheduler.admission.lines import Entry
from steppe_scheduler.admission.reservation import Reservation
from steppe_scheduler.admission.snapshot import QueueSnapshot
from steppe_scheduler.admission.waiting import BlockedGroup
from steppe_scheduler.feasibility.devices import least_thousandths
from steppe_scheduler.resources.amounts import CORES, CPU, MEMORY
from steppe_scheduler.resources.demand import Demand
from steppe_scheduler.slicing import PART, Steps, select

ROW_COST = 100  # in a budget's units
_ORDER = attrgetter("order")


class _Cause(NamedTuple):
    kind: WaitCause
    reason: str  # with {} for the other job
    other: JobKey | None = None


class _Outlook(NamedTuple):
    obstacle: str
    quota: str
    own_limit: str
    reservations: list[Reservation]  # on nodes that it could use


class Listing:
    """Serves one request. `may_read` says whose jobs may be named, by namespace."""

    def __init__(
        self, snapshot: QueueSnapshot, now: Timestamp, may_read: Callable[[str], bool]
    ) -> None:
        self._snapshot, self._now, self._may_read = snapshot, now, may_read
        self._state = snapshot.queue.occupancy.state
        self._outlooks: dict[Hashable, _Outlook] = {}

    def page(
        self, is_shown: Callable[[str], bool], start: int, limit: int
    ) -> Steps[tuple[list[QueuedJob], int]]:
        """Also where the next page starts, or 0. The held jobs follow those in the queue."""
        rows: list[QueuedJob] = []
        while keys := (yield from self._keys(start, limit + 1 if not rows else PART)):
            for offset, key in enumerate(keys, start):
                if not is_shown(key[0]):
                    continue
                if len(rows) == limit:
                    return rows, offset
                row = yield from self.job(key)
                # One that has gone from the queue to the held since is listed with those.
                if row and bool(row.position) == (offset < self._snapshot.length):
                    rows.append(row)
            start += len(keys)
            yield len(keys)
        return rows, 0

    def _keys(self, start: int, count: int) -> Steps[list[JobKey]]:
        snapshot = self._snapshot
        if start < snapshot.length:
            return [each.key for each in (yield from snapshot.entries(start, start + count))]
        if snapshot.held is None:
            state, jobs = self._state, list(self._state.jobs.values())
            held = yield from select(jobs, lambda each: _is_held(state, each))
            snapshot.held = [each.key for each in held]
        return snapshot.held[start - snapshot.length :][:count]

    def job(self, key: JobKey) -> Steps[QueuedJob | None]:
        """None for a job that does not wait."""
        snapshot = self._snapshot
        yield ROW_COST
        entry, version = snapshot.entry(key), snapshot.version(key)
        if version is None:
            return None
        if entry is None:
            return self._held(version) if _is_held(self._state, version) else None
        counts = {name: each.unplaced for name, each in snapshot.failures(key).items()}
        position = yield from snapshot.position(key)
        if not position:
            return None
        reservation = next((it for it in snapshot.reservations if it.entry.key == key), None)
        found = Estimates()
        if position <= DEPTH:
            found = yield from snapshot.estimates(self._now)
        start = found.starts.get(key) or (reservation and reservation.start(snapshot.time)) or 0
        is_unbounded = not start and key in found.behind_unlimited
        cause = yield from self._cause(entry, reservation, is_unbounded)
        if cause.kind == "cannot_fit":
            start, reservation, is_unbounded = 0, None, False
        row = replace(
            self._row(version, counts, snapshot.joined(version)),
            position=position,
            priority=-entry.place.negative_priority,
            estimated_start=start,
            reserved=reservation is not None,
            cause=cause.kind,
            reason=cause.reason,
        )
        if cause.other:
            row = yield from self._behind(row, cause.other)
        if is_unbounded and cause.kind != "no_limit":
            row = replace(row, reason=f"{row.reason} Work with no limit is in the way.")
        return row

    def _row(self, version: StoredJob, counts: dict[str, int], since: Timestamp) -> QueuedJob:
        job = version.job
        return QueuedJob(
            namespace=job.namespace,
            job_id=job.id,
            priority=job.priority,
            groups=tuple(_asked(it, counts[it.name]) for it in job.groups if counts.get(it.name)),
            submit_time=since,
            wait=max(self._snapshot.time - since, 0),
        )

    def _held(self, version: StoredJob) -> QueuedJob:
        job, since = version.job, version.submit_time
        if version.is_held:
            row = self._row(version, {each.name: each.count for each in job.groups}, since)
            kind: WaitCause = "dependency" if version.gate == "waiting" else "max_running"
            return replace(row, cause=kind, reason=gates.waiting_reason(self._state, version))
        summary = self._state.summaries[job.key]
        progress = summary.progress
        row = self._row(version, {name: each.held for name, each in progress.items()}, since)
        first = next(each for each in job.groups if each.name == row.groups[0].name)
        reason, counts = progress[first.name].reason, summary.groups[first.name]
        is_full = 0 < first.max_running <= counts.starting + counts.running + counts.unknown
        kind = "max_running" if is_full else "dependency"
        return replace(row, cause=kind, reason=f'Group "{first.name}": {reason}')

    def _cause(
        self, entry: Entry, reservation: Reservation | None, is_unbounded: bool
    ) -> Steps[_Cause]:
        outlooks = []
        for line in entry.lines:
            outlooks.append((yield from self._outlook(entry, line.group)))
        if obstacle := next((each.obstacle for each in outlooks if each.obstacle), ""):
            return _Cause("cannot_fit", f"It cannot fit: {obstacle}.")
        if reservation:
            if reservation.unlimited:
                return _Cause("no_limit", "It waits for running work that has no limit.")
            if reservation.is_ready:
                return _Cause("turn", "Its room is free, and it waits for the scheduler.")
            return _Cause("running", "It waits for running work to end, and room is kept for it.")
        if all(each.own_limit for each in outlooks):
            rule = outlooks[0].own_limit
            return _Cause("own_work", f"It waits for its own allocations to end, under {rule}.")
        if all(each.quota for each in outlooks):
            return _Cause("quota", f'It waits for room in quota "{outlooks[0].quota}".')
        if equal := self._equal_before(entry):
            return _Cause("equal_job", "It waits behind {}, which asks for the same.", equal)
        for each in (it for outlook in outlooks for it in outlook.reservations):
            if each.binds(entry.key, entry.place, 0, self._now):  # whatever its limit
                return _Cause(
                    "reservation", "It waits behind the room kept for {}.", each.entry.key
                )
        if is_unbounded:
            return _Cause("no_limit", "It waits for running work that has no limit.")
        return _Cause("turn", "It waits for room, after the jobs before it.")

    def _outlook(self, entry: Entry, group: BlockedGroup) -> Steps[_Outlook]:
        if group.kind not in self._outlooks:
            snapshot = self._snapshot
            nodes, obstacle, quota, own_limit = yield from snapshot.prospect(
                entry, group, self._now
            )
            row_of = snapshot.queue.occupancy.columns.row_of
            in_its_way = [
                each
                for each in snapshot.reservations
                if any(nodes[row_of[id]] for id in each.node_ids if id in row_of)
            ]
            self._outlooks[group.kind] = _Outlook(obstacle, quota, own_limit, in_its_way)
        return self._outlooks[group.kind]

    def _equal_before(self, entry: Entry) -> JobKey | None:
        """Only if each of its groups has one."""
        before = None
        for own in reversed(entry.lines):
            line = self._snapshot.queue.lines.by_kind.get(own.kind)
            count = bisect_left(line.entries, entry.order, key=_ORDER) if line else 0
            if not (line and count) or line.entries[count - 1].key == entry.key:
                return None
            before = line.entries[count - 1].key
        return before

    def _behind(self, row: QueuedJob, other: JobKey) -> Steps[QueuedJob]:
        namespace, job_id = other
        row = replace(row, behind_position=(yield from self._snapshot.position(other)))
        name = "a job of another namespace"
        if self._may_read(namespace):
            row = replace(row, behind_namespace=namespace, behind_job_id=job_id)
            name = f'job "{job_id}"' + f' of namespace "{namespace}"' * (namespace != row.namespace)
        return replace(row, reason=row.reason.format(name))


def _is_held(state: State, stored: StoredJob) -> bool:
    """By `depends_on` or `max_running`, in whole or in part."""
    if stored.stop or stored.status == "dead" or stored.job.type != "batch":
        return False
    if stored.is_held:
        return True
    summary = state.summaries.get(stored.key)
    if not (summary and summary.progress):
        return False
    return any(each.held and stored.job.group(name) for name, each in summary.progress.items())


def _asked(group: Group, count: int) -> QueuedGroup:
    demand = Demand(group, False)
    amount = demand.amount(0)
    gpus = [each for each in demand.devices if each.type == GPU]
    return QueuedGroup(
        name=group.name,
        count=count,
        gang=group.gang,
        cpu=amount[CPU],
        cores=amount[CORES],
        memory_mb=amount[MEMORY],
        gpus=sum(least_thousandths(each) for each in gpus if not each.memory_mb) / WHOLE_DEVICE,
        gpu_memory_mb=sum(each.memory_mb or 0 for each in gpus),
        max_run_duration=group.max_run_duration,
    )
