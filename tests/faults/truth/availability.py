"""Moves start before they stop, and the restarts that templates cause take turns."""

from steppe_client.runner.template_restarts import REASON
from steppe_fsm.handlers.batch import MIGRATING
from steppe_fsm.handlers.handovers import REPLACED
from steppe_model.spec.overlap import why_no_overlap
from tests.faults.virtual_loop import fail
from tests.support.invariants import check_handovers

STOPS_FIRST = "a serving instance is stopped before its replacement is healthy"
TOO_MANY_TURNS = "more template restarts than max_parallel are under way"
NOT_HALTED = "a template restart begins after another has failed"
OUT_OF_TURN = "a serving instance restarts for a template without its turn"


class AvailabilityTruth:
    def __init__(self):
        self._before = {}  # each allocation as the last entry left it
        self._had_turn = set()
        self._may_stop_first = set()  # a plan may have seen them starting, or forced off
        self.handovers = self.turns = 0

    def applied(self, state, changed):
        before = {each.id: self._before.get(each.id) for each in changed}
        self._before |= {each.id: each for each in changed}
        starting = (it.id for it in changed if it.migrate and it.client_status != "running")
        self._may_stop_first.update(starting)
        if state.cluster.restore:
            return
        for node_id in state.indexes.draining:
            if state.nodes[node_id].drain.deadline < 0:
                self._may_stop_first.update(each.id for each in state.node_allocs(node_id))
        for each in changed:
            old = before[each.id]
            if old and old.live and each.desired_description in (MIGRATING, REPLACED):
                self._check_stop(state, each)
            if old and each.has_restart_turn and old.restart_turn != each.restart_turn:
                self._check_turn(state, each)
        if changed:
            check_handovers(state)

    def _check_stop(self, state, stopped):
        if stopped.job_key not in state.jobs:
            return  # purged, which stops its replacement too
        version, latest = state.version_of(stopped).job, state.jobs[stopped.job_key].job
        groups = [(job, job.group(stopped.group)) for job in (version, latest)]
        if any(group is None or why_no_overlap(job, group) for job, group in groups):
            return
        serves = stopped.client_status == "running" and stopped.healthy is not False
        if stopped.canary or stopped.id in self._may_stop_first or not serves:
            return
        replacement = state.allocs.get(stopped.next_id)
        group = groups[1][1]
        has_others = group.count > group.migrate.max_parallel
        if replacement and has_others and state.namespaces[stopped.namespace].quota:
            return  # a full quota has no room for two copies
        if not (replacement and replacement.healthy and replacement.client_status == "running"):
            fail(f"{STOPS_FIRST}: {stopped.name} {stopped.id[:8]}")
        self.handovers += 1

    def _check_turn(self, state, allocation):
        limit = state.jobs[allocation.job_key].job.group(allocation.group).update.max_parallel
        peers = [it for it in state.job_allocs(allocation.job_key) if it.group == allocation.group]
        if limit and any(each.restart_stage == "failed" for each in peers):
            fail(f"{NOT_HALTED}: {allocation.name}")
        if 0 < limit < sum(each.present and each.has_restart_turn for each in peers):
            fail(f"{TOO_MANY_TURNS}: {allocation.name}")
        self._had_turn.add(allocation.id)
        self.turns += 1

    def interrupting(self, run):
        alloc = run.host.agent.machine.get(run.alloc.id)
        if alloc.tasks[run.task.name].record.restart != REASON or not alloc.checks_pass:
            return
        if alloc.group.update.max_parallel and run.alloc.id not in self._had_turn:
            fail(f"{OUT_OF_TURN}: {run}")
