"""Planning, starting, stopping and reading rebalances."""

from msgspec.structs import replace

from steppe_fsm.commands import StartRebalance, StopRebalance
from steppe_fsm.store.lookup import find, find_job
from steppe_fsm.store.state import State
from steppe_model.api import rebalances
from steppe_model.api.common import ALL_NAMESPACES, DeleteRequest, GetRequest, ListRequest, Written
from steppe_model.base import SECOND, JobKey
from steppe_model.errors import InvalidError, NotFoundError, OverloadedError
from steppe_model.levels import Use
from steppe_model.state.rebalance import MAX_MOVES, Rebalance, RebalanceMove
from steppe_scheduler.rebalance.planner import RebalancePlanner
from steppe_scheduler.slicing import parts
from steppe_server.operations import paging
from steppe_server.operations.registry import Context, unary
from steppe_server.pacing import yield_to_loop

MAX_REASON = 256  # characters; the rest is cut
PLAN_WITHIN = 20 * SECOND  # a caller waits 30 s for an answer
NOT_YOURS = "your token lacks submit-job in its namespace"
_LEVEL = Use(2, "rebalancing")


@unary(rebalances.PLAN)
async def plan(
    context: Context, request: rebalances.PlanRebalanceRequest
) -> rebalances.RebalancePlan:
    store = context.store
    if request.job_id and request.namespace == ALL_NAMESPACES:
        raise InvalidError("a rebalance of one job needs its namespace, not *")
    await store.levels.require(_LEVEL)
    await store.table_ready(request.read, store.state.allocs)
    if context.rebalance_planners.locked():
        raise OverloadedError("this server is planning as many rebalances as it can")
    async with context.rebalance_planners:
        deadline = store.now() + PLAN_WITHIN
        jobs = await _jobs_of(context, request)
        queue = context.scheduler.queue
        planner = RebalancePlanner(queue, store.now(), jobs, compact=request.compact)
        while await context.pacer.run(planner.step) and store.now() < deadline:
            pass
    return planner.plan()


async def _jobs_of(context: Context, request: rebalances.PlanRebalanceRequest) -> dict[JobKey, str]:
    """A plan for all namespaces has only moves that its caller may make."""
    state = context.store.state
    if request.job_id:
        return {find_job(state, (request.namespace, request.job_id)).key: ""}
    if request.namespace != ALL_NAMESPACES:
        find(state.namespaces, request.namespace, "namespace")
    readable = context.visible(request.namespace)
    writable = context.visible(ALL_NAMESPACES, "submit-job")
    refusals = {
        name: "" if name == request.namespace or writable(name) else NOT_YOURS
        for name in filter(readable, state.namespaces)
    }
    jobs: dict[JobKey, str] = {}
    for keys in parts(list(state.jobs)):
        jobs |= {key: refusals[key[0]] for key in keys if key[0] in refusals}
        await yield_to_loop()
    return jobs


@unary(rebalances.START)
async def start(context: Context, request: rebalances.StartRebalanceRequest) -> Written:
    store = context.store
    if not 0 < len(request.moves) <= MAX_MOVES:
        raise InvalidError(f"a rebalance has 1 to {MAX_MOVES} moves, not {len(request.moves)}")
    await store.levels.require(_LEVEL)
    await store.consensus.read_barrier()
    moves = tuple(_pending(store.state, each) for each in request.moves)
    return await store.write(StartRebalance(moves, request.compact), request.request_id)


def _pending(state: State, move: RebalanceMove) -> RebalanceMove:
    """Of what a caller says, only the allocation, the nodes and the reason are kept."""
    if find_job(state, move.job_key).job.group(move.group) is None:
        raise NotFoundError(f'job "{move.job_id}" has no group "{move.group[:MAX_REASON]}"')
    ids = move.from_node_id, move.to_node_id
    source, target = (find(state.nodes, each, "node") for each in ids)
    if source is target:
        raise InvalidError(f"the move of {move.name} has the same node at both ends")
    place = move.namespace, move.job_id, move.group, move.index
    names = source.facts.name, target.facts.name
    return RebalanceMove(*place, *ids, *names, move.reason[:MAX_REASON])


@unary(rebalances.STOP)
async def stop(context: Context, request: DeleteRequest) -> Written:
    store = context.store
    if context.config.acl_enabled:  # at once, or it may find one that the authorizer did not see
        find(store.state.rebalances, request.id, "rebalance")
    await store.levels.require(_LEVEL)
    return await store.write(StopRebalance(request.id), request.request_id)


def _shown(context: Context, rebalance: Rebalance, namespace: str) -> Rebalance | None:
    """With the moves that the caller may read, if it has any."""
    names = set(filter(context.visible(namespace), {each.namespace for each in rebalance.moves}))
    moves = tuple(each for each in rebalance.moves if each.namespace in names)
    return replace(rebalance, moves=moves) if moves else None


def _readable(context: Context, rebalance_id: str) -> Rebalance:
    stored = context.store.state.rebalances.get(rebalance_id)
    shown = _shown(context, stored, ALL_NAMESPACES) if stored else None
    if shown is None:
        raise NotFoundError(f'rebalance "{rebalance_id}" not found')
    return shown


@unary(rebalances.GET)
async def get(context: Context, request: GetRequest) -> rebalances.RebalanceResponse:
    store = context.store
    index = await store.row_ready(request.read, store.state.rebalances, request.id)
    return rebalances.RebalanceResponse(_readable(context, request.id), index)


@unary(rebalances.LIST)
async def list_rebalances(context: Context, request: ListRequest) -> rebalances.RebalanceList:
    store = context.store
    index = await store.table_ready(request.read, store.state.rebalances)
    rows = paging.oldest_first(store.state.rebalances.values())
    shown = list(filter(None, (_shown(context, each, request.namespace) for each in rows)))
    found, token = await paging.by_age(shown, request.page, lambda _: True)
    return rebalances.RebalanceList(found, token, index)
