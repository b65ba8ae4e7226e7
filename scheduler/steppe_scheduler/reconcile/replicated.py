"""A group of a service or batch job: `count` numbered slots, and perhaps canaries beside them."""

from bisect import bisect_left
from itertools import chain, filterfalse, islice
from operator import attrgetter

from steppe_fsm.handlers.batch import MIGRATING
from steppe_fsm.handlers.handovers import CALLED_OFF, is_forced_off
from steppe_model.spec.job import Group, StoredJob
from steppe_model.spec.updates import needs_replacement
from steppe_model.state.allocation import Allocation, RescheduleEvent
from steppe_model.state.plan import Stop
from steppe_scheduler import slicing
from steppe_scheduler.budget import DECIDE
from steppe_scheduler.reconcile import backoff
from steppe_scheduler.reconcile.builder import NOT_NEEDED, SCALED_DOWN
from steppe_scheduler.reconcile.group import GroupReconciler, RolloutState, is_out_of_reach
from steppe_scheduler.reconcile.inputs import ReconcileInputs
from steppe_scheduler.reconcile.result import Move, PlacementRequest, Surplus
from steppe_scheduler.reconcile.start_first import Overlaps
from steppe_scheduler.slicing import Steps, for_each, parts, select, to_front

_INDEX = attrgetter("index")


