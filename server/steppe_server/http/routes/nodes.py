"""Nodes and node pools."""

from dataclasses import replace

from steppe_model.api import allocations, jobs, node_pools, nodes
from steppe_model.api.common import ALL_NAMESPACES, DeleteRequest, ListRequest, Page, Read, Written
from steppe_model.base import ALL_POOLS
from steppe_model.cluster import NodePool
from steppe_model.errors import InvalidError, NotFoundError
from steppe_model.node import Drain, Node
from steppe_server.http.bodies import Fields
from steppe_server.http.call import Call
from steppe_server.http.errors import shown
from steppe_server.http.listing import Listed, answer_list, page_of
from steppe_server.http.replies import Reply, empty_reply, json_reply
from steppe_server.http.routes.jobs import Entry, fetch_jobs
from steppe_server.http.routing import LISTED, Routes
from steppe_server.http.shapes import Json
from steppe_server.http.shapes.cluster import pool_json
from steppe_server.http.shapes.nodes import allocated_json, node_json, node_resources, node_stub

routes = Routes()


async def _fetch_nodes(call: Call, page: Page, read: Read) -> Listed[Node]:
    resources, system = call.flag("resources"), call.flag("os")

    def shape(node: Node) -> Json:
        stub = node_stub(node)
        if resources:
            stub |= node_resources(node.facts)
        if system:
            stub["Attributes"] = {"os.name": node.facts.attributes.get("os.name", "")}
        return stub

    found = await call.api.call(nodes.LIST, ListRequest(page=page, read=read))
    return Listed(found.nodes, shape, found.index, found.next_token, (node_stub, node_json))


@routes.get("/v1/nodes", *LISTED, "resources", "os")
async def list_nodes(call: Call) -> Reply:
    return await answer_list(call, lambda page, read: _fetch_nodes(call, page, read))


@routes.get("/v1/nodes/allocated")
async def list_allocated(call: Call) -> Reply:
    """Nomad has no such route."""
    found = await call.api.call(nodes.ALLOCATED, call.read)
    body = {node_id: allocated_json(held) for node_id, held in found.nodes.items()}
    return await json_reply(call, body, found.index)


@routes.get("/v1/node/{id}")
async def read_node(call: Call) -> Reply:
    found = await call.api.call(nodes.GET, call.target)
    # Clients dial the node themselves, and all agents of a cluster use TLS or none does.
    shape = node_json(found.node) | {"TLSEnabled": call.request.secure}
    return await json_reply(call, shape, found.index)


async def _body(call: Call, *known: str) -> Fields:
    body = await call.body("NodeID", *known)
    call.check_same_id("NodeID", body.text("NodeID"))
    return body


async def _reply(call: Call, written: Written) -> Reply:
    result = {
        "EvalIDs": written.eval_ids or None,
        "EvalCreateIndex": written.index if written.eval_ids else 0,
        "NodeModifyIndex": written.index,
        "Index": written.index,
    }
    return await json_reply(call, result, written.index)


@routes.write("/v1/node/{id}/drain")
async def drain(call: Call) -> Reply:
    body = await _body(call, "DrainSpec", "MarkEligible", "Meta")
    order = None
    if body.raw("DrainSpec") is not None:
        spec = body.block("DrainSpec", "Deadline", "IgnoreSystemJobs")
        order = Drain(spec.duration("Deadline"), spec.flag("IgnoreSystemJobs"))
    request = nodes.DrainRequest(call.id, order, body.flag("MarkEligible"), body.text_map("Meta"))
    return await _reply(call, await call.api.call(nodes.DRAIN, request))


@routes.write("/v1/node/{id}/eligibility")
async def set_eligibility(call: Call) -> Reply:
    wanted = (await _body(call, "Eligibility")).text("Eligibility")
    if wanted not in ("eligible", "ineligible"):
        raise InvalidError(f'"Eligibility" must be eligible or ineligible, not {shown(wanted)}.')
    request = nodes.EligibilityRequest(call.id, wanted == "eligible")
    return await _reply(call, await call.api.call(nodes.ELIGIBILITY, request))


