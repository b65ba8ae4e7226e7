"""The waiting jobs of each quota: whom it holds back, for whom it keeps room, and whom to wake."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from operator import gt
from typing import NamedTuple

import numpy as np

from steppe_fsm.store.quotas import Charge, Ledger, quota_of
from steppe_fsm.store.table import Change
from steppe_model.base import JobKey, Timestamp
from steppe_model.state.allocation import Allocation
from steppe_model.state.plan import Plan
from steppe_model.state.quota import Quota
from steppe_scheduler.admission.heads import MAX_DEPTH, Heads, by_fair_share
from steppe_scheduler.admission.lines import SERVICES, Entry, Line, Lines
from steppe_scheduler.admission.order import Place
from steppe_scheduler.admission.quota_refusals import Refusals
from steppe_scheduler.admission.quotas import (
    Kept,
    kept_for_replacements,
    kept_from,
    least_charge,
    total,
)
from steppe_scheduler.admission.waiting import BlockedGroup
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.feasibility.columns import Ints, Mask
from steppe_scheduler.feasibility.rules import IsSchedulable

# In one step. The first that is woken often takes all the room, and the rest would be read in vain.
WAKE_AT_ONCE = 4
LOOK_AT_ONCE = 200


class QuotaHead(NamedTuple):
    """The first waiting job that could fit the quota. Batch work behind it leaves it its `need`."""

    entry: Entry
    need: Charge

    def binds(self, key: JobKey, place: Place) -> bool:
        head = self.entry
        if key == head.key or not place.is_batch:
            return False
        return head.place < place if key[0] == head.key[0] else head.place.tier <= place.tier


class _Account:
    """One quota, for as long as its limits and its namespaces stay the same."""

    def __init__(self, occupancy: Occupancy, quota: Quota) -> None:
        self._occupancy, self._state, self.quota = occupancy, occupancy.state, quota
        self.ledger = Ledger(self._state, quota)
        self.room: list[int] = []  # under each limit
        self.kept: dict[JobKey, Kept] = {}
        self.head: QuotaHead | None = None
        self.refused = Refusals(len(self.ledger.limits))  # to be woken when it has room for them
        self.hopeful: Ints = np.zeros(0, np.int64)  # rows of those, still to be looked at
        self.foremost: list[JobKey] = []  # likewise, and before them
        self.needs: dict[Entry, dict[Hashable, Charge]] = {}  # by group
        self.has_vacancies = False  # it may have kept room for replacements from someone
        self.is_stale, self.has_more_room = True, False
        self._services = Ledger(self._state, quota)  # only what does not end by itself
        self._services.used = [0] * len(self._services.limits)
        self._service_charges: dict[str, Charge] = {}
        for key, allocations in self._state.indexes.allocs_by_job.items():
            stored = self._state.jobs.get(key) if key[0] in self.ledger.namespaces else None
            if stored and not stored.job.runs_to_completion:
                for each in allocations.values():
                    self.follow(each.id)

    def follow(self, alloc_id: str) -> None:
        if charge := self._service_charges.pop(alloc_id, None):
            self._services.count(charge, -1)
        found = self._state.allocs.get(alloc_id)
        if found and found.live and not self._state.version_of(found).job.runs_to_completion:
            charge = self._service_charges[alloc_id] = self._services.charge_of(found)
            self._services.count(charge, 1)

    def recount(self) -> None:
        self.ledger = Ledger(self._state, self.quota)
        self.ledger.count_as_held(self._occupancy.reserved())
        limits = zip(self.ledger.limits, self.ledger.used, strict=True)
        self.room = [max(each.most - used, 0) for each, used in limits]
        self.kept = kept_for_replacements(self._occupancy, self.ledger)
        self.has_vacancies = bool(self.kept)

    def list_hopeful(self) -> None:
        self.hopeful = self.refused.hopeful(self.room, self.head)
        # The head is first by fair share, which the rows do not know. Those with a part of their
        # own need not leave it room.
        self.foremost = [*self.kept, *([self.head.entry.key] if self.head else [])]

    def shorten_hopeful(self) -> None:
        """It must not grow, or a job that was tried in vain would be woken for ever."""
        if len(self.hopeful):
            still = self.refused.hopeful(self.room, self.head)
            self.hopeful = self.hopeful[np.isin(self.hopeful, still)]

    def next_hopeful(self) -> JobKey | None:
        if self.foremost:
            return self.foremost.pop()
        if not len(self.hopeful):
            return None
        row, self.hopeful = self.hopeful.item(-1), self.hopeful[:-1]
        return self.refused.key_of(row)

    def kept_for_head(self, key: JobKey, place: Place) -> list[Charge]:
        """A gang that restarts takes back its own part."""
        head = self.head
        return [head.need] if head and head.binds(key, place) and key not in self.kept else []

    def could_fit(self, need: Charge) -> bool:
        """Whether it would, with no batch work running."""
        limits = zip(self.ledger.limits, self._services.used, need, strict=True)
        return all(amount <= 0 or used + amount <= each.most for each, used, amount in limits)

    def need(self, entry: Entry, group: BlockedGroup) -> Charge:
        """The least by which its next placement would raise the quota's use."""
        needs = self.needs.setdefault(entry, {})
        spec = group.spec
        name = spec.job.id, spec.group.name, spec.version.revision, group.members
        if name not in needs:
            least = least_charge(self.ledger, spec, self._occupancy)
            freed = self._most_freed(entry, group) or (0,) * len(least)
            pairs = zip(least, freed, strict=True)
            needs[name] = tuple(max(group.members * each - less, 0) for each, less in pairs)
        return needs[name]

    def _most_freed(self, entry: Entry, group: BlockedGroup) -> Charge:
        names = {each.name for each in entry.waiting if each.replacing}
        own = self._state.job_allocs(entry.key) if names else ()
        charges = [self.ledger.charge_of(it) for it in own if it.live and it.group in names]
        if group.spec.group.gang:
            return total(charges)
        return tuple(map(max, zip(*charges, strict=True)))


