"""A group whose members run together: one attempt at a time, which is kept or replaced whole."""

from collections.abc import Mapping, Sequence

from steppe_fsm.handlers.nodes import unknown_until
from steppe_model.base import SECOND, Timestamp
from steppe_model.spec.job import Group, GroupProgress, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.evaluation import EvalTrigger
from steppe_model.state.gang import (
    STOPPED_WITH_GANG,
    current_attempt,
    has_failed,
    is_in_good_standing,
)
from steppe_model.state.plan import Stop
from steppe_scheduler.budget import DECIDE
from steppe_scheduler.reconcile import gang_retries
from steppe_scheduler.reconcile.builder import RESCHEDULED, SCALED_DOWN, SURPLUS, UPDATING
from steppe_scheduler.reconcile.dependencies import Verdict
from steppe_scheduler.reconcile.gang_retries import NextAttempt
from steppe_scheduler.reconcile.group import GroupReconciler, RolloutState, is_out_of_reach
from steppe_scheduler.reconcile.inputs import ReconcileInputs
from steppe_scheduler.reconcile.result import GangAttempt, PlacementRequest, Surplus
from steppe_scheduler.slicing import Steps, parts

INCOMPLETE = f"{STOPPED_WITH_GANG}, since a member is missing"


class GangReconciler(GroupReconciler):
    """The state machine stops a gang's other members with the first; see `handlers/gangs.py`.

    It also holds a new attempt at its start until the members of the old one have exited.
    """

    def __init__(
        self, inputs: ReconcileInputs, group: Group, others: Mapping[str, GroupReconciler]
    ) -> None:
        super().__init__(inputs, group)
        self._others = others
        self._members: list[Allocation] = []  # of the current attempt
        self._is_intact = False  # all its members are there, and run or have succeeded
        self._has_succeeded = False
        self._singles: list[Allocation] = []  # live, from before the group was a gang
        self._latest: dict[int, Allocation] = {}  # by index, what a new member follows on from
        self._attempts = self._attempts_before_purge()  # so far
        self._verdict = Verdict()
        self._is_kept_back = False  # by its dependencies

    def _attempts_before_purge(self) -> int:
        """Numbers go on while a purged job's members are on record, since they give the order."""
        if all(each >= self.version.create_index for each in self.inputs.versions):
            return 0
        own = self.inputs.state.job_allocs(self.version.key)
        return max((it.gang_attempt for it in own if it.group == self.group.name), default=0)

    @property
    def total(self) -> int:
        return self.group.count

    def canaries_wanted(self, so_far: int | None) -> int:
        return 0

    def classify(self, allocations: list[Allocation]) -> Steps[None]:
        members = self._members = current_attempt(allocations)
        gang_id = members[0].gang_id if members else ""
        for part in parts(allocations):
            for each in part:
                self._attempts = max(self._attempts, each.gang_attempt)
                if not (each.next_id or each.disk_left or each.canary):
                    self._latest[each.index] = each
                if each.live and not each.gang_id:
                    self._singles.append(each)
                elif each.live and each.gang_id != gang_id:  # a restore has brought it back
                    self.builder.stop(each, SURPLUS)
            yield len(part)
        self._latest |= {each.index: each for each in members if not each.disk_left}
        if members and len(members) == self._count_of(self.version_of(members[0])):
            self._has_succeeded = all(each.succeeded for each in members)
            self._is_intact = all(map(is_in_good_standing, members))

    def _count_of(self, version: StoredJob) -> int:
        group = version.job.group(self.group.name)
        return group.count if group else 0

    @property
    def _running(self) -> list[Allocation]:
        return [each for each in self._members if each.live] if self._is_intact else []

    def staying(self) -> Steps[list[Allocation]]:
        yield len(self._members)
        return self._running

    def trim(self, surplus: Surplus) -> Steps[None]:
        """One member that cannot take the job's version in place outdates them all."""
        running, revision = self._running, self.version.revision
        older = [each for each in running if each.job_revision != revision]
        is_misplaced = not self._runs_once and (
            any(each.id in surplus or not self.suits(each.node_id) for each in older)
            or (bool(older) and self.inputs.queries.is_scattered(self.version, running))
        )
        if is_misplaced or any(map(self.differs, older)):
            self.outdated = running + self._singles
        else:
            self.current, self.outdated = running, list(self._singles)
        yield DECIDE * len(running)

    def act(self, rollout: RolloutState) -> Steps[None]:
        self.rollout = rollout
        self._verdict = self.check_dependencies(self._others)
        if not self._is_intact:
            self._stop([each for each in self._members if each.live], INCOMPLETE)
        if not self.group.count:
            self._stop(self.current + self.outdated, SCALED_DOWN)
        elif self._is_done:
            self._stop(self._singles, SURPLUS)
            yield from self.carry_over(self._members)
        elif self.current:
            self._stop(self._singles, SURPLUS)
            yield from self.refresh(self.current)
            yield from self.carry_over([each for each in self._members if each.succeeded])
        elif self.outdated:
            self._update()
        elif self._members:
            self._follow()
        else:
            self._request(self.version, NextAttempt())
        if self.version.job.starts_in_steps:
            self.record_progress(self._progress(), self._verdict)
        yield DECIDE * self.group.count

    def _stop(self, allocations: list[Allocation], description: str) -> None:
        for each in allocations:
            self.builder.stop(each, description)

    @property
    def _is_done(self) -> bool:
        """Whether the current attempt has succeeded, and that counts for the job's version."""
        is_whole = self._has_succeeded and len(self._members) == self.group.count
        return is_whole and not any(map(self.is_past, self._members))

    def _update(self) -> None:
        if self._verdict.reason:  # it runs old code, and its successor has to wait
            self._stop(self.outdated, UPDATING)
            self._is_kept_back = True
        elif self.rollout.halted or any(map(is_out_of_reach, self.outdated)):
            self.work["ignore"] += len(self.outdated)
        else:
            self._request(self.version, NextAttempt(), self.outdated)
            self.builder.result.retiring.update(each.id for each in self.outdated)

    def _follow(self) -> None:
        """The current attempt is over. Another follows now, later or never."""
        members, version = self._members, self.version_after(self._members[0])
        following = self._next_attempt(version)
        if following is None:
            for each in members:
                self.give_up(each)
            return
        waits = [(following.at, "alloc-failure"), *self._waits_for_nodes()]
        until, triggered_by = max(waits)
        if until > self.inputs.now:
            for each in members:  # this also keeps the room of each
                self.builder.postpone(each, until, triggered_by)
        elif not any(map(is_out_of_reach, members)):
            self._request(version, following)

    def _next_attempt(self, version: StoredJob) -> NextAttempt | None:
        """A new version of the job gets a try at once, unless the work forbids retries."""
        members = self._members
        if any(each.force_reschedule for each in members):
            return NextAttempt()
        failed = next(filter(has_failed, members), None)
        is_spent = any(map(self.is_spent, members))
        if failed and (is_spent or failed.job_revision == version.revision):
            group = version.job.group(self.group.name)
            assert group is not None
            return gang_retries.after_failure(self.inputs.state, group, failed, self.inputs.now)
        if is_spent:
            return None
        is_new_code = version is self.version and self.differs(members[0])
        return NextAttempt() if is_new_code else gang_retries.uncounted(members[0])

    def _waits_for_nodes(self) -> list[tuple[Timestamp, EvalTrigger]]:
        waits: list[tuple[Timestamp, EvalTrigger]] = []
        for each in self._members:
            waits.append((self.report_due(each), "reconnect"))
            waits.append((self.stopped_by_node_at(each), "max-disconnect-timeout"))
            # Unlike batch work, a service would count as dead if no evaluation waited.
            if is_out_of_reach(each) and not self._to_completion:
                lost_at = max(unknown_until(self.inputs.state, each), self.inputs.now + SECOND)
                waits.append((lost_at, "max-disconnect-timeout"))
        return waits

    def _request(
        self, version: StoredJob, attempt: NextAttempt, replaced: Sequence[Allocation] = ()
    ) -> None:
        if self._verdict.reason:
            self._is_kept_back = True
            return
        name, count = self.group.name, self._count_of(version)
        stops = [Stop(each.id, UPDATING) for each in replaced]
        stops += [Stop(each.id, RESCHEDULED) for each in self._members if has_failed(each)]
        is_kept = self.builder.disks.is_kept
        unwanted = [each.id for each in replaced if each.index >= count and is_kept(each)]
        gang = GangAttempt(self._attempts + 1, attempt.restarts, tuple(stops), tuple(unwanted))
        kind = "destructive" if replaced else "place"
        deployment_id = self.deployment_for(version, canary=False)
        for index in range(count):
            previous = self._latest.get(index)
            request = PlacementRequest(
                version,
                name,
                index,
                kind,
                previous=None if previous and self.is_of_earlier_run(previous) else previous,
                reschedules=attempt.reschedules,
                deployment_id=deployment_id,
                gang=gang,
            )
            self.builder.result.requests.append(request)
        self.work[kind] += count
        self.work["stop"] += max(len(replaced) - count, 0)
        if self._has_succeeded:
            self.work["rerun"] += min(len(self._members), count)

    def _progress(self) -> GroupProgress:
        count, verdict = self.group.count, self._verdict
        if self._is_kept_back and verdict.skip_reason:
            return GroupProgress(skipped=count, reason=verdict.skip_reason)
        if self._is_kept_back:
            return GroupProgress(held=count, reason=verdict.hold_reason)
        if self._is_done:
            return GroupProgress(succeeded=count)
        # Members that are still stopping may yet succeed.
        if self._given_up and all(each.ended for each in self._given_up):
            return GroupProgress(failed=count)
        return GroupProgress()

    def settle_disks(self, allocations: list[Allocation]) -> Steps[None]:
        disks, is_done = self.builder.disks, self._is_done
        holders = {each.index: each for each in self._members if each.live}
        stopped = {each.alloc_id for each in self.builder.result.stops}
        count = max(self.group.count, len(self._running)) if self.group.count else 0
        for part in parts(allocations):
            for each in filter(disks.is_kept, part):
                if each.disk_left or (each.live and each.id not in stopped):
                    continue
                holder = holders.get(each.index)
                if is_done or each.index >= count:
                    disks.release(each)
                elif holder and each is not holder:
                    disks.compare(each, holder)
            yield DECIDE * len(part)
