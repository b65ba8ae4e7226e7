"""A group of a service or batch job: `count` numbered places, and perhaps canaries beside them."""

from itertools import islice
from operator import attrgetter

from steppe_model.allocation import Allocation
from steppe_model.job import Group, StoredJob
from steppe_model.plan import Stop
from steppe_scheduler.intent import Want
from steppe_scheduler.reconcile import backoff
from steppe_scheduler.reconcile.draft import MIGRATING, NOT_NEEDED, REBALANCING
from steppe_scheduler.reconcile.roster import Roster, Scope, Stage

_INDEX = attrgetter("index")


class Replicas(Roster):
    def __init__(self, scope: Scope, group: Group, allocations: list[Allocation]) -> None:
        """`allocations` come oldest first."""
        super().__init__(scope, group)
        self._vacated: dict[tuple[bool, int], Allocation] = {}  # by canary or not, and index
        self._misplaced: list[Allocation] = []
        members, canaries = [], []
        for each in allocations:
            if each.desired_status != "run" or each.client_status == "lost":
                self._note_vacancy(each)
            elif each.canary:
                canaries.append(each)
            elif not self.is_past(each):
                members.append(each)
        self._holders = sorted(self.one_per_place(members, _INDEX).values(), key=_INDEX)
        self._canaries = sorted(self.one_per_place(canaries, _INDEX).values(), key=_INDEX)
        if self.version.job.runs_to_completion:
            # Batch work is shared out by index, so none may be left beyond the count.
            self._holders = self._without(
                self._holders, [each for each in self._holders if each.index >= group.count]
            )

    def _note_vacancy(self, gone: Allocation) -> None:
        """A replacement follows on from one that was taken away, not from one that was let go."""
        if not gone.next_id and (
            gone.migrate or gone.client_status == "lost" or gone.desired_status == "evict"
        ):
            self._vacated[gone.canary, gone.index] = gone
        else:
            self._vacated.pop((gone.canary, gone.index), None)

    def staying(self) -> list[Allocation]:
        """Those most worth keeping come first."""
        settled = filter(_is_settled, self._holders)
        return sorted(settled, key=lambda each: each.job_revision != self.version.revision)

    def trim(self, surplus: set[str]) -> None:
        """Come down to the count: first what unbalances datacenters, then the highest indexes."""
        shed = [each for each in self._holders if each.id in surplus and self._was_larger(each)]
        self._holders = self._without(self._holders, shed)
        if (excess := len(self._holders) - self.group.count) > 0:
            least_wanted = sorted(self._holders, key=lambda it: (it.id not in surplus, -it.index))
            self._holders = self._without(self._holders, least_wanted[:excess])
        for each in filter(_is_settled, self._holders):
            if each.job_revision == self.version.revision:
                (self._misplaced if each.id in surplus else self.current).append(each)
            elif each.id in surplus or self._must_go(each):
                self.outdated.append(each)
            else:
                self.current.append(each)

    def _was_larger(self, allocation: Allocation) -> bool:
        """Whether the job has shrunk under the same rules since it was placed.

        Its surplus then goes even if a lost datacenter's share has to wait. Any other surplus goes
        only when it has been replaced.
        """
        old, new = self.scope.state.version_of(allocation).job, self.version.job
        before = old.group(allocation.group)
        assert before is not None
        rules = {*old.datacenters}, {*old.constraints, *before.constraints}
        if rules != ({*new.datacenters}, {*new.constraints, *self.group.constraints}):
            return False
        totals = [sum(group.count for group in job.groups) for job in (old, new)]
        return before.count > self.group.count or totals[0] > totals[1]

    def _must_go(self, older: Allocation) -> bool:
        return self.differs(older) or not self.suits(older.node_id)

    def _without(self, holders: list[Allocation], leaving: list[Allocation]) -> list[Allocation]:
        for each in leaving:
            if not self.is_finished(each):
                self.draft.stop(each, NOT_NEEDED)
        places = {(each.canary, each.index) for each in leaving}
        for each in self.absent:
            if (each.canary, each.index) in places:
                self.draft.stop(each, NOT_NEEDED)
        return [each for each in holders if (each.canary, each.index) not in places]

    @property
    def total(self) -> int:
        if self.group.disconnect and not self.group.disconnect.replace:
            return self.group.count - sum(map(_is_out_of_reach, self._holders))
        return self.group.count

    def canaries_wanted(self, so_far: int | None) -> int:
        if so_far is not None:
            return so_far
        if self.group.update is None or not self.is_untried:
            return 0
        return min(self.group.update.canary, self.group.count)

    def act(self, stage: Stage) -> None:
        self.stage = stage
        self._tend_canaries()
        self._fill(self._holders, self.group.count, canary=False)
        for each in self._misplaced:
            self.want(each, self.version_after(each), "migrate", Stop(each.id, REBALANCING))
        self.refresh(self.current)
        self.roll(0 if stage.canaries else len(self.outdated))

    def _tend_canaries(self) -> None:
        wanted = 0 if self.stage.failed else self.stage.canaries
        revision = self.version.revision
        stale = [it for it in self._canaries if it.job_revision != revision and self._must_go(it)]
        kept = self._without(self._canaries, stale)
        kept = self._without(kept, kept[wanted:])
        self._fill(kept, len(kept) if self.stage.paused else wanted, canary=True)
        self.refresh(list(filter(_is_settled, kept)))

    def _fill(self, holders: list[Allocation], count: int, *, canary: bool) -> None:
        """Ask for whatever replaces the holders that cannot stay, and for the empty places."""
        kind = "canary" if canary else "place"
        for each in holders:
            if _is_settled(each) or self.is_finished(each):
                continue
            version = self.version if canary else self.version_after(each)
            if each.ended:
                self.retry(each, version, kind)
            elif each.migrate:
                # Stopped even if nothing has room for it: its node has to be emptied.
                self.draft.stop(each, MIGRATING, counted=canary)
                self.want(each, version, kind if canary else "migrate")
            else:
                self._stand_in(each, version, kind)
        free, fresh = self._free_indexes(holders, count, canary=canary), []
        if self._vacated and not canary:
            self.recall(filter(None, (self._vacated.get((False, index)) for index in free)))
        for index in free:
            if gone := self._vacated.get((canary, index)):
                self._follow(gone, self.version if canary else self.version_after(gone), kind)
            else:
                fresh.append(index)
        version = self.version if canary else self.version_after(None)
        name, enrolled = self.group.name, self.enrolment(version, canary=canary)
        self.draft.intent.wants += [
            Want(version, name, index, kind, deployment_id=enrolled) for index in fresh
        ]
        self.work[kind] += len(fresh)

    def _free_indexes(self, holders: list[Allocation], count: int, *, canary: bool) -> list[int]:
        """A canary takes the index of the allocation that it will displace on promotion."""
        if len(holders) == count:
            return []
        displaced = map(_INDEX, self.outdated + self._holders) if canary else ()
        taken = set(map(_INDEX, holders))
        free = (each for each in dict.fromkeys([*displaced, *range(count)]) if each not in taken)
        return list(islice(free, count - len(holders)))

    def _stand_in(self, unknown: Allocation, version: StoredJob, kind: str) -> None:
        """Replace an allocation whose node is silent, and leave it running in case it returns."""
        policy, now = self.reschedule_policy, self.scope.now
        if self.group.disconnect and not self.group.disconnect.replace:
            retry = None
        else:
            retry = backoff.after(policy, unknown, unknown.disconnected_at)
        if retry and retry.at <= now:
            history = backoff.history_with(policy, unknown, now, retry.delay)
            self.want(unknown, version, kind, reschedules=history)
            return
        self.work["ignore"] += 1
        if retry:
            self.draft.postpone(unknown, retry.at, "max-disconnect-timeout")

    def _follow(self, gone: Allocation, version: StoredJob, kind: str) -> None:
        """Take a vacated place, once a cut-off node has had time to stop what held it."""
        if gone.client_status == "lost" and gone.disconnected_at:
            ran = self.scope.state.version_of(gone).job.group(gone.group)
            patience = ran.disconnect.stop_on_client_after if ran and ran.disconnect else 0
            if patience and gone.disconnected_at + patience > self.scope.now:
                self.draft.postpone(gone, gone.disconnected_at + patience, "max-disconnect-timeout")
                self.in_flight += 1
                return
        self.want(gone, version, kind)


def _is_settled(holder: Allocation) -> bool:
    """Whether nothing but a new version would disturb it."""
    return holder.client_status in ("pending", "running") and not holder.migrate


def _is_out_of_reach(holder: Allocation) -> bool:
    return holder.client_status == "unknown" and not holder.migrate