class QuotaQueue:
    """Part of the queue, and like it caught up before any question. It costs nothing unasked."""

    def __init__(self, occupancy: Occupancy, lines: Lines, heads: Heads) -> None:
        self._occupancy, self._state = occupancy, occupancy.state
        self._lines, self._heads = lines, heads
        self._accounts: dict[str, _Account] = {}  # by quota
        self._changed: dict[_Account, None] = {}
        self._waking: dict[_Account, None] = {}
        self._epoch = heads.epoch
        self._schedulable: Mask | None = None
        self._outdated: dict[JobKey, None] = {}

    def observe(self, changes: Sequence[Change]) -> None:
        if not self._accounts:
            return
        for table, key, old, new in changes:
            if table == "allocs":
                self._observe_allocation(old, new)
            elif table in ("evals", "jobs"):
                if account := self._open_account(
                    key[0] if table == "jobs" else (new or old).namespace
                ):
                    self._note(account, has_more_room=account.has_vacancies)
            elif table == "quotas":
                self._close(key)
            elif table == "namespaces" and (old and old.quota) != (new and new.quota):
                for row in filter(None, (old, new)):
                    self._close(row.quota)

    def _observe_allocation(self, old: Allocation | None, new: Allocation | None) -> None:
        row = new or old
        assert row is not None
        if old and new and old.live and new.live and old.job_revision == new.job_revision:
            return
        if account := self._open_account(row.namespace):
            account.follow(row.id)
            self._note(account, has_more_room=bool(old and (old.live or account.has_vacancies)))

    def released(self, plan: Plan) -> None:
        """What a plan had in flight and did not place is free again."""
        account = plan.placements and self._open_account(plan.placements[0].allocation.namespace)
        if account and any(it.allocation.id not in self._state.allocs for it in plan.placements):
            self._note(account, has_more_room=True)

    def note(self, key: JobKey, entry: Entry | None) -> None:
        """The job has joined the queue, or its `entry` has placed something or left."""
        if account := self._open_account(key[0]):
            was_head = bool(account.head and account.head.entry is entry)
            if entry:
                account.needs.pop(entry, None)
            if key in account.refused.rows:
                account.refused.add(key)
            if was_head:
                account.head = None
            self._note(account, has_more_room=was_head)

    def note_refusal(self, key: JobKey) -> None:
        """The scheduler has found no room in the job's quota."""
        if account := self._account(key[0]):
            account.refused.add(key)
            account.has_vacancies |= bool(self._occupancy.vacancies.jobs)
            self._note(account, has_more_room=False)

    def _note(self, account: _Account, *, has_more_room: bool) -> None:
        account.is_stale = True
        account.has_more_room |= has_more_room
        self._changed[account] = None

    def _close(self, quota: str) -> None:
        if account := self._accounts.pop(quota, None):
            self._changed.pop(account, None)
            self._waking.pop(account, None)
            self._outdated |= dict.fromkeys(account.refused.rows)

    def _open_account(self, namespace: str) -> _Account | None:
        found = self._state.namespaces.get(namespace) if self._accounts else None
        return self._accounts.get(found.quota) if found and found.quota else None

    def _account(self, namespace: str) -> _Account | None:
        account = self._open_account(namespace)
        if account is None and (quota := quota_of(self._state, namespace)):
            account = self._accounts[quota.name] = _Account(self._occupancy, quota)
        return account

    def holds(self, key: JobKey, group: BlockedGroup, now: Timestamp) -> bool:
        """Whether the quota has no room for the waiting group. If so, the job will be woken."""
        entry = self._lines.entries.get(key)
        account = self._account(key[0]) if entry else None
        if account is None or entry is None:
            return False
        if key in account.refused.held:
            return True
        if not self._is_held(account, entry, group, now):
            return False
        if not self._keeps_holding(account, entry, now):
            account.refused.add(key)
        return True

    def _keeps_holding(self, account: _Account, entry: Entry, now: Timestamp) -> bool:
        """Whether no group of the job has room. If so, that stands until the job is woken."""
        groups = [each.group for each in entry.lines]
        if not all(self._is_held(account, entry, each, now) for each in groups):
            return False
        account.refused.hold(entry, [account.need(entry, each) for each in groups])
        return True

    def _is_held(
        self, account: _Account, entry: Entry, group: BlockedGroup, now: Timestamp
    ) -> bool:
        self._refresh(account, now)
        need = account.need(entry, group)
        if any(map(gt, need, account.room)):
            return True
        kept = kept_from(entry.key, group.job.priority, account.kept)
        kept += account.kept_for_head(entry.key, entry.place)
        wanted = zip(need, total([need, *kept]), account.room, strict=True)
        return any(own and with_kept > room for own, with_kept, room in wanted)

    def kept_for_head(self, key: JobKey, place: Place, now: Timestamp) -> list[Charge]:
        account = self._account(key[0])
        if account is None:
            return []
        self._refresh(account, now)
        return account.kept_for_head(key, place)

    @property
    def is_keeping(self) -> bool:
        """Whether some head may be what another job waits for."""
        return any(each.head and each.refused.rows for each in self._accounts.values())

    def _refresh(self, account: _Account, now: Timestamp) -> None:
        if not account.is_stale:
            return
        account.is_stale = False
        account.recount()
        before, account.head = account.head, self._head(account, now)
        if before and before != account.head:
            account.has_more_room = True
            self._changed[account] = None

    def _head(self, account: _Account, now: Timestamp) -> QuotaHead | None:
        lines_of = self._lines.lines_of
        tenants = [
            each for each in (SERVICES, *sorted(account.ledger.namespaces)) if each in lines_of
        ]
        if tenants:
            self._heads.follow_nodes()
        streams = {each: self._fitting(account, lines_of[each], now) for each in tenants}
        keeping = [account.head.entry.tenant] if account.head else []
        for line in by_fair_share(
            self._state, streams, lambda it: (it.entries[0], it.group), now, keeping
        ):
            return QuotaHead(line.entries[0], account.need(line.entries[0], line.group))
        return None

    def _fitting(self, account: _Account, lines: list[Line], now: Timestamp) -> Iterator[Line]:
        for line in islice(lines, MAX_DEPTH):
            entry = line.entries[0]
            if entry.key[0] in account.ledger.namespaces:
                need = account.need(entry, line.group)
                if any(need) and account.could_fit(need) and self._heads.could_start(line, now):
                    yield line

    def take_woken(self, now: Timestamp) -> list[JobKey]:
        """The next few jobs that a quota has refused, and may now have room for."""
        if not self._accounts:
            return []
        self._follow_nodes()
        for account in list(self._changed):
            if account.refused.rows:
                self._refresh(account, now)
                if account.has_more_room:
                    account.list_hopeful()
                    self._waking[account] = None
                else:
                    account.shorten_hopeful()
            account.has_more_room = False
        self._changed.clear()
        return [key for account in list(self._waking) for key in self._wake(account, now)]

    @property
    def is_waking(self) -> bool:
        """Whether `take_woken` has more jobs to look at."""
        return bool(self._waking)

    def _follow_nodes(self) -> None:
        """They decide who can be a head, and what its cores and devices come to."""
        if self._lines.entries:
            self._heads.follow_nodes()
        if self._epoch == self._heads.epoch:
            return
        self._epoch = self._heads.epoch
        # The columns make this mask anew whenever a node changes.
        before, self._schedulable = self._schedulable, self._occupancy.columns.mask(IsSchedulable())
        for account in self._accounts.values():
            account.needs.clear()
            if before is not self._schedulable:
                account.refused.forget_needs()
            self._note(account, has_more_room=True)

    def _wake(self, account: _Account, now: Timestamp) -> list[JobKey]:
        woken: list[JobKey] = []
        for _ in range(LOOK_AT_ONCE):
            key = account.next_hopeful()
            if key is None:
                del self._waking[account]
                break
            if key not in account.refused.rows:
                continue
            entry = self._lines.entries.get(key)
            if self._lines.is_behind(key) and key not in account.kept:
                account.refused.remove(key)  # its turn comes with its line's
            elif not (entry and self._keeps_holding(account, entry, now)):
                account.refused.remove(key)
                woken.append(key)
                if len(woken) == WAKE_AT_ONCE:
                    break
        return woken

    def take_outdated(self) -> list[JobKey]:
        """The jobs that were refused by a quota that has changed, or is no longer theirs."""
        outdated, self._outdated = list(self._outdated), {}
        return outdated
