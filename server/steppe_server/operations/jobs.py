"""Reading and changing jobs that are registered."""

import asyncio
from contextlib import suppress
from itertools import pairwise

from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.handlers import jobs as fsm_jobs
from steppe_fsm.handlers.summaries import with_result
from steppe_fsm.store.lookup import find_job
from steppe_model.api import jobs
from steppe_model.api.common import GetRequest, ListRequest, Written
from steppe_model.base import JobKey
from steppe_model.errors import ConflictError, InvalidError, NotFoundError
from steppe_model.spec.diff import diff_jobs
from steppe_model.spec.job import Group, StoredJob
from steppe_server.access.namespace_rules import check_namespace_allows
from steppe_server.operations import paging
from steppe_server.operations.limits import check_meta
from steppe_server.operations.registry import Context, unary
from steppe_server.operations.submitting import (
    check_accepting,
    check_dependencies,
    check_may_submit,
    check_priority,
    validated,
)
from steppe_server.pacing import in_thread_if_large
from steppe_server.state.watchers import Watch

MAX_PAYLOAD_BYTES = 16 << 10
MAX_LABEL = 256
STOPPED_AT_ONCE = 32  # runs of one job


@unary(jobs.GET)
async def get(context: Context, request: GetRequest) -> jobs.JobResponse:
    store, key = context.store, (request.namespace, request.id)
    index = await store.row_ready(request.read, store.state.jobs, key)
    return jobs.JobResponse(with_result(store.state, find_job(store.state, key)), index)


@unary(jobs.SUMMARY)
async def summary(context: Context, request: GetRequest) -> jobs.JobSummaryResponse:
    store, key = context.store, (request.namespace, request.id)
    index = await store.row_ready(request.read, store.state.summaries, key)
    find_job(store.state, key)
    return jobs.JobSummaryResponse(store.state.summaries[key], index)


@unary(jobs.VERSIONS)
async def history(context: Context, request: jobs.JobVersionsRequest) -> jobs.JobVersions:
    store, key = context.store, (request.namespace, request.id)
    index = await store.row_ready(request.read, store.state.jobs, key)
    current = with_result(store.state, find_job(store.state, key))
    found = [current, *store.state.history(key)[1:]]
    pairs = pairwise(found) if request.diffs else ()
    diffs = await in_thread_if_large(
        found, lambda: tuple(diff_jobs(b.job, a.job) for a, b in pairs)
    )
    return jobs.JobVersions(tuple(found), diffs, index)


@unary(jobs.LIST)
async def list_jobs(context: Context, request: ListRequest) -> jobs.JobList:
    store = context.store
    watches = Watch("jobs"), Watch("summaries")
    index = await store.ready(
        request.read, watches, lambda state: max(state.jobs.index, state.summaries.index)
    )
    state = store.state
    visible = context.visible(request.namespace, "list-jobs")
    found, token = paging.by_scoped_name(state.jobs, lambda scope, _: visible(scope), request.page)
    summaries = tuple(state.summaries[each.key] for each in found)
    brief = tuple(replace(with_result(state, each), source=None, payload=b"") for each in found)
    readable = context.visible(request.namespace)
    brief = tuple(each if readable(each.job.namespace) else _outline(each) for each in brief)
    return jobs.JobList(brief, summaries, token, index)


def _outline(stored: StoredJob) -> StoredJob:
    """For a caller who may list jobs but not read them."""
    groups = tuple(Group(each.name, each.count) for each in stored.job.groups)
    return replace(stored, job=replace(stored.job, groups=groups, meta={}))


@unary(jobs.STOP)
async def stop(context: Context, request: jobs.StopJobRequest) -> Written:
    check_priority(request.eval_priority)
    store = context.store
    written = await store.write(commands.StopJob.of(request), request.request_id, context.author)
    if request.runs:
        await _stop_runs(context, request)
    return written


async def _stop_runs(context: Context, parent: jobs.StopJobRequest) -> None:
    """The newest first, so that stopping one gives no waiting one its turn."""
    store = context.store
    keys = store.state.indexes.children.members((parent.namespace, parent.id))
    children = sorted((store.state.jobs[key] for key in keys), key=lambda each: -each.create_index)
    for start in range(0, len(children), STOPPED_AT_ONCE):
        await asyncio.gather(
            *(
                _stop_run(context, parent, each)
                for each in children[start : start + STOPPED_AT_ONCE]
            )
        )


