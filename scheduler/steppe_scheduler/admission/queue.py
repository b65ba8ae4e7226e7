"""The queue: the jobs that wait for room, and what they keep from those behind them."""

from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from msgspec.structs import replace

from steppe_fsm.store.job_affinity import standing
from steppe_fsm.store.table import Change
from steppe_model.base import JobKey, Timestamp
from steppe_model.spec.job_affinity import lineage
from steppe_model.state.allocation import Allocation
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.plan import Outcome
from steppe_scheduler.admission.estimates import DEPTH
from steppe_scheduler.admission.heads import Heads, by_fair_share
from steppe_scheduler.admission.lines import SERVICES, Entry, Lines
from steppe_scheduler.admission.order import (
    Place,
    blocked_evaluation,
    place_of,
    waiting_since,
)
from steppe_scheduler.admission.quota_queue import QuotaQueue
from steppe_scheduler.admission.reservation import Reservation
from steppe_scheduler.admission.running import RunningWork
from steppe_scheduler.admission.waiting import BlockedEval, BlockedGroup
from steppe_scheduler.cluster.occupancy import Occupancy

READ_AT_ONCE = 50  # jobs, in one step
MAX_SEARCHES = 20  # for one plan; services that keep changing would make them start over for ever


class Queue:
    """It follows from the blocked evaluations in the state, so any server can work it out.

    `observe` only takes notes. `catch_up` does the work, and must be done before any question.
    """

    def __init__(self, occupancy: Occupancy) -> None:
        self.occupancy, self._state = occupancy, occupancy.state
        self.lines = Lines()
        self.running = RunningWork(occupancy)
        self.heads = Heads(occupancy, self.running, self.lines)
        self.quotas = QuotaQueue(occupancy, self.lines, self.heads)
        self.heads.waits_for_quota = self.quotas.holds
        self._unread: dict[JobKey, None] = dict.fromkeys(self._state.indexes.open_evals)
        self._anticipated: set[JobKey] = set()  # their entries are ahead of the state
        self._counting: set[JobKey] = set()  # their entries depend on their own allocations
        self._promoted: dict[JobKey, None] = {}
        self._reservations: list[Reservation] = []
        self._enforced: set[Reservation] = set()  # those that have kept someone from room
        self._released: dict[str, None] = {}
        self._reserved_at: int | None = None  # the revision of the running work
        self._job_affinity = self._state.indexes.job_affinity
        self._constrained = set(self._job_affinity.constrained)

    def observe(self, changes: Sequence[Change]) -> None:
        self.running.observe(changes)
        self.quotas.observe(changes)
        for table, key, old, new in changes:
            if table == "evals":
                if "blocked" in ((new or old).status, old and old.status):
                    self._note((new or old).job_key)
            elif table == "jobs":
                if key in self.lines.entries or (old and old.is_held):
                    self._note(key)
            elif table == "allocs":
                if self._counting and (new or old).job_key in self._counting:
                    self._note((new or old).job_key)
                if self._constrained:
                    self._follow_other_jobs(old, new)
            elif table == "versions":
                self._follow_constraints()
            elif table in ("namespaces", "quotas", "settings"):
                self._reserved_at = None

    def _follow_other_jobs(self, old: Allocation | None, new: Allocation | None) -> None:
        is_related = any(self._job_affinity.attributes_for(it) for it in (old, new) if it)
        if is_related and standing(old) != standing(new):
            self.heads.look_again()
            self._reserved_at = None

    def _follow_constraints(self) -> None:
        """A job that another's constraint names is no longer the equal of those in its line."""
        if self._constrained == self._job_affinity.constrained.keys():
            return
        changed = self._constrained ^ self._job_affinity.constrained.keys()
        self._constrained ^= changed
        for key in self.lines.entries:
            if any((key[0], name) in changed for name in lineage(key[1])):
                self._counting.add(key)
                self._note(key)

    def _note(self, key: JobKey) -> None:
        if key in self.lines.entries or key in self._state.indexes.open_evals:
            self._unread[key] = None
        else:
            self._unread.pop(key, None)

    @property
    def is_idle(self) -> bool:
        return not (self._unread or self.lines.entries or self._enforced)

    @property
    def is_far_behind(self) -> bool:
        return len(self._unread) > READ_AT_ONCE

    def catch_up(self, now: Timestamp, *, for_reader: bool = False) -> bool:
        """Does one step. Returns whether all is done.

        Running work is read only while a job waits, or for a reader, who may assume one.
        """
        for _ in self.occupancy.catching_up():
            return False
        self.occupancy.refresh()
        for key in list(islice(self._unread, READ_AT_ONCE)):
            del self._unread[key]
            if key not in self._anticipated:
                self._enter(key, blocked_evaluation(self._state, key), now)
        needs_running = for_reader or self.lines.entries
        if self._unread or (needs_running and not self.running.catch_up(now)):
            return False
        if woken := self.quotas.take_woken(now):
            self._promoted.update(dict.fromkeys(woken))
            self._reserved_at = None
        return True

    def catching_up(self, now: Timestamp, *, for_reader: bool = False) -> Iterator[None]:
        while not self.catch_up(now, for_reader=for_reader):
            yield

    def finding_heads(self, now: Timestamp) -> Iterator[None]:
        """Catches up, and searches past the kinds of jobs that one search cannot look at."""
        for _ in range(MAX_SEARCHES):
            yield from self.catching_up(now)
            self.reservations(now)
            if self._reserved_at is not None:
                return
            yield
        yield from self.catching_up(now)

    def anticipate(self, evaluation: Evaluation, outcome: Outcome, now: Timestamp) -> None:
        """A plan is on its way into the log. The jobs behind it need not wait for that."""
        key = evaluation.job_key
        entry = self.lines.entries.get(key)
        if entry is None and outcome.blockage is None:
            return
        if entry and any(work.place for work in outcome.work.values()):
            self.heads.forget(entry)
            self.quotas.note(key, entry)
            self._reserved_at = None
        stored = self._state.jobs.get(key)
        blocked = None
        if stored and outcome.blockage:
            blocked = blocked_evaluation(self._state, key) or evaluation
            blocked = replace(blocked, priority=stored.job.priority, blockage=outcome.blockage)
        self._anticipated.add(key)
        self._enter(key, blocked, now)

    def set_aside(self, key: JobKey) -> None:
        """The job is held, so until its next run it keeps nobody waiting."""
        self._anticipated.add(key)
        self._enter(key, None, 0)

    def end_run(self, key: JobKey) -> None:
        """The state says again whether the job waits."""
        if key in self._anticipated:
            self._anticipated.remove(key)
            self._note(key)

    def _enter(self, key: JobKey, blocked: Evaluation | None, now: Timestamp) -> None:
        state, old = self._state, self.lines.entries.get(key)
        stored, new = state.jobs.get(key), None
        if blocked and blocked.blockage and stored and not (stored.stop or stored.is_held):
            since = waiting_since(state, stored, now)
            new = Entry(key, place_of(state, blocked, now), since, blocked.blockage.groups)
        is_same = old and new and (old.place, old.waiting) == (new.place, new.waiting)
        if is_same and key not in self._counting:
            return
        waiting = BlockedEval(state, blocked) if blocked and new else None
        groups = waiting.groups if waiting else []
        if old and is_same and {it.kind for it in groups} == {it.kind for it in old.lines}:
            return
        self.quotas.note(key, old)
        if old:
            self._promoted.update(dict.fromkeys(self.lines.remove(key)))
            self._promoted.pop(key, None)
            self._counting.discard(key)
            self.heads.forget(old)
        if new and waiting and groups:
            self.lines.add(new, groups)
            if waiting.counts_own:
                self._counting.add(key)
        # It may have been told to wait for an equal job that has left meanwhile.
        if any(each.has_equals for each in groups) and not self.lines.is_behind(key):
            self._promoted[key] = None
        self._reserved_at = None

    def in_order(self, now: Timestamp, assumed: Entry | None = None) -> Iterator[Entry]:
        """The batch jobs that wait now. An `assumed` entry takes the place of its job's own."""
        entries = {name: list(each) for name, each in self.lines.entries_of.items()}
        if assumed:
            if own := self.lines.entries.get(assumed.key):
                entries[own.tenant].remove(own)
            insort(entries.setdefault(assumed.tenant, []), assumed, key=lambda it: it.order)
        streams = {name: iter(each) for name, each in entries.items() if name != SERVICES}
        hopeless = set()
        if len(streams) > 1:
            lines = (islice(self.lines.lines_of.get(name, ()), DEPTH) for name in streams)
            hopeless = self.heads.hopeless(filter(None, chain(*zip_longest(*lines))), now)

        def describe(entry: Entry) -> tuple[Entry, BlockedGroup | None]:
            return entry, next((it.group for it in entry.lines if it not in hopeless), None)

        return by_fair_share(self._state, streams, describe, now, self.heads.keeping)

    def reservations(self, now: Timestamp) -> list[Reservation]:
        expiry = min((each.expires for each in self._reservations if each.expires), default=0)
        if self._reserved_at != self.running.revision or 0 < expiry <= now:
            self._reserved_at = self.running.revision
            self._reservations = self.heads.reservations(now) if self.lines.entries else []
            self._release_what_is_looser()
            if self.lines.entries and self.heads.is_unsure:
                self._reserved_at = None  # the next search goes on from what this one has seen
        return self._reservations

    def _release_what_is_looser(self) -> None:
        earlier, self._enforced = self._enforced, set()
        for old in earlier:
            if same := [each for each in self._reservations if each.is_as_strict_as(old)]:
                self._enforced.add(same[0])
            else:
                self._released.update(dict.fromkeys(old.node_ids))

    def enforce(self, reservation: Reservation) -> None:
        """It may have kept a job from room, so that room is offered again when it loosens."""
        self._enforced.add(reservation)

    def has_equal_ahead(self, group: BlockedGroup, place: Place) -> bool:
        key, line = group.job.key, self.lines.by_kind.get(group.kind)
        if line is None or line.entries[0].key == key or self._has_own_room(key):
            return False
        return line.order < (place, key)

    def is_behind(self, key: JobKey) -> bool:
        """Whether the job need not be tried before an equal one has been placed."""
        return self.lines.is_behind(key) and not self._has_own_room(key)

    def _has_own_room(self, key: JobKey) -> bool:
        return key in self.occupancy.vacancies.jobs

    def give_turn(self, now: Timestamp) -> None:
        """For when nothing can be placed."""
        if not self._anticipated:  # or usage would leave out what is on its way into the log
            self.heads.give_turn(now)

    def pass_over_stuck_heads(self, is_ruled_out: Callable[[JobKey], bool]) -> bool:
        """Those that have their room and still cannot be placed. Returns whether there were any."""
        ready = [each.entry for each in self._reservations if each.is_ready]
        stuck = [each for each in ready if is_ruled_out(each.key)] if self._holds_any else []
        for entry in stuck:
            self.heads.pass_over(entry)
            self._reserved_at = None
        return bool(stuck)

    @property
    def _holds_any(self) -> bool:
        return bool(self._enforced) or self.quotas.is_keeping

    def take_promoted(self) -> list[JobKey]:
        """The jobs that have come to lead a line, or got room in a quota, since the last call."""
        promoted, self._promoted = list(self._promoted), {}
        return promoted

    def take_released(self, now: Timestamp) -> list[str]:
        """The nodes whose reserved room has become open to more work since the last call."""
        if self._holds_any:
            self.reservations(now)
        released, self._released = list(self._released), {}
        return released

    @property
    def next_change(self) -> Timestamp:
        """When time alone may let a waiting job start; 0 if it never will."""
        return min((each.expires for each in self._enforced if each.expires), default=0)
