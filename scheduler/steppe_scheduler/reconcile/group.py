"""What the groups of all job types share: who holds a slot, and how one is updated or retried.

A slot is what one allocation at a time fills: an index, or for a system job a node.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from steppe_fsm.handlers import batch
from steppe_model.base import SECOND, Timestamp
from steppe_model.spec.job import Group, GroupProgress, ReschedulePolicy, StoredJob
from steppe_model.spec.updates import changes_checks, needs_replacement
from steppe_model.state.allocation import Allocation, RescheduleEvent
from steppe_model.state.plan import InPlaceUpdate, Stop
from steppe_scheduler.budget import DECIDE
from steppe_scheduler.reconcile import backoff
from steppe_scheduler.reconcile.builder import RECONNECTED, RESCHEDULED, SURPLUS, UPDATING
from steppe_scheduler.reconcile.dependencies import Standing, Verdict, check_dependencies
from steppe_scheduler.reconcile.inputs import ReconcileInputs
from steppe_scheduler.reconcile.result import Move, PlacementRequest
from steppe_scheduler.slicing import Steps, for_each, parts, to_front

Slot = TypeVar("Slot", bound=Hashable)

REPORT_WAIT = 10 * SECOND  # for a node that is back to say how its lost batch work ended


@dataclass(frozen=True)
class RolloutState:
    """Where a group's rollout stands. The default is that there is none."""

    deployment_id: str = ""  # of an active deployment
    canaries: int = 0  # how many there should be, until they are promoted
    paused: bool = False
    failed: bool = False

    @property
    def halted(self) -> bool:
        return self.paused or self.failed


