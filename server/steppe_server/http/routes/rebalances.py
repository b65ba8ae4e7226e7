"""Rebalances."""

from steppe_model.api import rebalances
from steppe_model.api.common import DeleteRequest, ListRequest, Page, Read
from steppe_model.state.rebalance import Rebalance, RebalanceMove
from steppe_nomad_json.rebalances import planned_move_json, rebalance_json, rebalance_plan_json
from steppe_server.http.bodies import Fields
from steppe_server.http.call import Call
from steppe_server.http.listing import Listed, answer_list
from steppe_server.http.replies import Reply, empty_reply, json_reply
from steppe_server.http.routing import LISTED, Routes

routes = Routes()


@routes.get("/v1/rebalances/plan", "job", "compact")
async def plan(call: Call) -> Reply:
    compact = call.flag("compact")
    request = rebalances.PlanRebalanceRequest(call.namespace, call.text("job"), compact, call.read)
    found = await call.api.call(rebalances.PLAN, request)
    return await json_reply(call, rebalance_plan_json(found, compact), found.index)


@routes.write("/v1/rebalances")
async def start(call: Call) -> Reply:
    """The body is a plan, as it was served."""
    body = await call.body("Moves", "Compact", "Unmoved", "Partial", "Notes")
    listed = body.blocks("Moves", *planned_move_json(RebalanceMove()))
    moves = tuple(_move(each, call.namespace) for each in listed)
    request = rebalances.StartRebalanceRequest(moves, body.flag("Compact"))
    written = await call.api.call(rebalances.START, request)
    return await json_reply(call, {"ID": str(written.index)}, written.index)


def _move(fields: Fields, namespace: str) -> RebalanceMove:
    fields.require("JobID", "TaskGroup", "Index", "FromNodeID", "ToNodeID")
    return RebalanceMove(
        namespace=fields.text("Namespace") or namespace,
        job_id=fields.text("JobID"),
        group=fields.text("TaskGroup"),
        index=fields.number("Index"),
        from_node_id=fields.text("FromNodeID"),
        to_node_id=fields.text("ToNodeID"),
        reason=fields.text("Reason"),
    )


@routes.get("/v1/rebalances", *LISTED)
async def list_rebalances(call: Call) -> Reply:
    async def fetch(page: Page, read: Read) -> Listed[Rebalance]:
        found = await call.api.call(rebalances.LIST, ListRequest(call.namespace, page, read))
        return Listed(found.rebalances, rebalance_json, found.index, found.next_token)

    return await answer_list(call, fetch)


@routes.get("/v1/rebalance/{id}")
async def read_rebalance(call: Call) -> Reply:
    found = await call.api.call(rebalances.GET, call.target)
    return await json_reply(call, rebalance_json(found.rebalance), found.index)


@routes.write("/v1/rebalance/stop/{id}")
async def stop(call: Call) -> Reply:
    await call.body()
    return empty_reply((await call.api.call(rebalances.STOP, DeleteRequest(call.id))).index)
