"""A group of a system or sysbatch job: one slot on each node that suits it."""

import math
from functools import cached_property
from operator import attrgetter

from steppe_fsm.handlers.batch import MIGRATING
from steppe_model.spec.job import Group, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_scheduler.budget import ASSIGN, DECIDE
from steppe_scheduler.reconcile.builder import NODE_UNSUITED, SCALED_DOWN
from steppe_scheduler.reconcile.group import GroupReconciler, RolloutState
from steppe_scheduler.reconcile.inputs import ReconcileInputs
from steppe_scheduler.reconcile.result import PlacementRequest
from steppe_scheduler.resources.demand import Demand
from steppe_scheduler.slicing import Steps, for_each, parts, select


class SystemReconciler(GroupReconciler):
    def __init__(self, inputs: ReconcileInputs, group: Group) -> None:
        super().__init__(inputs, group)
        self._failed: list[Allocation] = []
        self._latest: dict[str, Allocation] = {}  # by node
        self._empty: list[str] = []
        self._finished: list[Allocation] = []

    def classify(self, allocations: list[Allocation]) -> Steps[None]:
        yield from for_each(allocations, self._note, 1)
        queries, group = self.inputs.queries, self.group
        candidates = set(queries.candidates(self.version, group.name) if group.count else ())
        yield len(candidates)
        members = yield from select(allocations, self._is_member)
        holders = yield from self.one_per_slot(members, attrgetter("node_id"))
        for part in parts(sorted(holders)):
            for node_id in part:
                if self._keeps_slot(holders[node_id], node_id in candidates):
                    candidates.discard(node_id)
            yield len(part)
        self._empty = sorted(candidates)

    def _note(self, allocation: Allocation) -> None:
        """A replacement that yielded to a late success names it as its next."""
        if not allocation.next_id or allocation.node_id not in self._latest:
            self._latest[allocation.node_id] = allocation

    def _is_member(self, allocation: Allocation) -> bool:
        is_wanted = allocation.desired_status == "run" and allocation.client_status != "lost"
        return is_wanted and not self.is_past(allocation)

    def _keeps_slot(self, holder: Allocation, replaceable: bool) -> bool:
        if holder.ended:
            if self.is_finished(holder):
                self._finished.append(holder)
            elif replaceable:
                self._failed.append(holder)
        elif reason := self._reason_to_stop(holder, replaceable):
            self.builder.stop(holder, reason)
            return False
        elif holder.client_status == "unknown":
            self.work["ignore"] += 1
        elif not self.differs(holder) and (replaceable or self._understands(holder.node_id)):
            self.current.append(holder)
        elif replaceable:
            self.outdated.append(holder)
        else:
            self.work["ignore"] += 1  # its node takes no new work, so the old version stays for now
        return True

    def _understands(self, node_id: str) -> bool:
        return self.inputs.queries.understands(self.version, self.group.name, node_id)

    def _reason_to_stop(self, live: Allocation, is_candidate: bool) -> str:
        if not self.group.count:
            return SCALED_DOWN
        if live.migrate:
            return MIGRATING
        return "" if is_candidate or self.suits(live.node_id) else NODE_UNSUITED

    @property
    def total(self) -> int:
        return len(self.current) + len(self.outdated) + len(self._failed) + len(self._empty)

    def canaries_wanted(self, so_far: int | None) -> int:
        """A node has room for only one, so `canary` is the percentage of nodes that go first."""
        if so_far is not None:
            possible = self.total - sum(not each.canary for each in self.current)
            return min(so_far, max(possible, 1))
        if self.group.update is None or not self.is_untried:
            return 0
        return min(self.total, math.ceil(self.total * self.group.update.canary / 100))

    def act(self, rollout: RolloutState) -> Steps[None]:
        self.rollout = rollout
        yield from self.refresh(self.current)
        yield from self.carry_over(self._finished)
        missing = 0
        if rollout.canaries and not rollout.halted:
            missing = rollout.canaries - sum(each.canary for each in self.current)
        for each in sorted(self._failed, key=lambda failed: not failed.canary):
            if missing > 0:
                missing -= 1
                self.retry(each, self.version, "canary")
            else:
                self.retry(each, self._version_on(each.node_id, each), "place")
            yield DECIDE
        vacated = map(self._latest.get, self._empty[max(missing, 0) :])
        yield from self.recall(list(filter(None, vacated)))
        for node_id in self._empty:
            self._occupy(node_id, canary=missing > 0)
            missing -= 1
            yield DECIDE
        if rollout.canaries:
            yield from self.roll(missing, "canary")
        else:
            yield from self.roll(len(self.outdated))

    def settle_disks(self, allocations: list[Allocation]) -> Steps[None]:
        """A node that is drained, down or unsuited may take the group again, so its disk stays."""
        done = {each.node_id for each in self._finished}
        for part in parts(allocations):
            for each in part:
                if not each.disk_left and (each.node_id in done or not self.group.count):
                    self.builder.disks.release(each)
            yield len(part)

    def first_to_replace(self, most: int) -> Steps[list[Allocation]]:
        """A node with no room for the new version goes last, so that it holds up no other."""
        if not self.rolls:
            return (yield from super().first_to_replace(most))
        fitting: list[Allocation] = []
        too_full: list[Allocation] = []
        for each in (yield from super().first_to_replace(len(self.outdated))):
            if self._has_room(each):
                fitting.append(each)
            else:
                too_full.append(each)
            yield ASSIGN
            if len(fitting) == most:
                break
        return (fitting + too_full)[:most]

    @cached_property
    def _demand(self) -> Demand:
        return Demand(self.group, oversubscribe=False)

    def _has_room(self, previous: Allocation) -> bool:
        state = self.inputs.state
        node, now = state.nodes.get(previous.node_id), state.allocs.get(previous.id)
        if node is None:
            return False
        return self._demand.fits(node, state.node_usage(node.id), [now] if now else [])

    def _occupy(self, node_id: str, *, canary: bool) -> None:
        kind = "canary" if canary else "place"
        previous = self._latest.get(node_id)
        if previous and self.awaits_report(previous):
            return
        version = self.version if canary else self._version_on(node_id, previous)
        if previous:
            self.request(previous, version, kind)
            if self.outdated and not self._has_room(previous):
                self.in_flight -= 1  # it may wait for long, and the rollout need not
            return
        deployment_id = self.deployment_for(version, canary=canary)
        request = PlacementRequest(
            version, self.group.name, 0, kind, node_id, deployment_id=deployment_id
        )
        self.builder.result.requests.append(request)
        self.work[kind] += 1

    def _version_on(self, node_id: str, previous: Allocation | None) -> StoredJob:
        version = self.version_after(previous)
        if version is self.version or self.inputs.queries.matches(
            version, self.group.name, node_id
        ):
            return version
        return self.version
