"""A group of a system or sysbatch job: one place on each node that suits it."""

from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from random import Random

from steppe_fsm.usage import refusal, would_hold
from steppe_model.allocation import Allocation
from steppe_model.job import Group, StoredJob
from steppe_scheduler.fitting.demand import Demand
from steppe_scheduler.intent import Want
from steppe_scheduler.reconcile.draft import MIGRATING, NODE_UNSUITED, NOT_NEEDED
from steppe_scheduler.reconcile.roster import Roster, Scope, Stage


class Daemons(Roster):
    def __init__(self, scope: Scope, group: Group, allocations: list[Allocation]) -> None:
        """`allocations` come oldest first."""
        super().__init__(scope, group)
        self._failed: list[Allocation] = []
        self._latest = {each.node_id: each for each in allocations}
        candidates = set(scope.fleet.candidates(self.version, group.name) if group.count else ())
        members = [
            each
            for each in allocations
            if each.desired_status == "run"
            and each.client_status != "lost"
            and not self.is_past(each)
        ]
        holders = self.one_per_place(members, attrgetter("node_id"))
        held = {
            node_id
            for node_id, holder in sorted(holders.items())
            if self._keeps_place(holder, node_id in candidates)
        }
        self._empty = sorted(candidates - held)

    def _keeps_place(self, holder: Allocation, replaceable: bool) -> bool:
        if holder.ended:
            if replaceable and not self.is_finished(holder):
                self._failed.append(holder)
        elif reason := self._reason_to_stop(holder, replaceable):
            self.draft.stop(holder, reason)
            return False
        elif holder.client_status == "unknown":
            self.work["ignore"] += 1
        elif not self.differs(holder):
            self.current.append(holder)
        elif replaceable:
            self.outdated.append(holder)
        else:
            self.work["ignore"] += 1  # its node takes no new work, so the old version stays for now
        return True

    def _reason_to_stop(self, live: Allocation, is_candidate: bool) -> str:
        if not self.group.count:
            return NOT_NEEDED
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
        return min(self.total, -(-self.total * self.group.update.canary // 100))

    def act(self, stage: Stage) -> None:
        self.stage = stage
        self.refresh(self.current)
        missing = 0 if stage.halted else stage.canaries - sum(each.canary for each in self.current)
        for each in sorted(self._failed, key=lambda failed: not failed.canary):
            if missing > 0:
                missing -= 1
                self.retry(each, self.version, "canary")
            else:
                self.retry(each, self._version_on(each.node_id, each), "place")
        self.recall(filter(None, map(self._latest.get, self._empty[max(missing, 0) :])))
        for node_id in self._empty:
            self._occupy(node_id, canary=missing > 0)
            missing -= 1
        if stage.canaries:
            self.roll(missing, "canary")
        else:
            self.roll(len(self.outdated))

    def replacement_order(self) -> Iterator[Allocation]:
        """A node with no room for the new version goes last, so that it holds up no other."""
        cramped = []
        for each in super().replacement_order():
            if not self.rolls or self._has_room(each):
                yield each
            else:
                cramped.append(each)
        yield from cramped

    @cached_property
    def _demand(self) -> Demand:
        return Demand(self.group, oversubscribe=False)

    def _has_room(self, previous: Allocation) -> bool:
        state = self.scope.state
        node = state.nodes[previous.node_id]
        usage = would_hold(state.node_usage(node.id), [previous])
        grant = self._demand.assign(node, usage, (), Random(0))
        return not isinstance(grant, str) and refusal(node.facts, usage, grant) is None

    def _occupy(self, node_id: str, *, canary: bool) -> None:
        kind = "canary" if canary else "place"
        previous = self._latest.get(node_id)
        version = self.version if canary else self._version_on(node_id, previous)
        if previous:
            self.want(previous, version, kind)
            if self.outdated and not self._has_room(previous):
                self.in_flight -= 1  # it may wait for long, and the rollout need not
            return
        enrolled = self.enrolment(version, canary=canary)
        want = Want(version, self.group.name, 0, kind, node_id, deployment_id=enrolled)
        self.draft.intent.wants.append(want)
        self.work[kind] += 1

    def _version_on(self, node_id: str, previous: Allocation | None) -> StoredJob:
        version = self.version_after(previous)
        if version is self.version or self.scope.fleet.matches(version, self.group.name, node_id):
            return version
        return self.version