@routes.write("/v1/node/{id}/purge")
async def purge(call: Call) -> Reply:
    await _body(call)
    return await _reply(call, await call.api.call(nodes.PURGE, DeleteRequest(call.id)))


@routes.write("/v1/node/{id}/evaluate")
async def evaluate(call: Call) -> Reply:
    """Evaluates each job that runs on the node."""
    await _body(call)
    index = (await call.api.call(nodes.GET, call.target)).index
    request = allocations.ListAllocationsRequest(ALL_NAMESPACES, node_id=call.id)
    placed = await call.api.call(allocations.LIST, request)
    eval_ids: tuple[str, ...] = ()
    for namespace, job_id in sorted({alloc.job_key for alloc in placed.allocations if alloc.live}):
        written = await call.api.call(jobs.EVALUATE, jobs.EvaluateJobRequest(job_id, namespace))
        index, eval_ids = written.index, eval_ids + written.eval_ids
    return await _reply(call, Written(index, eval_ids))


@routes.get("/v1/node/pools", *LISTED)
async def list_pools(call: Call) -> Reply:
    async def fetch(page: Page, read: Read) -> Listed[NodePool]:
        found = await call.api.call(node_pools.LIST, ListRequest(page=page, read=read))
        return Listed(found.pools, pool_json, found.index, found.next_token)

    return await answer_list(call, fetch)


async def _find_pool(call: Call, read: Read) -> tuple[NodePool, int]:
    found = await call.api.call(node_pools.LIST, ListRequest(page=Page(call.id), read=read))
    for pool in found.pools:
        if pool.name == call.id:
            return pool, found.index
    raise NotFoundError(f"Node pool {shown(call.id)} was not found.")


@routes.get("/v1/node/pool/{id}")
async def read_pool(call: Call) -> Reply:
    pool, index = await _find_pool(call, call.read)
    return await json_reply(call, pool_json(pool), index)


@routes.write("/v1/node/pools")
@routes.write("/v1/node/pool/{id}")
async def put_pool(call: Call) -> Reply:
    body = await call.body("Name", "Description", "Meta", "CreateIndex", "ModifyIndex")
    if call.id:
        call.check_same_id("Name", body.text("Name"))
    pool = NodePool(call.id or body.text("Name"), body.text("Description"), body.text_map("Meta"))
    written = await call.api.call(node_pools.PUT, node_pools.PutNodePoolRequest(pool))
    return empty_reply(written.index)


@routes.delete("/v1/node/pool/{id}")
async def delete_pool(call: Call) -> Reply:
    return empty_reply((await call.api.call(node_pools.DELETE, DeleteRequest(call.id))).index)


@routes.get("/v1/node/pool/{id}/nodes", *LISTED, "resources", "os")
async def list_pool_nodes(call: Call) -> Reply:
    async def fetch(page: Page, read: Read) -> Listed[Node]:
        found = await _fetch_nodes(call, Page(page.prefix), read)
        members = (node for node in found.items if call.id in (ALL_POOLS, node.facts.pool))
        items, next_token = page_of(members, lambda node: node.id, page)
        return replace(found, items=items, next_token=next_token)

    await _find_pool(call, call.read_now)
    return await answer_list(call, fetch)


@routes.get("/v1/node/pool/{id}/jobs", *LISTED, "meta")
async def list_pool_jobs(call: Call) -> Reply:
    async def fetch(page: Page, read: Read) -> Listed[Entry]:
        found = await fetch_jobs(call, Page(page.prefix), read)
        members = (entry for entry in found.items if entry[0].job.node_pool == call.id)
        items, next_token = page_of(members, lambda entry: " ".join(entry[0].key[::-1]), page)
        return replace(found, items=items, next_token=next_token)

    await _find_pool(call, call.read_now)
    return await answer_list(call, fetch)
