"""Commands that operators give about a job."""

from msgspec.structs import replace

from steppe_fsm.commands import EvaluateJob, RegisterJob, RevertJob, StopJob
from steppe_fsm.handlers import gates, handovers, results, versions
from steppe_fsm.handlers.evaluations import cancel_waiting, open_evaluation
from steppe_fsm.store.lookup import find_job, require
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.common import Written
from steppe_model.base import JobKey
from steppe_model.errors import ConflictError, InvalidError
from steppe_model.spec.history import with_resources_of
from steppe_model.spec.job import Job, StoredJob
from steppe_model.state.allocation import Allocation

FORCED_AT_ONCE = 2000  # by one entry; whoever proposes it repeats it for the rest


def check_registration(state: State, command: RegisterJob) -> Job:
    """The job as it would be stored, or the reason that the present state refuses it."""
    job, current = command.job, state.jobs.get(command.job.key)
    require(state.namespaces, job.namespace, "namespace")
    require(state.pools, job.node_pool, "node pool")
    check_index(current, command.check_index)
    for problem in gates.dependency_problems(state, job):
        raise InvalidError(problem.message)
    if current is None:
        return job
    gates.check_may_change(state, current, job)
    if current.job.type != job.type:
        raise InvalidError(
            f'job "{job.id}" is a {current.job.type} job and cannot become a {job.type} job;'
            " stop it with -purge first"
        )
    if current.job.launches_children != job.launches_children:
        raise InvalidError(
            f'job "{job.id}" cannot start or stop being periodic or parameterized;'
            " stop it with -purge first"
        )
    if command.preserve_resources:
        job = with_resources_of(job, current.job)
    if command.preserve_counts and any(each.each or each.depends_on for each in job.groups):
        raise InvalidError("a job with each or depends_on cannot preserve its counts")
    if command.preserve_counts:
        counts = {group.name: group.count for group in current.job.groups}
        groups = (replace(each, count=counts.get(each.name, each.count)) for each in job.groups)
        job = replace(job, groups=tuple(groups))
    return job if current.stop else versions.with_autoscaled_counts(job, current.job)


def check_index(current: StoredJob | None, wanted: int | None) -> None:
    found = current.revision if current else 0
    if wanted is None or wanted == found:
        return
    if not found:
        why = "job does not exist"
    elif not wanted:
        why = "job already exists"
    else:
        why = f"job exists with conflicting job modify index: {found}"
    # Nomad's CLI recognises this conflict by how the message begins.
    raise ConflictError(f"Enforcing job modify index {wanted}: {why}")


def register(tx: Transaction, command: RegisterJob) -> Written:
    job = check_registration(tx.state, command)
    stored = versions.next_run(tx.state, job, command.source, tx.index, tx.now)
    return versions.submit(tx, stored, priority=command.eval_priority)


def stop(tx: Transaction, command: StopJob) -> Written:
    request, state = command.request, tx.state
    key = request.namespace, request.id
    if request.no_shutdown_delay and _is_purged_but_stopping(state, key):
        evaluation = open_evaluation(
            tx, key, "job-deregister", request.eval_priority, no_shutdown_delay=True
        )
        return Written(tx.index, (evaluation.id,), request.id)
    current = find_job(state, key)
    if request.unless_placed and state.job_allocs(key):
        raise ConflictError(f'job "{request.id}" has been placed already')
    cancel_waiting(tx, current.key, "the job was stopped")
    stopped = current
    if not (current.stop or request.purge):
        stopped = replace(
            current,
            stop=True,
            version=current.version + 1,
            revision=tx.index,
            modify_index=tx.index,
            submit_time=tx.now,
            stable=False,
            gate="",
            gate_reason="",
            stopped_revision=tx.index if state.level >= 2 else 0,
        )
    written = versions.submit(tx, stopped, "job-deregister", request.eval_priority)
    if request.no_shutdown_delay:
        for eval_id in written.eval_ids:
            tx.update_eval(state.evals[eval_id], no_shutdown_delay=True)
    if request.purge:
        results.settle_job(tx, current.key)
        tx.delete(state.jobs, current.key)
        gates.forget_result(tx, current.key)
        versions.prune(tx, current.key)
    return written


def _is_purged_but_stopping(state: State, key: JobKey) -> bool:
    if state.level < 2 or key in state.jobs:
        return False
    return any(not each.ended for each in state.job_allocs(key))


def unforced_failures(state: State, key: JobKey) -> list[Allocation]:
    unforced = (each for each in state.job_allocs(key) if not each.force_reschedule)
    return [each for each in unforced if _is_failure(state, each)]


def force_failures(tx: Transaction, key: JobKey) -> None:
    for allocation in unforced_failures(tx.state, key)[:FORCED_AT_ONCE]:
        tx.update_alloc(allocation, force_reschedule=True)


def _is_failure(state: State, allocation: Allocation) -> bool:
    """Batch work that was cut short and not replaced is one too."""
    if allocation.desired_status == "run":
        return allocation.client_status == "failed"
    if handovers.has_failed(allocation):
        return True
    if state.level < 2 or not allocation.ended or allocation.next_id or allocation.succeeded:
        return False
    return state.version_of(allocation).job.type == "batch"


def evaluate(tx: Transaction, command: EvaluateJob) -> Written:
    request, state = command.request, tx.state
    current = find_job(state, (request.namespace, request.id))
    if current.job.launches_children:
        raise InvalidError(f'job "{request.id}" only launches other jobs; evaluate one of those')
    if request.force_reschedule:
        force_failures(tx, current.key)
    evaluation = open_evaluation(tx, current.key, "job-register")
    return Written(tx.index, (evaluation.id,), request.id, current.revision, current.version)


def revert(tx: Transaction, command: RevertJob) -> Written:
    request, state = command.request, tx.state
    current = find_job(state, (request.namespace, request.id))
    if request.check_version not in (None, current.version):
        raise ConflictError(
            f'job "{request.id}" is at version {current.version}, not {request.check_version}'
        )
    if request.version == current.version:
        raise InvalidError(f'job "{request.id}" is already at version {current.version}')
    kept = {each.version: each for each in state.history(current.key)}
    if request.version not in kept:
        known = ", ".join(map(str, kept))
        raise InvalidError(f'job "{request.id}" has no version {request.version}; it has {known}')
    earlier = kept[request.version]
    job = check_registration(state, RegisterJob(earlier.job))
    return versions.revert(tx, replace(earlier, job=job))
