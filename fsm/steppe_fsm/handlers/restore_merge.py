"""Merges into a restored state the allocations and job versions from after its snapshot."""

from msgspec.structs import replace

from steppe_fsm.commands import CatchUp, ReportAllocations, TakeAllocations, TakeVersion
from steppe_fsm.handlers import allocations
from steppe_fsm.handlers.identities import holder
from steppe_fsm.store.indexes import version_key
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.errors import UnavailableError
from steppe_model.spec.job import StoredJob
from steppe_model.spec.updates import same
from steppe_model.state.allocation import Allocation, AllocationReport, TaskState
from steppe_model.state.cluster import NodePool

GONE = "alloc ended after the snapshot was saved, and how is not known"
MAX_RENUMBERED = 100  # versions of one job
_STOP = ("desired_status", "desired_description", "migrate", "no_shutdown_delay", "stop_within")
_REPORTED = (
    *("client_status", "client_description", "task_states", "services", "disconnected_at"),
    *("succeeded", "disk_ready", "disk_left", "gang_ready", "gang_started"),
    *("template_restart", "restart_turn", "restart_halted_by", "out_of_service"),
)


def is_behind(state: State, node_id: str) -> bool:
    """Whether a restore still waits to hear what the node has."""
    restore, secret = state.cluster.restore, state.secrets.get(node_id)
    return bool(restore and restore.listening and secret and secret.caught_up != restore.index)


def is_later(state: State, allocation: Allocation) -> bool:
    """Whether it was placed after the snapshot. An older one that it lacks had been collected."""
    restore = state.cluster.restore
    return restore is not None and (
        allocation.create_index > restore.snapshot_index
        or allocation.create_time > restore.snapshot_time
    )


def find_version(state: State, version: StoredJob) -> StoredJob | None:
    """The state's copy of it. Revisions say nothing, since two logs can give out the same."""
    for revision in sorted(state.indexes.revisions.members(version.key)):
        kept = state.versions[*version.key, revision]
        if (kept.version, kept.submit_time) != (version.version, version.submit_time):
            continue
        # What one node has offered must never reach another that runs something else.
        if not kept.from_node or (same(kept.job, version.job) and kept.payload == version.payload):
            return kept
    return None


def has_use_for(state: State, version: StoredJob) -> bool:
    """Whether it is a version of one of the snapshot's jobs, or a launch of one."""
    if version.stop or version.job.launches_children:
        return False
    current = state.jobs.get(version.key)
    if current is None:
        return _is_launch(state, version)
    if current.stop or current.job.launches_children or current.job.type != version.job.type:
        return False
    return not current.from_node or find_version(state, version) is not None


def _is_launch(state: State, version: StoredJob) -> bool:
    parent = state.jobs.get((version.job.namespace, version.parent_id))
    if parent is None or not parent.job.launches_children:
        return False
    return version.job.id.startswith(f"{parent.job.id}/") and version.job.type == parent.job.type


def within_job(state: State, allocation: Allocation) -> Allocation:
    """Without links to other jobs' allocations, whose disks such a link would open."""

    def is_own(alloc_id: str) -> bool:
        other = state.allocs.get(alloc_id)
        is_related = other is None or other.job_key == allocation.job_key
        return is_related and alloc_id != allocation.id

    return replace(
        allocation,
        previous_id=allocation.previous_id if is_own(allocation.previous_id) else "",
        predecessors=tuple(filter(is_own, allocation.predecessors)),
    )


# From the nodes


def _check_listening(tx: Transaction, node_id: str, instance: str) -> None:
    if holder(tx.state, node_id) != instance or not is_behind(tx.state, node_id):
        raise UnavailableError("the servers no longer wait for this node's allocations")
    if tx.state.nodes[node_id].status != "ready":
        raise UnavailableError("the node was given up and must register again")


def take_version(tx: Transaction, command: TakeVersion) -> None:
    _check_listening(tx, command.node_id, command.instance)
    state, offered = tx.state, command.version
    if find_version(state, offered) or not has_use_for(state, offered):
        return
    current = state.jobs.get(offered.key)
    version = StoredJob(
        job=offered.job,
        version=offered.version,
        revision=tx.index,
        submit_time=offered.submit_time,
        parent_id=current.parent_id if current else offered.parent_id,
        dispatched=offered.dispatched,
        payload=offered.payload,
        idempotency_token=offered.idempotency_token,
        create_index=current.create_index if current else tx.index,
        modify_index=tx.index,
        from_node=True,
    )
    tx.put(state.versions, version)
    if current is None:
        tx.put(state.jobs, version)


def take_allocations(tx: Transaction, command: TakeAllocations) -> None:
    _check_listening(tx, command.node_id, command.instance)
    state = tx.state
    if any(version_key(each) not in state.versions for each in command.allocations):
        raise UnavailableError("a job has changed while the node offered its allocations")
    reports = []
    for offered in command.allocations:
        if known := state.allocs.get(offered.id):
            if known.node_id == command.node_id:
                _take_desired_state(tx, known, offered)
            continue
        # As placed; its report then has the consequences that any has.
        placed = replace(offered, node_id=command.node_id, client_status="pending", succeeded=False)
        _add(tx, replace(placed, services=()))
        reports.append(
            AllocationReport(
                offered.id,
                offered.client_status,
                offered.client_description,
                offered.task_states,
                services=offered.services,
                succeeded=offered.succeeded,
                gang_ready=offered.gang_ready,
                template_restart=offered.template_restart,
                out_of_service=offered.out_of_service,
            )
        )
    allocations.report(tx, ReportAllocations(command.node_id, tuple(reports)))


