"""A cluster of one process: a leader with no log, and nodes on which everything works."""

from collections import defaultdict
from itertools import chain
from random import Random

from steppe_fsm import commands, drains, nodes
from steppe_fsm.apply import apply
from steppe_fsm.state import State
from steppe_fsm.table import Change
from steppe_model.allocation import Allocation, AllocationReport
from steppe_model.api.deployments import SteerDeploymentRequest
from steppe_model.base import JobKey, Timestamp
from steppe_model.errors import OverloadedError
from steppe_model.evaluation import Evaluation
from steppe_model.ids import new_id
from steppe_model.placement import PlacementMetrics
from steppe_scheduler.scheduler import Scheduler
from steppe_scheduler.waking import Waker

MAX_ROUNDS = 200_000  # a rollout or drain takes two for each of its batches


class Sandbox:
    """Deployments never reach their deadlines here: a revert would hide what cannot be placed."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.failures: dict[JobKey, dict[str, PlacementMetrics]] = {}  # of the latest evaluation
        self.evicted: list[Allocation] = []
        self._now = _latest_time(state)
        self._rng = Random(state.index)
        self._scheduler, self._waker = Scheduler(state), Waker(state)
        self._woken = {each.id for each in self._open_evaluations()}  # as under a new leader
        self._unreported: set[str] = set()
        self._unknown: set[str] = set()
        for allocation in state.allocs.values():
            self._watch(allocation)

    def new_id(self) -> str:
        return new_id(self._rng)

    def apply(self, command: commands.Command) -> commands.Result:
        entry = commands.Entry(command, self._now, self._rng.randbytes(8))
        result, changes = apply(self.state, self.state.index + 1, entry)
        self._observe(changes)
        return commands.decode_result(result).checked()

    def run(self) -> None:
        """Schedule, report and let time pass, until none of them would change anything."""
        for _ in range(MAX_ROUNDS):
            if not (self._schedule() or self._report() or self._skip_ahead()):
                return
        raise OverloadedError(f"The simulation has not come to rest in {MAX_ROUNDS:,} rounds.")

    def promote(self, job_key: JobKey) -> bool:
        """Whether the job had healthy canaries to promote."""
        deployment = self.state.latest_deployment(job_key)
        if deployment is None or deployment.status != "running":
            return False
        groups = deployment.groups.items()
        ready = tuple(name for name, each in groups if each.awaits_promotion and not each.lagging)
        if ready:
            request = SteerDeploymentRequest(deployment.id, "promote", ready)
            self.apply(commands.SteerDeployment(request))
        return bool(ready)

    def _observe(self, changes: list[Change]) -> None:
        if changes:
            self._scheduler.observe(changes)
            self._woken.update(self._waker.woken(changes))
        for change in changes:
            if change.table == "allocs":
                self._watch(change.new)
                if change.new.desired_status == "evict" and change.old.live:
                    self.evicted.append(change.new)

    def _watch(self, allocation: Allocation) -> None:
        if allocation.client_status == "unknown":
            self._unknown.add(allocation.id)
        else:
            self._unknown.discard(allocation.id)
        if _has_news(allocation):
            self._unreported.add(allocation.id)

    def _open_evaluations(self) -> list[Evaluation]:
        ids = chain.from_iterable(self.state.indexes.open_evals.values())
        return [self.state.evals[each] for each in ids]

    def _schedule(self) -> bool:
        ready = [
            each
            for each in self._open_evaluations()
            if (
                each.id in self._woken if each.status == "blocked" else each.wait_until <= self._now
            )
        ]
        for each in sorted(ready, key=lambda each: (-each.priority, each.create_index, each.id)):
            if not self.state.evals[each.id].ended:
                self._evaluate(self.state.evals[each.id])
        return bool(ready)

    def _evaluate(self, evaluation: Evaluation) -> None:
        self._woken.discard(evaluation.id)
        for plan in self._scheduler.plan(evaluation, self._now, self._rng.getrandbits(32)):
            refusal = self.apply(commands.ApplyPlan(plan)).refusal
            self._scheduler.release(plan)
            if refusal:
                self._woken.add(evaluation.id)
                return
            if plan.outcome:
                self.failures[evaluation.job_key] = plan.outcome.failures

    def _report(self) -> bool:
        by_node: dict[str, list[AllocationReport]] = defaultdict(list)
        for allocation in (self.state.allocs[each] for each in sorted(self._unreported)):
            if _has_news(allocation):
                by_node[allocation.node_id].append(_report_of(allocation))
        self._unreported.clear()
        for node_id, reports in by_node.items():  # those of a node that is not ready are ignored
            self.apply(commands.ReportAllocations(node_id, tuple(reports)))
        return bool(by_node)

    def _skip_ahead(self) -> bool:
        """To the next delayed evaluation, end of a drain or end of a disconnect, if any."""
        state = self.state
        deadlines = [(drains.due(state.nodes[n]), "nodes", n) for n in state.indexes.draining]
        deadlines += [
            (nodes.unknown_until(state, state.allocs[each]), "allocs", each)
            for each in self._unknown
        ]
        deadlines = [each for each in deadlines if each[0]]
        delays = [each.wait_until for each in self._open_evaluations() if each.status == "pending"]
        if not (deadlines or delays):
            return False
        self._now = max(self._now, min([at for at, _, _ in deadlines] + delays))
        for _, table, key in sorted(each for each in deadlines if each[0] <= self._now):
            self.apply(commands.Expire(table, key))
        return True


def _has_news(allocation: Allocation) -> bool:
    if allocation.ended:
        return False
    is_settled = allocation.client_status == "running" and allocation.healthy is not None
    return not (allocation.live and is_settled)


def _report_of(allocation: Allocation) -> AllocationReport:
    """What is wanted runs and is healthy, and never finishes. What is not has exited."""
    return AllocationReport(
        id=allocation.id,
        client_status="running" if allocation.live else "complete",
        task_states=allocation.task_states or {},
        healthy=True if allocation.live else None,
        deployment_id=allocation.deployment_id,
    )


def _latest_time(state: State) -> Timestamp:
    times = chain(
        (each.modify_time for each in state.allocs.values()),
        (each.modify_time for each in state.evals.values()),
        (each.status_time for each in state.nodes.values()),
    )
    return max(times, default=1)
