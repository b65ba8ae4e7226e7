"""Changing a group's count, and what an autoscaler reads."""

from collections import defaultdict
from contextlib import suppress

from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.store.lookup import find_job
from steppe_fsm.store.state import State
from steppe_model import validation
from steppe_model.api import autoscaling, jobs
from steppe_model.api.autoscaling import (
    GroupScale,
    ListScalingPoliciesRequest,
    ScaleStatus,
    ScalingPolicy,
    ScalingPolicyList,
    ScalingPolicyResponse,
)
from steppe_model.api.common import GetRequest, Written
from steppe_model.errors import InvalidError, NotFoundError, Problem, quoted
from steppe_model.spec.job import Group, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.validation.place import Place, TooManyProblemsError
from steppe_model.validation.storable import check_free_form
from steppe_server.access.authorizers import LISTING_SCALING, READING_SCALING
from steppe_server.access.namespace_rules import check_namespace_allows
from steppe_server.operations import paging
from steppe_server.operations.registry import Context, unary
from steppe_server.operations.submitting import check_accepting
from steppe_server.pacing import in_thread_if_large, is_larger
from steppe_server.state.watchers import Watch, by_field, by_key

MAX_MESSAGE = 1024
MAX_EVENT_META_BYTES = 16 << 10

_BY_JOB = by_field("job_key")


@unary(jobs.SCALE)
async def scale(context: Context, request: jobs.ScaleJobRequest) -> Written:
    store = context.store
    _check_event(request)
    await store.consensus.read_barrier()
    await check_accepting(context)
    if not request.event_only:
        await _check_count(context, request)
    return await store.write(commands.ScaleJob.of(request), request.request_id, context.author)


def _check_event(request: jobs.ScaleJobRequest) -> None:
    if request.count < 0:
        raise InvalidError("a count cannot be negative")
    if request.event_only and request.count:
        raise InvalidError("a request that only records an event takes no count")
    if request.error and not request.event_only:
        raise InvalidError("an event that reports an error takes no count")
    if len(request.message) > MAX_MESSAGE:
        raise InvalidError(f"a scaling message has at most {MAX_MESSAGE} characters")
    if is_larger(request.meta, MAX_EVENT_META_BYTES):
        raise InvalidError(
            f"a scaling event's meta has at most {MAX_EVENT_META_BYTES} bytes,"
            " and its numbers at most 64 bits"
        )
    problems: list[Problem] = []
    with suppress(TooManyProblemsError):
        check_free_form(request.meta, Place(problems))
    if problems:
        raise InvalidError(f"the event's meta cannot be stored: {problems[0].message}")


async def _check_count(context: Context, request: jobs.ScaleJobRequest) -> None:
    store = context.store
    job = find_job(store.state, (request.namespace, request.id)).job
    if (group := job.group(request.group)) and request.count > group.count:
        await check_namespace_allows(store, job.namespace, (group,))
    # The state machine checks the scaling block itself, against the version that it finds.
    groups = (
        replace(each, count=request.count, scaling=None) if each.name == request.group else each
        for each in job.groups
    )
    scaled = replace(job, groups=tuple(groups))
    for problem in await in_thread_if_large(scaled, lambda: validation.problems(scaled)):
        if "count" in problem.path or problem.path == ("groups",):
            raise InvalidError(problem.message)


@unary(autoscaling.LIST_POLICIES)
async def list_policies(context: Context, request: ListScalingPoliciesRequest) -> ScalingPolicyList:
    store = context.store
    index = await store.table_ready(request.read, store.state.jobs)
    tests = [context.visible(request.namespace, each) for each in LISTING_SCALING]
    shown = {
        policy_id: policy_id
        for policy_id, ((namespace, job_id), _) in store.state.indexes.scaling.policies.items()
        if request.job_id in ("", job_id) and any(is_visible(namespace) for is_visible in tests)
    }
    ids, token = paging.by_name(shown, request.page)
    policies = (replace(_policy(store.state, each), scaling=None) for each in ids)
    return ScalingPolicyList(tuple(policies), token, index)


@unary(autoscaling.GET_POLICY)
async def get_policy(context: Context, request: GetRequest) -> ScalingPolicyResponse:
    store = context.store

    def index_of(state: State) -> int:
        found = state.indexes.scaling.policies.get(request.id)
        return state.jobs[found[0]].revision if found else state.jobs.index

    index = await store.ready(request.read, [Watch("jobs")], index_of)
    if request.id not in store.state.indexes.scaling.policies:
        raise NotFoundError(f"scaling policy {quoted(request.id)} not found")
    policy = _policy(store.state, request.id)
    context.identity.rights.require("namespace", policy.namespace, *READING_SCALING)
    return ScalingPolicyResponse(policy, index)


def _policy(state: State, policy_id: str) -> ScalingPolicy:
    key, name = state.indexes.scaling.policies[policy_id]
    stored = state.jobs[key]
    group = stored.job.group(name)
    assert group is not None and group.scaling is not None
    enabled = group.scaling.enabled and not stored.stop
    return ScalingPolicy(
        policy_id, *key, name, enabled, group.scaling, stored.create_index, stored.revision
    )


@unary(autoscaling.GET_STATUS)
async def get_status(context: Context, request: GetRequest) -> ScaleStatus:
    store, key = context.store, (request.namespace, request.id)

    def index_of(state: State) -> int:
        if key not in state.jobs:
            return state.jobs.delete_index
        deployment = state.latest_deployment(key)
        rolled = deployment.modify_index if deployment else 0
        return max(state.jobs[key].modify_index, state.summaries[key].modify_index, rolled)

    watches = [Watch(table, by_key, key) for table in ("jobs", "summaries")]
    index = await store.ready(
        request.read, [*watches, Watch("deployments", _BY_JOB, key)], index_of
    )
    stored, live = find_job(store.state, key), defaultdict(list)
    async for part in paging.slices(store.state.job_allocs(key)):
        for each in part:
            if each.live and each.job_revision >= stored.create_index:
                live[each.group].append(each)
    groups = tuple(_group_scale(stored, each, live[each.name]) for each in stored.job.groups)
    return ScaleStatus(*key, stored.stop, groups, stored.create_index, stored.revision, index)


def _group_scale(stored: StoredJob, group: Group, live: list[Allocation]) -> GroupScale:
    return GroupScale(
        name=group.name,
        desired=group.count,
        placed=len(live),
        running=sum(each.client_status == "running" for each in live),
        healthy=sum(each.healthy is True for each in live),
        unhealthy=sum(each.healthy is False for each in live),
        events=tuple(each for each in stored.scaling_events if each.group == group.name),
    )
