"""Validating, planning and registering a job."""

import asyncio
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

import steppe_jobspec
from steppe_fsm.commands import RegisterJob
from steppe_fsm.handlers import gates, versions
from steppe_fsm.handlers import jobs as job_commands
from steppe_fsm.handlers.launches import active_schedule
from steppe_model import validation
from steppe_model.api import jobs
from steppe_model.api.common import ALL_NAMESPACES, Written
from steppe_model.errors import DeniedError, InvalidError, Problem
from steppe_model.levels import Use
from steppe_model.spec.changes import BlockDiff, FieldDiff
from steppe_model.spec.cron import next_launch
from steppe_model.spec.defaults import with_defaults
from steppe_model.spec.dependencies import order_in_words
from steppe_model.spec.diff import diff_jobs
from steppe_model.spec.history import with_resources_of
from steppe_model.spec.job import Job, JobSource, StoredJob
from steppe_model.spec.job_affinity import all_rules
from steppe_model.state.allocation import Allocation
from steppe_model.state.plan import Outcome
from steppe_scheduler.admission.snapshot import Planned
from steppe_server.access.namespace_rules import check_namespace_allows
from steppe_server.operations.queue import place_in_queue
from steppe_server.operations.registry import Context, unary
from steppe_server.pacing import in_thread_if_large

MAX_SOURCE_BYTES = 2 << 20


def check_priority(priority: int) -> None:
    if not 0 <= priority <= 100:
        raise InvalidError(f"a priority is from 1 to 100, not {priority}")


async def check_accepting(context: Context) -> None:
    """Refuses before the log, since the setting is there to shed load."""
    store = context.store
    if not store.state.scheduler_config.reject_job_registration:
        return
    await store.consensus.read_barrier()  # it may just have been switched off
    token = context.identity.token
    exempt = token is not None and token.type == "management"
    if store.state.scheduler_config.reject_job_registration and not exempt:
        raise DeniedError("job registration is switched off in the scheduler configuration")


async def check_may_submit(context: Context, job: Job) -> None:
    rights = context.identity.rights
    rights.require("namespace", job.namespace, "submit-job")
    rights.require_pool(job.node_pool)
    for volume in (each for group in job.groups for each in group.volumes):
        rights.require_volume(volume)
    await check_namespace_allows(context.store, job.namespace, job.groups)
    await _check_uploads(context, job)
    if rule := next(all_rules(job), None):
        await context.store.levels.require(Use(2, rule.operator))


async def _check_uploads(context: Context, job: Job) -> None:
    store = context.store
    for digest in {task.upload for group in job.groups for task in group.tasks} - {""}:
        if (job.namespace, digest) not in store.state.uploads:
            await store.consensus.read_barrier()
        if (job.namespace, digest) not in store.state.uploads:
            raise InvalidError(
                f'namespace "{job.namespace}" has no upload {digest}; upload the folder again'
            )


async def check_dependencies(context: Context, job: Job, source: JobSource | None) -> None:
    """The state machine checks them again, but knows no lines."""
    if not job.depends_on:
        return
    context.identity.rights.require("namespace", job.namespace, "read-job")
    await context.store.consensus.read_barrier()
    problems = list(gates.dependency_problems(context.store.state, job))
    if problems and source:
        await asyncio.to_thread(steppe_jobspec.refuse_at_lines, source, problems)


def _parse(source: JobSource) -> jobs.ValidatedJob:
    return jobs.ValidatedJob(*steppe_jobspec.to_job(steppe_jobspec.read_document(source)))


def _listed(problems: Iterable[Problem]) -> str:
    lines = (f"{'.'.join(map(str, each.path)) or 'job'}: {each.message}" for each in problems)
    return "\n".join(lines)


def _validate(given: Job) -> jobs.ValidatedJob:
    if problems := validation.submission_problems(given):
        raise InvalidError(_listed(problems))
    job = with_defaults(given)
    return jobs.ValidatedJob(job, tuple(validation.warnings(job)))


async def validated(request: jobs.SubmitJobRequest) -> jobs.ValidatedJob:
    check_priority(request.eval_priority)
    source = request.source
    texts = (source.text, source.variables, *source.variable_flags.values()) if source else ()
    if sum(map(len, texts)) > MAX_SOURCE_BYTES:
        raise InvalidError(f"a job's source has at most {MAX_SOURCE_BYTES >> 20} MiB")
    if request.job is None:
        if source is None:
            raise InvalidError("the request has neither a job nor its source")
        return await asyncio.to_thread(_parse, source)
    return await in_thread_if_large(request.job, partial(_validate, request.job))


def _warnings(context: Context, valid: jobs.ValidatedJob) -> tuple[str, ...]:
    tasks = (task for group in valid.job.groups for task in group.tasks)
    valid = replace(valid, warnings=(*valid.warnings, *_unknown_jobs(context, valid.job)))
    is_on = context.store.state.scheduler_config.memory_oversubscription
    if not is_on and any(task.resources.memory_max_mb for task in tasks):
        off = "memory_max has no effect until memory oversubscription is on in the scheduler config"
        return (*valid.warnings, off)
    return valid.warnings


def _unknown_jobs(context: Context, job: Job) -> Iterator[str]:
    """The other job may be submitted later, but a slip of the pen would go unnoticed."""
    if not context.identity.rights.allows("namespace", job.namespace, "read-job"):
        return
    for rule in dict.fromkeys(all_rules(job)):
        stored = context.store.state.jobs.get((job.namespace, rule.job))
        other = job if rule.job == job.id else stored.job if stored else None
        if other is None:
            yield f'{rule.text}: namespace "{job.namespace}" has no job "{rule.job}" so far.'
        elif rule.group and other.group(rule.group) is None:
            yield f'{rule.text}: job "{rule.job}" has no group "{rule.group}" so far.'


