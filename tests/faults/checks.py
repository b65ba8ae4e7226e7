"""What must hold in a simulated cluster: after every entry, and once it has come to rest."""

from types import SimpleNamespace

from steppe_client.runner.health import policy_for
from steppe_client.runner.lifecycle import is_long_running
from steppe_server.access.identity import digest_of
from steppe_server.raft.replica import Signal
from tests.faults import quotas
from tests.faults.linearizability import first_impossible_call
from tests.faults.queues import check_turns
from tests.faults.virtual_loop import fail
from tests.faults.witness import Witness
from tests.scheduler.reference import check_job_constraints
from tests.support.guarantees import check_evictions
from tests.support.invariants import check_indexes, check_not_overbooked

REBUILD_EVERY = 50  # entries


class StateWitness(Witness):
    """Looks at the first replica to apply each entry."""

    def __init__(self, truth):
        super().__init__()
        self.truth = truth
        self.cluster_id = ""
        self.committed = Signal()
        self.dispatched = set()
        self.quota_use, self.quota_waits = None, set()
        self.silences = []  # the indexes at which a node was given up

    def watch(self, machine):
        """A new leader's first entry holds no command, so what it overwrites is only skipped."""
        apply, last = super().watch(machine).apply, 0

        def without_gaps(index, command):
            nonlocal last
            skipped = range(max(last, machine.state.index) + 1, index)
            if lost := [each for each in skipped if each in self.applied]:
                fail(f"committed entries were lost: {lost}")
            if index not in self.applied and index < next(reversed(self.applied), 0):
                fail(f"replicas applied different commands: the others had none at {index}")
            last = index
            return apply(index, command)

        machine.apply = without_gaps
        return machine

    def begin_another_log(self):
        self.applied, self.silences = {}, []

    def inspect(self, machine, index):
        state, known = machine.state, self.truth.ledger.placed
        self.committed.notify()
        self.cluster_id = self.cluster_id or state.cluster.id
        if state.cluster.id != self.cluster_id:
            return  # emptied, and not yet restored
        changed = []
        if state.allocs.index == index:
            changed = [each for each in state.allocs.values() if each.modify_index == index]
        # Only these nodes: another may have shrunk under its load.
        nodes = {it.node_id: state.nodes[it.node_id] for it in changed if it.id not in known}
        if nodes:
            try:
                check_not_overbooked(SimpleNamespace(nodes=nodes, node_allocs=state.node_allocs))
            except AssertionError as error:
                raise AssertionError(f"placed on a node that is overbooked: {error}") from None
            assert all(node.schedulable for node in nodes.values()), "placed on a closed node"
            if not state.cluster.restore:  # what it takes up was placed long before
                check_evictions(state, [each for each in changed if each.id not in known])
                check_turns(state, [each for each in changed if each.id not in known])
                check_job_constraints(state, [each for each in changed if each.id not in known])
        if state.quotas:
            self._follow_quota(
                state, any(it.create_index == index for it in changed if it.id not in known)
            )
        self.truth.applied(state, changed)
        if state.jobs.index == index:
            children = (each for each in state.jobs.values() if each.parent_id == "task")
            self.dispatched.update(each.job.id for each in children)
        if any(n.modify_index == index and n.status != "ready" for n in state.nodes.values()):
            self.silences.append(index)
        if index % REBUILD_EVERY == 0:
            check_indexes(state)

    def _follow_quota(self, state, has_placed):
        before, self.quota_use = self.quota_use, quotas.use_of(state)
        if has_placed:
            quotas.check_within_quota(state, before, self.quota_use)
        for each in state.evals.values():
            if each.blockage and any(failure.quota for failure in each.failures.values()):
                self.quota_waits.add(each.id)


def check_replicas(states):
    for state in states:
        for name, table in state.tables.items():
            assert table == states[0].tables[name], f"replicas differ in {name}"
        assert state.indexes == states[0].indexes, "replicas differ in their indexes"
    check_indexes(states[0])


def check_acknowledged(state, client):
    receipts = {key.partition("/")[2] for key in state.receipts}
    (token_id,) = state.tokens
    lost = [
        each
        for each in client.acknowledged
        if digest_of(f"{token_id}/{each}")[:16].hex() not in receipts
    ]
    assert not lost, f"acknowledged writes were lost: {lost}"