class ReplicatedReconciler(GroupReconciler):
    def __init__(self, inputs: ReconcileInputs, group: Group) -> None:
        super().__init__(inputs, group)
        self._vacated: dict[tuple[bool, int], Allocation] = {}  # by canary or not, and index
        self._misplaced: list[tuple[Allocation, Move]] = []
        self._holders: list[Allocation] = []  # as the canaries: by index
        self._canaries: list[Allocation] = []
        self._finished_beyond: list[Allocation] = []  # the count; a larger one finds them finished
        self._free: list[int] = []  # the slots that no holder has
        self._overlaps = Overlaps(inputs, group)
        self._surplus: Surplus = {}

    def classify(self, allocations: list[Allocation]) -> Steps[None]:
        members, canaries = [], []
        for part in parts(allocations):
            for each in part:
                if each.awaits_handover:
                    self._overlaps.add(each)
                elif each.desired_status != "run" or each.client_status == "lost":
                    self._note_vacancy(each)
                elif each.canary:
                    canaries.append(each)
                elif not self.is_past(each):
                    members.append(each)
                elif not each.next_id:
                    self._vacated[False, each.index] = each
            yield len(part)
        self._holders = yield from self._by_index(members)
        self._canaries = yield from self._by_index(canaries)
        if self.version.job.runs_to_completion:
            # Batch work is shared out by index, so none may be left beyond the count.
            beyond = self._holders[bisect_left(self._holders, self.group.count, key=_INDEX) :]
            self._holders = yield from self._without(self._holders, beyond)
            self._finished_beyond = yield from select(beyond, self.is_finished)

    def _by_index(self, allocations: list[Allocation]) -> Steps[list[Allocation]]:
        holders = yield from self.one_per_slot(allocations, _INDEX)
        ordered: list[Allocation] = []
        for part in parts(sorted(holders)):
            ordered += map(holders.__getitem__, part)
            yield len(part)
        return ordered

    def _note_vacancy(self, gone: Allocation) -> None:
        """A replacement follows on from one that was taken away, not from one that was let go.

        It also follows on from one that has its data, and from any batch work.
        """
        if gone.disk_left:
            return
        slot = gone.canary, gone.index
        has_data = self.builder.disks.is_kept(gone) and not gone.canary
        is_batch = self.version.job.runs_to_completion
        was_taken = gone.migrate or gone.client_status == "lost" or gone.desired_status == "evict"
        if has_data or ((is_batch or was_taken) and not gone.next_id):
            self._vacated[slot] = gone
        elif not is_batch:
            self._vacated.pop(slot, None)

    def staying(self) -> Steps[list[Allocation]]:
        """Those most worth keeping come first. A replacement stands for the one that it is to."""
        settled = yield from select(self._holders, self._runs_on)
        if waiting := self._overlaps.waiting:
            settled = [waiting.get(each.id, each) for each in settled]
        revision = self.version.revision
        return (
            yield from to_front(settled, lambda it: it.job_revision == revision and not it.migrate)
        )

    def _runs_on(self, holder: Allocation) -> bool:
        """Whether it is settled, or keeps running until a replacement is healthy."""
        if _is_settled(holder) or holder.id in self._overlaps.waiting:
            return True
        return holder.migrate and self._overlaps.suits_move(holder)

    def trim(self, surplus: Surplus) -> Steps[None]:
        """Come down to the count: first what breaks a topology rule, then the highest indexes."""
        if self._runs_once:
            surplus = {}  # it could not start again elsewhere
        self._surplus, waiting = surplus, self._overlaps.waiting
        if surplus and waiting:
            surplus = surplus | {old: None for old, new in waiting.items() if new.id in surplus}
        if surplus:
            shed = yield from select(
                self._holders, lambda each: each.id in surplus and self._was_larger(each)
            )
            self._holders = yield from self._without(self._holders, shed)
        if (excess := len(self._holders) - self.group.count) > 0:
            least_wanted = yield from to_front(self._holders[::-1], lambda each: each.id in surplus)
            self._holders = yield from self._without(self._holders, least_wanted[:excess])
        revision = self.version.revision
        for part in parts(self._holders):
            for each in filter(self._runs_on, part):
                if each.job_revision == revision:
                    if surplus and not each.migrate and (move := surplus.get(each.id)):
                        self._misplaced.append((each, move))
                    else:
                        self.current.append(each)
                elif each.id in surplus or self._must_go(each):
                    self.outdated.append(each)
                else:
                    self.current.append(each)
            yield len(part)

    def _was_larger(self, allocation: Allocation) -> bool:
        """Whether the job has shrunk under the same rules since it was placed.

        Its surplus then goes even if a lost datacenter's share has to wait. Any other surplus goes
        only when it has been replaced.
        """
        old, new = self.version_of(allocation).job, self.version.job
        before = old.group(allocation.group)
        assert before is not None
        rules = {*old.datacenters}, {*old.constraints, *before.constraints}
        if rules != ({*new.datacenters}, {*new.constraints, *self.group.constraints}):
            return False
        totals = [sum(group.count for group in job.groups) for job in (old, new)]
        return before.count > self.group.count or totals[0] > totals[1]

    def _must_go(self, older: Allocation) -> bool:
        return self.differs(older) or not (self._runs_once or self.suits(older.node_id))

    def _without(
        self, holders: list[Allocation], leaving: list[Allocation]
    ) -> Steps[list[Allocation]]:
        """Both lists hold only canaries, or none."""
        if not leaving:
            return holders
        reason = NOT_NEEDED if leaving[0].canary else SCALED_DOWN
        indexes: set[int] = set()
        for part in parts(leaving):
            indexes.update(map(_INDEX, part))
            for each in filterfalse(self.is_finished, part):
                self.builder.stop(each, reason)
            yield DECIDE * len(part)
        for each in self.absent:
            if each.canary == leaving[0].canary and each.index in indexes:
                self.builder.stop(each, reason)
        return (yield from select(holders, lambda each: each.index not in indexes))

    @property
    def total(self) -> int:
        if self.group.disconnect and not self.group.disconnect.replace:
            return self.group.count - sum(map(is_out_of_reach, self._holders))
        return self.group.count

    def canaries_wanted(self, so_far: int | None) -> int:
        if so_far is not None:
            return so_far
        if self.group.update is None or not self.is_untried:
            return 0
        return min(self.group.update.canary, self.group.count)

    def act(self, rollout: RolloutState) -> Steps[None]:
        self.rollout = rollout
        if self._overlaps.waiting:
            yield from self._reconcile_overlaps()
        if self._canaries or rollout.canaries:
            yield from self._reconcile_canaries()
        yield from self._fill(self._holders, self.group.count, canary=False)
        yield from for_each(self._misplaced, self._move, DECIDE)
        yield from self.refresh(self.current)
        if self.version.job.runs_to_completion:
            yield from self.carry_over((yield from select(self._holders, self.is_finished)))
            yield from self.carry_over(self._finished_beyond)
        yield from self.roll(0 if rollout.canaries else len(self.outdated))

    def settle_disks(self, allocations: list[Allocation]) -> Steps[None]:
        disks, free = self.builder.disks, set(self._free)
        holders = dict(zip(map(_INDEX, self._holders), self._holders, strict=True))
        stopped = {each.alloc_id for each in self.builder.result.stops}
        has_canaries = self.rollout.canaries and not self.rollout.failed
        for part in parts(allocations):
            for each in filter(disks.is_kept, part):
                holder = holders.get(each.index)
                if each.disk_left or (each.live and each.id not in stopped):
                    continue
                if each.canary:
                    if not has_canaries:
                        disks.release(each)
                elif holder and not self.is_finished(holder):
                    if each is not holder:
                        disks.compare(each, holder)
                elif each.index not in free:
                    disks.release(each)
            yield DECIDE * len(part)

    def _reconcile_overlaps(self) -> Steps[None]:
        """Stop the replacements that have lost their purpose. Each of the rest is in flight."""
        waiting = self._overlaps.waiting
        found = yield from select(self._holders, lambda each: each.id in waiting)
        holders = {each.id: each for each in found}
        # Their replacements were judged in their stead, so they cannot be updated in place.
        self.current = yield from select(self.current, lambda each: each.id not in waiting)
        for old_id, new in list(waiting.items()):
            if old_id not in holders:
                self.builder.stop(waiting.pop(old_id), NOT_NEEDED)
            elif not self._is_still_wanted(new, holders[old_id]):
                self.builder.result.stops.append(Stop(new.id, CALLED_OFF, before_handover=True))
                self.work["stop"] += 1
                del waiting[old_id]
            yield DECIDE
        in_flight = self.in_flight + len(waiting)
        yield from self.refresh([each for each in waiting.values() if self._is_current(each)])
        self.in_flight = in_flight
        self.builder.result.superseded.update(waiting)

    def _is_current(self, replacement: Allocation) -> bool:
        if replacement.job_revision == self.version.revision:
            return True
        return not (self._must_go(replacement) or replacement.id in self._surplus)

    def _is_still_wanted(self, new: Allocation, old: Allocation) -> bool:
        """Whether it runs what would be started now. A pause lets it finish."""
        wanted = self.version_after(old)
        if self._is_current(new) and (wanted is self.version or self.rollout.paused):
            return True
        if wanted is self.version:
            return False
        if not old.migrate and self.differs(old):
            return False  # it belongs to an update that has halted, or was overtaken
        return not needs_replacement(self.version_of(new).job, wanted.job, self.group.name)

    def first_to_replace(self, most: int) -> Steps[list[Allocation]]:
        waiting = self._overlaps.waiting
        in_turn = yield from super().first_to_replace(len(self.outdated))
        idle = (each for each in in_turn if not (each.migrate or each.id in waiting))
        return list(islice(idle, most))

    def update(self, old: Allocation, kind: str) -> None:
        if self._overlaps.suits_update(old):
            self._start_beside(old, self.version, kind)
        else:
            super().update(old, kind)

    def _move(self, misplaced: tuple[Allocation, Move]) -> None:
        old, move = misplaced
        version = self.version_after(old)
        if self._overlaps.suits_move(old) and self._overlaps.allows(version):
            self._start_beside(old, version, "migrate", move)
        else:
            self.request(old, version, "migrate", Stop(old.id, move.description), move=move)

    def _migrate(self, old: Allocation, version: StoredJob, kind: str) -> None:
        """For a drain, or for a rebalance that has chosen the node."""
        if old.move_to and not is_forced_off(self.inputs.state, old):
            self._move_to_node(old, version)
        elif self._overlaps.suits_move(old) and self._overlaps.allows(version):
            if self._overlaps.must_make_way(old) and not self._overlaps.last_failure(old, version):
                self.request(old, version, "migrate", Stop(old.id, MIGRATING))
            else:
                self._start_beside(old, version, "migrate")
        else:
            # Stopped even if nothing has room for it: its node has to be emptied.
            self.builder.stop(old, MIGRATING, counted=old.canary)
            if not self.is_spent(old):
                self.request(old, version, kind if old.canary else "migrate")

    def _move_to_node(self, old: Allocation, version: StoredJob) -> None:
        is_fixed = old.canary or self.is_spent(old) or old.client_status == "unknown"
        if is_fixed or old.move_to == old.node_id:
            self.builder.result.dropped_moves.append(old.id)
        elif self._overlaps.suits_move(old) and self._overlaps.allows(version):
            self.request(old, version, "migrate", node_id=old.move_to, starts_first=True)
        else:
            self.request(old, version, "migrate", Stop(old.id, MIGRATING), node_id=old.move_to)

    def _start_beside(
        self, old: Allocation, version: StoredJob, kind: str, move: Move | None = None
    ) -> None:
        """After a replacement that failed, `reschedule` says whether and when another may try."""
        history: tuple[RescheduleEvent, ...] = ()
        if failed := self._overlaps.last_failure(old, version):
            policy, now = self.reschedule_policy, self.inputs.now
            retry = backoff.after_failure(self.inputs.state, policy, failed)
            if failed.force_reschedule:
                retry = backoff.Retry(now, 0)
            if retry is None or retry.at > now:
                self.in_flight += 1
                if retry:
                    self.builder.postpone(failed, retry.at, "alloc-failure")
                return
            history = backoff.history_with(policy, failed, now, retry.delay)
        self.request(old, version, kind, reschedules=history, move=move, starts_first=True)

    def _reconcile_canaries(self) -> Steps[None]:
        wanted = 0 if self.rollout.failed else self.rollout.canaries
        revision = self.version.revision
        stale = yield from select(
            self._canaries, lambda each: each.job_revision != revision and self._must_go(each)
        )
        kept = yield from self._without(self._canaries, stale)
        kept = yield from self._without(kept, kept[wanted:])
        yield from self._fill(kept, len(kept) if self.rollout.paused else wanted, canary=True)
        yield from self.refresh((yield from select(kept, _is_settled)))

    def _fill(self, holders: list[Allocation], count: int, *, canary: bool) -> Steps[None]:
        """Ask for whatever replaces the holders that cannot stay, and for the empty slots."""
        kind = "canary" if canary else "place"
        for part in parts(holders):
            unsettled = list(filterfalse(self.is_finished, filterfalse(_is_settled, part)))
            for each in unsettled:
                self._replace(each, kind)
            yield len(part) + DECIDE * len(unsettled)
        fresh = yield from self._free_indexes(holders, count, canary=canary)
        if not canary:
            self._free = fresh
        if self._vacated:
            fresh = yield from self._refill(fresh, kind)
        version = self.version if canary else self.version_after(None)
        name, deployment_id = self.group.name, self.deployment_for(version, canary=canary)
        for indexes in parts(fresh):
            self.builder.result.requests += [
                PlacementRequest(version, name, index, kind, deployment_id=deployment_id)
                for index in indexes
            ]
            yield len(indexes)
        self.work[kind] += len(fresh)

    def _replace(self, holder: Allocation, kind: str) -> None:
        canary = kind == "canary"
        version = self.version if canary else self.version_after(holder)
        if holder.id in self._overlaps.waiting:
            return
        if holder.ended:
            self.retry(holder, version, kind)
        elif holder.migrate:
            self._migrate(holder, version, kind)
        else:
            self._replace_disconnected(holder, version, kind)

    def _refill(self, free: list[int], kind: str) -> Steps[list[int]]:
        """Take the slots that were vacated. Returns the rest."""
        canary = kind == "canary"
        fresh: list[int] = []
        vacated: list[Allocation] = []
        for part in parts(free):
            for index in part:
                if gone := self._vacated.get((canary, index)):
                    vacated.append(gone)
                else:
                    fresh.append(index)
            yield len(part)
        if not canary:
            yield from self.recall(vacated)
        for gone in vacated:
            self._follow(gone, self.version if canary else self.version_after(gone), kind)
            yield DECIDE
        return fresh

    def _free_indexes(
        self, holders: list[Allocation], count: int, *, canary: bool
    ) -> Steps[list[int]]:
        """A canary takes the index of the allocation that it will displace on promotion."""
        missing, taken = count - len(holders), set[int]()
        free: list[int] = []
        if missing == 0:
            return free
        for part in parts(holders):
            taken.update(map(_INDEX, part))
            yield len(part)
        displaced = map(_INDEX, chain(self.outdated, self._holders)) if canary else ()
        with_data = self._indexes_with_data() if not canary else []
        offered = chain(displaced, with_data, range(count))
        while len(free) < missing:
            indexes = dict.fromkeys(islice(offered, min(slicing.PART, count)))
            free += filterfalse(taken.__contains__, indexes)
            if canary or with_data:  # only then can an index be offered twice
                taken.update(indexes)
            yield len(indexes)
        return free[:missing]

    def _indexes_with_data(self) -> list[int]:
        """A service's indexes may have gaps, and a gap must not get the slot of a kept disk."""
        disks = self.builder.disks
        if self.version.job.runs_to_completion or self.group.name not in disks.groups:
            return []
        vacated = self._vacated.values()
        return sorted(gone.index for gone in vacated if disks.is_kept(gone) and not gone.canary)

    def _replace_disconnected(self, unknown: Allocation, version: StoredJob, kind: str) -> None:
        """Replace an allocation whose node is silent, and leave it running in case it returns."""
        policy, now = self.reschedule_policy, self.inputs.now
        if self.group.disconnect and not self.group.disconnect.replace:
            retry = None
        else:
            retry = backoff.after(policy, unknown, unknown.disconnected_at)
        if retry and retry.at <= now:
            history = backoff.history_with(policy, unknown, now, retry.delay)
            self.request(unknown, version, kind, reschedules=history)
            return
        self.work["ignore"] += 1
        if retry:
            self.builder.postpone(unknown, retry.at, "max-disconnect-timeout")

    def _follow(self, gone: Allocation, version: StoredJob, kind: str) -> None:
        """Take a vacated slot, once a cut-off node has had time to stop what held it."""
        if self.is_spent(gone):
            self.give_up(gone)
            return
        if self.awaits_report(gone):
            return
        if (until := self.stopped_by_node_at(gone)) > self.inputs.now:
            self.builder.postpone(gone, until, "max-disconnect-timeout")
            self.in_flight += 1
        else:
            self.request(gone, version, kind)


def _is_settled(holder: Allocation) -> bool:
    """Whether nothing but a new version would disturb it."""
    return holder.client_status in ("pending", "running") and not holder.migrate