def _kept_counts(given: Job, stored: Job) -> list[str]:
    counts = {group.name: group.count for group in stored.groups}
    return [
        f'Group "{group.name}" has a scaling target, so its count is {count} and not {group.count}.'
        ' To set it, use "job scale".'
        for group in given.groups
        if group.scaling and group.scaling.has_target
        if (count := counts.get(group.name, group.count)) != group.count
    ]


@unary(jobs.VALIDATE)
async def validate(context: Context, request: jobs.SubmitJobRequest) -> jobs.ValidatedJob:
    valid = await validated(request)
    name = valid.job.namespace
    # A job may be checked before its namespace exists, and by a caller who may not see it.
    if name in context.store.state.namespaces and context.identity.rights.knows_namespace(name):
        await check_namespace_allows(context.store, name, valid.job.groups)
    return replace(valid, warnings=_warnings(context, valid))


async def _registration(context: Context, request: jobs.SubmitJobRequest, job: Job) -> RegisterJob:
    if request.preserve_resources:
        await context.store.consensus.read_barrier()
        if current := context.store.state.jobs.get(job.key):
            await _check_preserved(context, with_resources_of(job, current.job))
    return RegisterJob(
        job,
        request.source,
        request.check_index,
        request.preserve_counts,
        request.eval_priority,
        request.preserve_resources,
    )


async def _check_preserved(context: Context, job: Job) -> None:
    """What a task reserves now may not suit the rest of its new description."""
    if problems := await in_thread_if_large(job, lambda: validation.problems(job)):
        raise InvalidError(f"the job cannot preserve its resources:\n{_listed(problems)}")
    await check_namespace_allows(context.store, job.namespace, job.groups)


@unary(jobs.REGISTER)
async def register(context: Context, request: jobs.SubmitJobRequest) -> Written:
    await check_accepting(context)
    valid = await validated(request)
    await check_may_submit(context, valid.job)
    await check_dependencies(context, valid.job, request.source)
    command = await _registration(context, request, valid.job)
    written = await context.store.write(command, request.request_id, context.author)
    stored = context.store.state.jobs.get(valid.job.key)
    kept = _kept_counts(valid.job, stored.job) if stored else ()
    return replace(written, warnings=(*_warnings(context, valid), *kept))


@unary(jobs.PLAN)
async def plan(context: Context, request: jobs.SubmitJobRequest) -> jobs.JobPlan:
    valid, store = await validated(request), context.store
    await check_may_submit(context, valid.job)
    await check_dependencies(context, valid.job, request.source)
    await store.consensus.read_barrier()
    command = await _registration(context, request, valid.job)
    await store.levels.admit(command)
    await check_accepting(context)
    state, now = store.state, store.now()
    job = job_commands.check_registration(state, command)
    current = state.jobs.get(job.key)
    version = versions.next_run(state, job, None, state.index + 1, now)
    periodic = active_schedule(version)
    answer = jobs.JobPlan(
        next_launch=next_launch(periodic, now) if periodic else 0,
        check_index=current.revision if current else 0,
        warnings=(*_warnings(context, valid), *_kept_counts(valid.job, job)),
        index=state.index,
        order=tuple(order_in_words(job)),
    )
    if job.launches_children and version is not current:
        child = replace(job, id=f"{job.id}/next-launch", periodic=None, parameterized=None)
        version = versions.next_run(state, child, None, state.index + 1, now)
    if not version.job.launches_children:
        outcome, preempted = await _dry_run(context, version)
        visible = context.visible(ALL_NAMESPACES)
        preempted = tuple(each for each in preempted if visible(each.namespace))
        answer = replace(answer, work=outcome.work, failures=outcome.failures, preempted=preempted)
        if hold := context.scheduler.hold_of(version, now):
            answer = replace(answer, warnings=(*answer.warnings, hold.reason))
        elif version.gate == "skipped":
            skipped = f"It would be skipped. {version.gate_reason}"
            answer = replace(answer, warnings=(*answer.warnings, skipped))
        elif outcome.blockage and version.job.type == "batch":
            queued = await place_in_queue(context, version.key, Planned(version, outcome))
            answer = replace(answer, queued=queued)
    diff = await in_thread_if_large((current, job), lambda: _diff(current, job))
    return replace(answer, diff=diff)


def _diff(current: StoredJob | None, job: Job) -> BlockDiff:
    diff = diff_jobs(current.job if current else None, job)
    if current and current.stop:
        restarted = FieldDiff("Edited", "Stop", "true", "false")
        return replace(diff, type="Edited", fields=(*diff.fields, restarted))
    return diff


async def _dry_run(context: Context, version: StoredJob) -> tuple[Outcome, tuple[Allocation, ...]]:
    store = context.store
    allocs, outcome, preempted = store.state.allocs, Outcome(), []
    slices = context.scheduler.dry_run(version, store.now(), store.rng.getrandbits(64))
    while part := await context.pacer.run(lambda: next(slices, None)):
        outcome = part.outcome or outcome
        victims = (each for placed in part.placements for each in placed.allocation.preempted)
        preempted += [allocs[each] for each in victims if each in allocs]
    return outcome, tuple(preempted)