def check_histories(witness, workload):
    once = sorted(witness.dispatched) == sorted(workload.dispatched)
    assert once, "a dispatch did not happen exactly once"
    impossible = first_impossible_call(workload.history)
    assert impossible is None, f"the variable's history is not linearizable at {impossible}"


def waited_for_in_vain(state, site):
    """Retired nodes whose batch work would be waited for for an hour, but for an operator."""
    in_use = {host.node_id for host in site.in_use}
    unknown = (each for each in state.allocs.values() if each.client_status == "unknown")
    once = (each for each in unknown if _forbids_retries(state, each))
    return sorted({each.node_id for each in once} - in_use)


def _forbids_retries(state, allocation):
    job = state.version_of(allocation).job
    return job.type == "batch" and not job.group(allocation.group).reschedule.unlimited


def unrest(state, site):
    """Why the cluster is not yet at rest, if it is not."""
    if state.cluster.restore:
        return "the restore is not over"
    for evaluation in state.evals.values():
        stored = state.jobs.get(evaluation.job_key)
        is_held = stored and stored.is_held  # `shortfall` wants it over in the end
        if evaluation.status == "pending" and not is_held:
            return f"an evaluation of {evaluation.job_id} is pending"
    for node_id in dict.fromkeys(host.node_id for host in site.hosts):
        hosts = [host for host in site.in_use if host.node_id == node_id]
        if len(hosts) > 1:
            return f"two agents run as {node_id}"
        if why := _unrest_of_node(state, node_id, hosts[0] if hosts else None):
            return why
    return None


def _unrest_of_node(state, node_id, host):
    stored = state.nodes.get(node_id)
    if bool(host) != bool(stored and stored.status == "ready"):
        return f"{node_id} is {stored and stored.status}"
    if host and stored.facts != host.facts:
        return f"{node_id} has other facts"
    allocations, wanted = state.node_allocs(node_id), []
    for each in allocations:
        job = state.version_of(each).job
        is_settled = each.live and each.client_status == "running" and not job.runs_to_completion
        if not each.ended and not is_settled:
            return f"{each.name} {each.id} is {each.client_status}"
        if each.live and host and host.agent and _is_being_ended(host, each.id):
            return f"{each.name} {each.id} is being ended by its node"
        if each.live and each.awaits_handover:
            return f"{each.name} {each.id} has yet to take over"
        if each.live and (each.restart_stage == "restarting" or _is_told_to_restart(each)):
            return f"{each.name} {each.id} restarts for a template"
        if each.live:
            group = job.group(each.group)
            if each.healthy is None and policy_for(each, group):
                return f"{each.name} {each.id} is not yet judged"
            wanted += [(each.id, task.name) for task in group.tasks if is_long_running(task)]
    running = [(run.alloc.id, run.task.name) for run in (host.runs() if host else ())]
    if odd := sorted(set(wanted) ^ set(running)):
        return f"{node_id} does not run what the servers want: {odd}"
    return None


def _is_told_to_restart(allocation):
    return allocation.restart_stage == "waiting" and allocation.has_restart_turn


def _is_being_ended(host, alloc_id):
    known = host.agent.machine.state.allocations.get(alloc_id)
    return bool(known and (known.record.stop or known.phase == "stopping"))


def shortfall(state):
    """Which job lacks what it asks for, on a cluster with room for all."""
    for stored in state.jobs.values():
        job, allocations = stored.job, state.job_allocs(stored.key)
        live, count = [each for each in allocations if each.live], job.groups[0].count
        if stored.stop or job.launches_children:
            count = 0
        elif job.runs_to_completion:
            if stored.status != "dead":
                return f"batch job {job.id} is {stored.status}"
            count = 0
        elif job.runs_on_every_node:
            count = sum(node.schedulable for node in state.nodes.values())
        if len(live) != count:
            return f"{job.id} has {len(live)} allocations, not {count}"
        if len({each.node_id if job.runs_on_every_node else each.index for each in live}) < count:
            return f"{job.id} has one allocation twice"
        if any(each.job_revision != stored.revision for each in live):
            return f"{job.id} runs an old version"
        if any(each.active for each in state.job_deployments(stored.key)):
            return f"the deployment of {job.id} is not over"
    orphans = [
        each.name for each in state.allocs.values() if each.live and each.job_key not in state.jobs
    ]
    return f"{orphans} outlived their job" if orphans else None