class GroupReconciler(ABC):
    """One group's allocations. After `classify`, `act` asks for what is missing."""

    def __init__(self, inputs: ReconcileInputs, group: Group) -> None:
        self.inputs = inputs
        self.group = group
        self.version = inputs.version
        self.builder = inputs.builder
        self.work = inputs.builder.work[group.name]
        self.rollout = RolloutState()
        self.current: list[Allocation] = []  # live, and can take the job's version in place
        self.outdated: list[Allocation] = []  # live, and must be replaced to run it
        self.absent: list[Allocation] = []  # out of reach and stood in for; they may yet return
        self.in_flight = 0  # slots out of service, which count against max_parallel
        self.standing = Standing(group.count, GroupProgress(), Verdict())  # after `act`
        self._to_completion = inputs.version.job.runs_to_completion
        self._runs_once = batch.forbids_retries(inputs.version.job, group)
        self._kept_by_retry: dict[int, Callable[[int], bool]] = {}
        self._same_work: dict[int, bool] = {}
        self._given_up: list[Allocation] = []  # they ended without success, and nothing follows
        self._differs = {inputs.version.revision: False}
        self._moving: set[str] = set()  # they run on, but this plan counts them as migrating
        self._has_other_checks = {inputs.version.revision: False}
        self._older: dict[int, StoredJob] = {}

    @property
    @abstractmethod
    def total(self) -> int:
        """How many healthy allocations complete a rollout."""

    @abstractmethod
    def canaries_wanted(self, so_far: int | None) -> int:
        """For a rollout that starts now, or for one that has been asking for `so_far`."""

    @abstractmethod
    def classify(self, allocations: list[Allocation]) -> Steps[None]:
        """`allocations` come oldest first."""

    @abstractmethod
    def act(self, rollout: RolloutState) -> Steps[None]: ...

    @abstractmethod
    def settle_disks(self, allocations: list[Allocation]) -> Steps[None]:
        """After `act`, for a group that has or had sticky disks."""

    @property
    def rolls(self) -> bool:
        return bool(self.group.update and self.group.update.max_parallel > 0)

    @property
    def is_untried(self) -> bool:
        """Whether the version replaces allocations, and none but canaries run it yet."""
        return bool(self.outdated) and all(each.canary for each in self.current)

    def check_dependencies(self, others: Mapping[str, "GroupReconciler"]) -> Verdict:
        """Those that the group depends on must have acted."""
        dependencies = self.group.depends_on
        return check_dependencies((each, others[each.name].standing) for each in dependencies)

    def record_progress(self, progress: GroupProgress, verdict: Verdict) -> None:
        self.standing = Standing(self.group.count, progress, verdict)
        self.builder.result.progress[self.group.name] = progress

    def version_of(self, allocation: Allocation) -> StoredJob:
        return self.inputs.versions[allocation.job_revision]

    def is_finished(self, allocation: Allocation) -> bool:
        return self._to_completion and allocation.client_status == "complete"

    def is_past(self, allocation: Allocation) -> bool:
        """Of batch work that ended under another version, a failure gets a new try if it may."""
        if not (self._to_completion and allocation.ended):
            return False
        if allocation.job_revision == self.version.revision:
            return False
        if allocation.next_id:
            return True
        if not self.is_same_work(allocation):
            return not (self.is_finished(allocation) and self._is_kept_by_retry(allocation))
        return not (self.is_finished(allocation) or self.is_spent(allocation))

    def _is_kept_by_retry(self, done: Allocation) -> bool:
        if done.job_revision not in self._kept_by_retry:
            kept = batch.kept_by_retry(self.version_of(done), self.version, self.group.name)
            self._kept_by_retry[done.job_revision] = kept
        return self._kept_by_retry[done.job_revision](done.index)

    @cached_property
    def _last_start(self) -> int:
        return batch.last_start(self.inputs.state, self.version)

    def is_same_work(self, allocation: Allocation) -> bool:
        known = self._same_work.get(allocation.job_revision)
        if known is None:
            ran = self.version_of(allocation)
            known = batch.is_same_work(self.inputs.state, ran, self.version, self.group.name)
            self._same_work[allocation.job_revision] = known
        return known

    def is_spent(self, allocation: Allocation) -> bool:
        """Whether it may have been the one start that its batch work is allowed."""
        if not self._runs_once or allocation.force_reschedule:
            return False
        return self.is_same_work(allocation) and (allocation.started or not allocation.exited)

    def carry_over(self, ended: list[Allocation]) -> Steps[None]:
        """Move batch results that stand to the job's version, where readers look for them."""
        revision = self.version.revision
        for part in parts(ended):
            older = [each for each in part if each.job_revision != revision]
            self.builder.result.updates += [InPlaceUpdate(each.id) for each in older]
            self.work["ignore"] += len(older)
            yield len(part)

    def give_up(self, allocation: Allocation) -> None:
        self._given_up.append(allocation)
        is_carried = self.inputs.state.level >= 2 and allocation.ended and self._to_completion
        if is_carried and allocation.job_revision != self.version.revision:
            self.builder.result.updates.append(InPlaceUpdate(allocation.id))

    def awaits_report(self, gone: Allocation) -> bool:
        """Arranges to look again if its node is to say how it ended."""
        until = self.report_due(gone)
        if until > self.inputs.now:
            self.builder.postpone(gone, until, "reconnect")
        return until > self.inputs.now

    def report_due(self, gone: Allocation) -> Timestamp:
        """Lost batch work may have succeeded. Until when its node, if it is back, may say so."""
        if not self._to_completion or gone.client_status != "lost" or gone.exited:
            return 0
        node = self.inputs.state.nodes.get(gone.node_id)
        if node is None or node.status != "ready" or not self.is_same_work(gone):
            return 0
        return node.status_time + REPORT_WAIT

    def stopped_by_node_at(self, gone: Allocation) -> Timestamp:
        """When the cut-off node of a lost allocation will have stopped it; 0 if it will not."""
        if gone.client_status != "lost" or not gone.disconnected_at:
            return 0
        ran = self.version_of(gone).job.group(gone.group)
        timeout = ran.disconnect.stop_on_client_after if ran and ran.disconnect else 0
        return gone.disconnected_at + timeout if timeout else 0

    def differs(self, allocation: Allocation) -> bool:
        """Whether its tasks are not those of the job's version.

        Nor are those of batch work from before a stop, though the job ran again at once.
        """
        known = self._differs.get(allocation.job_revision)
        if known is None:
            if self._to_completion and self.inputs.state.level >= 2:
                known = not self.is_same_work(allocation)
            else:
                old = self.version_of(allocation).job
                known = needs_replacement(old, self.version.job, self.group.name)
            self._differs[allocation.job_revision] = known
        return known

    def suits(self, node_id: str) -> bool:
        return self.inputs.queries.matches(self.version, self.group.name, node_id)

    def one_per_slot(
        self, allocations: list[Allocation], slot_of: Callable[[Allocation], Slot]
    ) -> Steps[dict[Slot, Allocation]]:
        """Rivals arise when a canary is promoted, and when a replaced allocation reconnects."""
        holders: dict[Slot, Allocation] = {}
        for part in parts(allocations):
            for challenger in part:
                slot = slot_of(challenger)
                holder = holders.setdefault(slot, challenger)
                if holder is not challenger:
                    holders[slot] = self._resolve_duplicate(holder, challenger)
            yield len(part)
        older = self.inputs.versions.keys() - {self.version.revision}
        if not older:
            return holders
        for part in parts(list(holders.values())):
            for revision in {each.job_revision for each in part if not each.canary} & older:
                self._older[revision] = self.inputs.versions[revision]
            yield len(part)
        return holders

    def _resolve_duplicate(self, holder: Allocation, challenger: Allocation) -> Allocation:
        loser, winner = sorted((challenger, holder), key=self._keep_priority)
        if loser.client_status == "unknown" and not loser.migrate:
            self.absent.append(loser)
        elif not self.is_finished(loser):
            self.builder.stop(loser, RECONNECTED if holder.next_id else SURPLUS)
        return winner

    def _keep_priority(self, allocation: Allocation) -> tuple[float, ...]:
        """Of two rivals the greater stays; of equals, the older."""
        if allocation.client_status == "unknown":
            return (-1, allocation.create_index)
        fitness = (
            self.is_finished(allocation),
            allocation.live and not allocation.migrate,
            allocation.job_revision,
        )
        rule = self.group.disconnect.reconcile if self.group.disconnect else "best_score"
        running = allocation.client_status == "running"
        if rule == "keep_original":
            return (*fitness, -allocation.create_index)
        if rule == "keep_replacement":
            return (*fitness, allocation.create_index)
        if rule == "longest_running":
            states = (allocation.task_states or {}).values()
            starts = [max(each.started_at, each.last_restart) for each in states if each.started_at]
            return (*fitness, running, -min(starts, default=self.inputs.now))
        return (*fitness, running, allocation.score.final if allocation.score else 0.0)

    def version_after(self, previous: Allocation | None) -> StoredJob:
        """A version that awaits promotion, or whose rollout has halted, does not spread.

        A stable one still takes new slots: what halted only brought stragglers up to it.
        """
        is_risk = self.rollout.halted and (
            self.differs(previous) if previous else not self.version.stable
        )
        if not (self.rollout.canaries or is_risk):
            return self.version
        if self._older:
            older = max(self._older.values(), key=lambda each: (each.stable, each.revision))
        else:
            older = self.version_of(previous) if previous else self.version
        group = older.job.group(self.group.name)
        # Members are placed only as a whole gang, and other allocations only singly.
        is_alike = group is None or group.gang == self.group.gang
        return older if is_alike and not older.from_node else self.version

    def recall(self, gone: list[Allocation]) -> Steps[None]:
        """An older version that is about to return to its slots also fills the empty ones."""
        returning: dict[int, StoredJob] = {}
        for part in parts(gone):
            returning |= {each.revision: each for each in map(self.version_after, part)}
            yield len(part)
        returning.pop(self.version.revision, None)
        self._older |= returning

    def request(
        self,
        previous: Allocation,
        version: StoredJob,
        kind: str,
        replaces: Stop | None = None,
        reschedules: tuple[RescheduleEvent, ...] = (),
        *,
        move: Move | None = None,
        node_id: str = "",
        starts_first: bool = False,
    ) -> None:
        """Ask for an allocation in `previous`'s slot."""
        if self.version.job.runs_on_every_node:
            node_id = previous.node_id
        deployment_id = self.deployment_for(version, canary=kind == "canary")
        name, index = self.group.name, previous.index
        source = None if self.is_of_earlier_run(previous) else previous
        request = PlacementRequest(
            version,
            name,
            index,
            kind,
            node_id,
            source,
            replaces,
            reschedules,
            deployment_id,
            move,
            starts_first=starts_first,
        )
        self.builder.result.requests.append(request)
        self.work[kind] += 1
        self.in_flight += 1
        if kind == "migrate":
            self._moving.add(previous.id)
        is_rerun = self.is_finished(previous) and previous.desired_status == "run"
        if is_rerun and self.inputs.state.level >= 2:
            self.work["rerun"] += 1

    def is_of_earlier_run(self, previous: Allocation) -> bool:
        """Batch work starts over after a stop, so it must not find the old checkpoints."""
        if not (self._to_completion and self.group.ephemeral_disk.follows):
            return False
        return not previous.live and previous.job_revision < self._last_start

    def deployment_for(self, version: StoredJob, *, canary: bool) -> str:
        """The deployment that an allocation joins. Until promotion, only canaries do."""
        if version is not self.version or (self.rollout.canaries and not canary):
            return ""
        return self.rollout.deployment_id

    def retry(self, failed: Allocation, version: StoredJob, kind: str) -> None:
        """Replace it now, later or never. A new version of the job always gets a try at once."""
        policy, now = self.reschedule_policy, self.inputs.now
        if self.is_spent(failed):
            retry = None
        elif failed.force_reschedule or failed.job_revision != version.revision:
            retry = backoff.Retry(now, 0)
        else:
            retry = backoff.after_failure(self.inputs.state, policy, failed)
        if retry and retry.at <= now:
            is_new_code = version is self.version and self.differs(failed)
            history = () if is_new_code else backoff.history_with(policy, failed, now, retry.delay)
            self.request(failed, version, kind, Stop(failed.id, RESCHEDULED), history)
            return
        if failed.deployment_id == self.rollout.deployment_id:
            self.in_flight += 1
        if retry:
            self.builder.postpone(failed, retry.at, "alloc-failure")
        else:
            self.give_up(failed)

    @property
    def reschedule_policy(self) -> ReschedulePolicy:
        """A system job has no such block, and backs off as a service does by default."""
        return self.group.reschedule or ReschedulePolicy(unlimited=not self._to_completion)

    def refresh(self, allocations: list[Allocation]) -> Steps[None]:
        """Move allocations to the job's version, and into its deployment, without a restart."""
        for_canary = self.deployment_for(self.version, canary=True)
        for_other = self.deployment_for(self.version, canary=False)
        holds_back = self.rollout.canaries or self.rollout.halted
        revision, updates, at_risk, moving = self.version.revision, [], [], 0
        for part in parts(allocations):
            for each in part:
                deployment_id = for_canary if each.canary else for_other
                is_member = deployment_id and (each.canary or each.deployment_id == deployment_id)
                if holds_back and not is_member:
                    continue
                joins = deployment_id if deployment_id != each.deployment_id else ""
                if joins and self._risks_discovery(each):
                    at_risk.append(InPlaceUpdate(each.id, joins))
                    continue
                if joins or each.job_revision != revision:
                    updates.append(InPlaceUpdate(each.id, joins))
                elif each.id in self._moving:
                    moving += 1
                if deployment_id and (joins or not each.healthy):
                    self.in_flight += 1
            yield len(part)
        if at_risk and self.group.update:
            in_turn = at_risk[: max(self.group.update.max_parallel - self.in_flight, 0)]
            self.in_flight += len(in_turn)
            updates += in_turn
        self.builder.result.updates += updates
        self.work["in_place"] += len(updates)
        self.work["ignore"] += len(allocations) - len(updates) - moving

    def _risks_discovery(self, allocation: Allocation) -> bool:
        """A wrong check takes an instance out of the catalogue, so new checks go in turns."""
        if not any(each.passing for each in allocation.services):
            return False
        if allocation.job_revision not in self._has_other_checks:
            ran = self.version_of(allocation).job.group(allocation.group)
            is_changed = ran is not None and changes_checks(ran, self.group)
            self._has_other_checks[allocation.job_revision] = is_changed
        return self._has_other_checks[allocation.job_revision]

    def first_to_replace(self, most: int) -> Steps[list[Allocation]]:
        in_turn = yield from to_front(self.outdated, _is_out_of_service)
        return in_turn[:most]

    def update(self, old: Allocation, kind: str) -> None:
        self.request(old, self.version, kind, Stop(old.id, UPDATING))

    def roll(self, most: int, kind: str = "destructive") -> Steps[None]:
        """Replace up to `most` outdated allocations, as far as `max_parallel` allows."""
        if self.rollout.halted:
            most = 0
        elif self.rolls and self.group.update:
            most = min(most, self.group.update.max_parallel - self.in_flight)
        batch = (yield from self.first_to_replace(most)) if most > 0 else []
        yield from for_each(batch, lambda old: self.update(old, kind), DECIDE)
        self.work["ignore"] += len(self.outdated) - len(batch)
        for part in parts(self.outdated):
            self.builder.result.retiring.update([each.id for each in part])
            yield len(part)


def is_out_of_reach(allocation: Allocation) -> bool:
    """Whether it may run on unheard, and neither an operator nor a drain has given it up."""
    return allocation.client_status == "unknown" and not allocation.migrate


def _is_out_of_service(allocation: Allocation) -> bool:
    return allocation.client_status != "running" or allocation.healthy is False
