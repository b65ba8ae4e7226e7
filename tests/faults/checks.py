"""What must hold in a simulated cluster: after every entry, and once it has come to rest."""

import types

from tests.faults.linearizability import first_impossible_call
from tests.faults.witness import Witness
from tests.support.invariants import check_indexes, check_not_overbooked

REBUILD_EVERY = 50  # entries


class StateWitness(Witness):
    """Looks at the first replica to apply each entry."""

    def __init__(self):
        super().__init__()
        self.known_allocations = set()
        self.silences = []  # the indexes at which a node was given up

    def inspect(self, machine, index):
        state = machine.state
        if state.allocs.index == index:
            placed = [key for key in state.allocs if key not in self.known_allocations]
            self.known_allocations.update(placed)
            # Only these nodes: another may have shrunk under its load.
            nodes = {state.allocs[key].node_id: None for key in placed}
            nodes = {key: state.nodes[key] for key in nodes}
            check_not_overbooked(types.SimpleNamespace(nodes=nodes, node_allocs=state.node_allocs))
            assert all(node.schedulable for node in nodes.values()), "placed on a closed node"
        if any(n.modify_index == index and n.status != "ready" for n in state.nodes.values()):
            self.silences.append(index)
        if index % REBUILD_EVERY == 0:
            check_indexes(state)


def check_replicas(states):
    for state in states:
        for name, table in state.tables.items():
            assert table == states[0].tables[name], f"replicas differ in {name}"
        assert state.indexes == states[0].indexes, "replicas differ in their indexes"
    check_indexes(states[0])


def check_acknowledged(state, workload):
    receipts = {key.partition("/")[2] for key in state.receipts}
    lost = [each for each in workload.client.acknowledged if each not in receipts]
    assert not lost, f"acknowledged writes were lost: {lost}"
    children = [each.job.id for each in state.jobs.values() if each.parent_id == "task"]
    assert sorted(children) == sorted(workload.dispatched), "a dispatch did not happen exactly once"
    impossible = first_impossible_call(workload.history)
    assert impossible is None, f"the variable's history is not linearizable at {impossible}"


def unrest(state, nodes):
    """Why the cluster is not yet at rest, if it is not."""
    for evaluation in state.evals.values():
        if evaluation.status == "pending":
            return f"an evaluation of {evaluation.job_id} is pending"
    for node in nodes:
        stored = state.nodes.get(node.name)
        if node.online != bool(stored and stored.status == "ready"):
            return f"{node.name} is {stored and stored.status}"
        allocations = state.node_allocs(node.name)
        live = sorted(each.id for each in allocations if each.live)
        if live != (sorted(node.running()) if node.online else []):
            return f"{node.name} does not run what the servers want"
        if node.online and stored.facts != node.facts:
            return f"{node.name} has other facts"
        for each in allocations:
            is_batch = state.version_of(each).job.runs_to_completion
            if not each.ended and (is_batch or each.client_status != "running" or not each.live):
                return f"{each.name} is {each.client_status}"
            if each.live and each.healthy is None:
                return f"{each.name} is not yet judged"
    return None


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