def catch_up(tx: Transaction, command: CatchUp) -> None:
    _check_listening(tx, command.node_id, command.instance)
    for alloc_id in command.missing:
        allocation = tx.state.allocs.get(alloc_id)
        if allocation and allocation.node_id == command.node_id:
            _mark_gone(tx, allocation)
    _mark_caught_up(tx, command.node_id)


# From the state that the snapshot replaces


def carry_over(tx: Transaction, present: State) -> set[str]:
    """Returns the nodes that `present` could speak for."""
    state = tx.state
    carried = set()
    for node_id in sorted(present.nodes):
        if _carry_node(tx, present, node_id):
            carried.add(node_id)
    for allocation in list(state.allocs.values()):
        if allocation.node_id in carried and allocation.id not in present.allocs:
            _mark_gone(tx, allocation)
    for allocation in present.allocs.values():
        if allocation.node_id not in carried:
            continue
        if known := state.allocs.get(allocation.id):
            if known != allocation:
                _carry_status(tx, known, allocation)
        elif is_later(state, allocation):
            version = _carry_version(tx, present, present.version_of(allocation))
            if version:
                _add(tx, replace(allocation, job_revision=version.revision))
    return carried


def _carry_node(tx: Transaction, present: State, node_id: str) -> bool:
    state, node, secret = tx.state, present.nodes[node_id], present.secrets[node_id]
    if is_behind(present, node_id):
        return False
    if known := state.nodes.get(node_id):
        if state.secrets[node_id].digest != secret.digest:
            return False
        if known.status != node.status:
            tx.update_node(known, status=node.status, status_time=node.status_time)
    elif present.cluster.id == state.cluster.id:
        if (pool := node.facts.pool) not in state.pools:
            tx.put(state.pools, NodePool(pool, create_index=tx.index, modify_index=tx.index))
        tx.update_node(node)
    else:
        return False
    tx.put(state.secrets, secret)
    _mark_caught_up(tx, node_id)
    return True


def _carry_version(tx: Transaction, present: State, version: StoredJob) -> StoredJob | None:
    state, key = tx.state, version.key
    if key not in state.jobs and key in present.jobs and _is_launch(state, version):
        for revision in sorted(present.indexes.revisions.members(key)):
            tx.put(state.versions, present.versions[*key, revision])
        tx.put(state.jobs, replace(present.jobs[key], modify_index=tx.index))
    if key not in state.jobs:
        return None
    if found := find_version(state, version):
        return found
    if not has_use_for(state, version):
        return None
    # Its own revision is taken, or too low, only if the snapshot is from another log.
    current = state.jobs[key]
    for revision in (version.revision, *range(tx.index, current.revision, -1)[:MAX_RENUMBERED]):
        if revision > current.revision and (*key, revision) not in state.versions:
            renumbered = replace(version, revision=revision, create_index=current.create_index)
            return tx.put(state.versions, replace(renumbered, stable=False, tag=None))
    return None


def _carry_status(tx: Transaction, known: Allocation, latest: Allocation) -> None:
    if known.client_status not in ("complete", "failed"):
        fields = {name: getattr(latest, name) for name in _REPORTED}
        if latest.deployment_id == known.deployment_id:
            fields |= {"healthy": latest.healthy, "health_time": latest.health_time}
        if any(getattr(known, name) != value for name, value in fields.items()):
            known = tx.update_alloc(known, **fields)
    _take_desired_state(tx, known, latest)


# From either


def _add(tx: Transaction, allocation: Allocation) -> None:
    deployment = tx.state.deployments.get(allocation.deployment_id)
    is_member = deployment is not None and deployment.job_key == allocation.job_key
    tx.instruct_alloc(
        within_job(tx.state, allocation),
        create_index=tx.index,
        deployment_id=allocation.deployment_id if is_member else "",
        followup_eval_id="",
    )


def _take_desired_state(tx: Transaction, known: Allocation, latest: Allocation) -> None:
    """A stop cannot be taken back, nor can giving up a disk."""
    has_finished = known.client_status == "complete" and (
        tx.state.version_of(known).job.runs_to_completion
    )
    if known.desired_status == "run" and latest.desired_status != "run" and not has_finished:
        known = tx.instruct_alloc(known, **{name: getattr(latest, name) for name in _STOP})
    if latest.disk_released and not (known.disk_released or known.live):
        tx.instruct_alloc(known, disk_released=True, disk_left=False)


def _mark_gone(tx: Transaction, allocation: Allocation) -> None:
    """Its node no longer has it, and must not take it for new work."""
    if not allocation.ended:
        tx.instruct_alloc(
            allocation,
            desired_status="stop",
            desired_description=GONE,
            client_status="lost",
            client_description=GONE,
            task_states={
                name: replace(allocation.task_states.get(name, TaskState()), state="dead")
                for name in allocation.grant.tasks
            },
            services=(),
            disconnected_at=0,
        )


def _mark_caught_up(tx: Transaction, node_id: str) -> None:
    restore = tx.state.cluster.restore
    assert restore is not None
    tx.put(tx.state.secrets, replace(tx.state.secrets[node_id], caught_up=restore.index))
