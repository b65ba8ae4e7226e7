"""Reading and stopping allocations."""

from collections.abc import Callable

from msgspec.structs import replace

from steppe_fsm.commands import StopAllocation
from steppe_fsm.indexes import VersionKey, version_key
from steppe_fsm.lookup import find
from steppe_fsm.state import State
from steppe_model.allocation import Allocation
from steppe_model.api import allocations
from steppe_model.api.common import ALL_NAMESPACES, GetRequest, Written
from steppe_model.errors import InvalidError
from steppe_model.job import StoredJob
from steppe_server.operations import paging
from steppe_server.operations.listing import BY_JOB, rows_ready
from steppe_server.operations.registry import Context, unary
from steppe_server.pacing import breathe
from steppe_server.watchers import Watch, by_field

BY_NODE, BY_EVAL, BY_DEPLOYMENT = map(by_field, ("node_id", "eval_id", "deployment_id"))

Selection = tuple[Watch, Callable[[State], list[Allocation]]]


@unary(allocations.GET)
async def get(context: Context, request: GetRequest) -> allocations.AllocationResponse:
    store = context.store
    index = await store.row_ready(request.read, store.state.allocs, request.id)
    state = store.state
    found = find(state.allocs, request.id, "allocation")
    node = state.nodes.get(found.node_id)
    job = replace(state.version_of(found), source=None)
    return allocations.AllocationResponse(found, job, node.facts.name if node else "", index)


def _selection(request: allocations.ListAllocationsRequest) -> Selection | None:
    key = request.namespace, request.job_id

    def of_job(state: State) -> list[Allocation]:
        stored = state.jobs.get(key)
        since = stored.create_index if stored and not request.purged else 0
        return [each for each in state.job_allocs(key) if each.job_revision >= since]

    def of_eval(state: State) -> list[Allocation]:
        evaluation = state.evals.get(request.eval_id)
        found = state.job_allocs(evaluation.job_key) if evaluation else []
        return [each for each in found if each.eval_id == request.eval_id]

    def of_deployment(state: State) -> list[Allocation]:
        deployment = state.deployments.get(request.deployment_id)
        found = state.job_allocs(deployment.job_key) if deployment else []
        return [each for each in found if each.deployment_id == request.deployment_id]

    if (
        sum(map(bool, (request.job_id, request.node_id, request.eval_id, request.deployment_id)))
        > 1
    ):
        raise InvalidError("list the allocations of one job, node, evaluation or deployment")
    if request.job_id:
        if request.namespace == ALL_NAMESPACES:
            raise InvalidError("a job is named by its id and one namespace")
        return Watch("allocs", BY_JOB, key), of_job
    if request.node_id:
        watch = Watch("allocs", BY_NODE, request.node_id)
        return watch, lambda state: state.node_allocs(request.node_id)
    if request.eval_id:
        return Watch("allocs", BY_EVAL, request.eval_id), of_eval
    if request.deployment_id:
        return Watch("allocs", BY_DEPLOYMENT, request.deployment_id), of_deployment
    return None


@unary(allocations.LIST)
async def list_allocations(
    context: Context, request: allocations.ListAllocationsRequest
) -> allocations.AllocationList:
    store, namespace = context.store, request.namespace
    if selection := _selection(request):
        index = await rows_ready(store, request.read, *selection)
        rows, namespace = paging.oldest_first(selection[1](store.state)), ALL_NAMESPACES
    else:
        index = await store.table_ready(request.read, store.state.allocs)
        rows = paging.candidates(store.state.allocs, request.page)
    state = store.state
    # A long list yields to the loop, and meanwhile a version may be collected.
    versions = dict(state.versions) if len(rows) >= paging.ROWS_AT_ONCE else state.versions
    visible = context.visible(namespace)
    found, token = await paging.by_age(rows, request.page, lambda each: visible(each.namespace))
    keys: dict[VersionKey, None] = {}
    node_ids: dict[str, None] = {}
    for start in range(0, len(found), paging.ROWS_AT_ONCE):
        if start:
            await breathe()
        for each in found[start : start + paging.ROWS_AT_ONCE]:
            keys[version_key(each)] = node_ids[each.node_id] = None
    jobs: tuple[StoredJob, ...] = tuple(replace(versions[key], source=None) for key in keys)
    names = {each: state.nodes[each].facts.name for each in node_ids if each in state.nodes}
    return allocations.AllocationList(found, jobs, names, token, index)


@unary(allocations.STOP)
async def stop(context: Context, request: allocations.StopAllocationRequest) -> Written:
    return await context.store.write(StopAllocation(request), request.request_id)