async def _stop_run(context: Context, parent: jobs.StopJobRequest, run: StoredJob) -> None:
    request = replace(parent, id=run.job.id, request_id="")
    current = context.store.state.jobs.get(run.key)
    if current and (parent.purge or current.status != "dead"):
        with suppress(NotFoundError, ConflictError):  # the second only under `unless_placed`
            await context.store.write(commands.StopJob.of(request), "", context.author)
    if run.job.launches_children:
        await _stop_runs(context, request)


async def _check_may_start(context: Context, key: JobKey) -> None:
    """The job's namespace may have been narrowed since the job was registered."""
    if stored := context.store.state.jobs.get(key):
        await check_namespace_allows(context.store, key[0], stored.job.groups)


@unary(jobs.EVALUATE)
async def evaluate(context: Context, request: jobs.EvaluateJobRequest) -> Written:
    store, command = context.store, commands.EvaluateJob.of(request)
    stored = store.state.jobs.get((request.namespace, request.id))
    if request.force_reschedule and stored and stored.status == "dead":
        await _check_may_start(context, stored.key)
    written = await store.write(command, request.request_id)
    if request.force_reschedule:
        return await _force_the_rest(context, command, written)
    return written


async def _force_the_rest(
    context: Context, command: commands.EvaluateJob, written: Written
) -> Written:
    store = context.store
    left = fsm_jobs.unforced_failures(store.state, (command.request.namespace, command.request.id))
    # A repeated request must not force the replacements that its first attempt started.
    earlier = [each for each in left if each.create_index < written.index]
    for _ in range(0, len(earlier), fsm_jobs.FORCED_AT_ONCE):
        written = await store.write(command)
    return written


@unary(jobs.RETRY)
async def retry(context: Context, request: jobs.RetryJobRequest) -> Written:
    await check_accepting(context)
    key, job = (request.namespace, request.id), None
    if request.job or request.source:
        job = (await validated(jobs.SubmitJobRequest(request.job, request.source))).job
        await check_may_submit(context, job)
        await check_dependencies(context, job, request.source)
    else:
        await _check_may_start(context, key)
    command = commands.RetryJob(key, job, request.source)
    written = await context.store.write(command, request.request_id, context.author)
    force = jobs.EvaluateJobRequest(request.id, request.namespace, force_reschedule=True)
    return await _force_the_rest(context, commands.EvaluateJob.of(force), written)


@unary(jobs.REVERT)
async def revert(context: Context, request: jobs.RevertJobRequest) -> Written:
    await check_accepting(context)
    await context.store.consensus.read_barrier()
    for earlier in context.store.state.history((request.namespace, request.id)):
        if earlier.version == request.version:
            await check_may_submit(context, earlier.job)
    return await context.store.write(
        commands.RevertJob.of(request), request.request_id, context.author
    )


@unary(jobs.LAUNCH)
async def launch(context: Context, request: jobs.LaunchJobRequest) -> Written:
    command = commands.LaunchNow((request.namespace, request.id))
    await _check_may_start(context, command.job_key)
    return await context.store.write(command, request.request_id, context.author)


@unary(jobs.DISPATCH)
async def dispatch(context: Context, request: jobs.DispatchJobRequest) -> Written:
    await check_accepting(context)
    check_priority(request.priority)
    if len(request.payload) > MAX_PAYLOAD_BYTES:
        raise InvalidError(f"a dispatch's payload has at most {MAX_PAYLOAD_BYTES} bytes")
    check_meta(request.meta)
    if any("\0" in value for value in request.meta.values()):
        raise InvalidError("a dispatch's meta cannot hold a NUL character")
    if max(len(request.idempotency_token), len(request.id_prefix)) > MAX_LABEL:
        raise InvalidError(f"an idempotency token or id prefix has at most {MAX_LABEL} characters")
    if not request.id_prefix.isprintable() or " " in request.id_prefix:
        raise InvalidError("an id prefix cannot hold spaces or control characters")
    await _check_may_start(context, (request.namespace, request.id))
    return await context.store.write(
        commands.DispatchJob.of(request), request.request_id, context.author
    )
