"""A cluster of one process: a leader with no log, and nodes on which everything works."""

from collections import defaultdict
from itertools import chain
from random import Random

from steppe_fsm import arguments, commands
from steppe_fsm.apply import apply
from steppe_fsm.handlers import disks, drains, handovers, nodes
from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change
from steppe_model.base import JobKey, Timestamp
from steppe_model.errors import OverloadedError
from steppe_model.ids import new_id
from steppe_model.state.allocation import Allocation, AllocationReport, TaskState
from steppe_model.state.placement import PlacementMetrics
from steppe_scheduler.admission.admit import Hold, admit
from steppe_scheduler.simulation.leader import Leader

MAX_ROUNDS = 200_000  # a rollout or drain takes two for each of its batches


class Sandbox(Leader):
    """Deployments never reach their deadlines here: a revert would hide what cannot be placed."""

    def __init__(self, state: State) -> None:
        super().__init__(state, _latest_time(state), Random(state.index))
        self.failures: dict[JobKey, dict[str, PlacementMetrics]] = {}  # of the latest evaluation
        self.woken = dict.fromkeys(each.id for each in self.open_evals())  # to fill `failures`
        self.evicted: list[Allocation] = []
        self._unreported: set[str] = set()
        self._due_at: dict[str, Timestamp] = {}  # by allocation
        for allocation in state.allocs.values():
            self._watch(allocation)

    def new_id(self) -> str:
        return new_id(self.rng)

    def apply(self, command: commands.Command) -> commands.Result:
        entry = commands.Entry(command, self.now, self.rng.randbytes(8))
        result, changes = apply(self.state, self.state.index + 1, entry)
        if changes:
            self.observe(changes)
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
            request = arguments.SteerDeployment(deployment.id, "promote", ready)
            self.apply(commands.SteerDeployment(request))
        return bool(ready)

    def observe(self, changes: list[Change]) -> None:
        super().observe(changes)
        for change in changes:
            if change.table == "allocs":
                self._watch(change.new)
                if change.new.desired_status == "evict" and change.old.live:
                    self.evicted.append(change.new)

    def _watch(self, allocation: Allocation) -> None:
        if at := handovers.due(allocation) or nodes.unknown_until(self.state, allocation):
            self._due_at[allocation.id] = at
        else:
            self._due_at.pop(allocation.id, None)
        if _has_news(allocation):
            self._unreported.add(allocation.id)

    def _schedule(self) -> bool:
        ready = self.ready_evals()
        for evaluation in (self.state.evals[each.id] for each in ready):
            if not evaluation.ended and (outcome := self.evaluate(evaluation)):
                self.failures[evaluation.job_key] = outcome.failures
        return bool(ready)

    def _report(self) -> bool:
        by_node: dict[str, list[AllocationReport]] = defaultdict(list)
        for allocation in (self.state.allocs[each] for each in sorted(self._unreported)):
            if _has_news(allocation):
                by_node[allocation.node_id].append(self._report_of(allocation))
        self._unreported.clear()
        for node_id, reports in by_node.items():  # those of a node that is not ready are ignored
            self.apply(commands.ReportAllocations(node_id, tuple(reports)))
        return bool(by_node)

    def _report_of(self, allocation: Allocation) -> AllocationReport:
        """What is wanted runs and is healthy, and never finishes. What is not has exited."""
        state, live = self.state, allocation.live
        task_states = allocation.task_states
        if live and not allocation.started and state.version_of(allocation).job.type == "batch":
            running = TaskState("running", started_at=self.now)  # it may not start twice
            task_states = dict.fromkeys(allocation.grant.tasks, running)
        disk_ready = live and state.level >= 2 and disks.disk_of(state, allocation).follows
        return AllocationReport(
            id=allocation.id,
            client_status="running" if live else "complete",
            task_states=task_states,
            healthy=True if live else None,
            deployment_id=allocation.deployment_id,
            disk_ready=disk_ready,
        )

    def _skip_ahead(self) -> bool:
        """To the next delayed evaluation, handover, or end of a drain or a disconnect, if any."""
        state = self.state
        deadlines = [(drains.due(state.nodes[n]), "nodes", n) for n in state.indexes.draining]
        deadlines += [(at, "allocs", each) for each, at in self._due_at.items()]
        deadlines = [each for each in deadlines if each[0]]
        verdicts = [admit(state, each, self.now) for each in self.open_evals()]
        delays = [each.until for each in verdicts if isinstance(each, Hold) and each.until]
        if not (deadlines or delays):
            return False
        self.now = max(self.now, min([at for at, _, _ in deadlines] + delays))
        for _, table, key in sorted(each for each in deadlines if each[0] <= self.now):
            self.apply(commands.Expire(table, key))
        return True


def _has_news(allocation: Allocation) -> bool:
    if allocation.ended:
        return False
    is_settled = allocation.client_status == "running" and allocation.healthy is not None
    return not (allocation.live and is_settled)


def _latest_time(state: State) -> Timestamp:
    times = chain(
        (each.modify_time for each in state.allocs.values()),
        (each.modify_time for each in state.evals.values()),
        (each.status_time for each in state.nodes.values()),
    )
    return max(times, default=1)
