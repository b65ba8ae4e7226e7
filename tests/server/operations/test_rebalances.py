"""Rebalances on a real server: the operations, who may call them, and their routes."""

import pytest
import structlog
from msgspec.structs import replace

from steppe_fsm.commands import ReportAllocations
from steppe_model.api import jobs, rebalances
from steppe_model.api.common import DeleteRequest, GetRequest, ListRequest
from steppe_model.api.rebalances import PlanRebalanceRequest, StartRebalanceRequest
from steppe_model.errors import (
    ConflictError,
    DeniedError,
    InvalidError,
    NotFoundError,
    OverloadedError,
)
from steppe_model.spec.job import MigratePolicy, UpdatePolicy
from steppe_model.state.allocation import AllocationReport
from steppe_model.state.rebalance import MAX_MOVES, RebalanceMove
from steppe_server.operations.rebalances import NOT_YOURS
from steppe_server.operations.registry import MAX_REBALANCE_PLANS
from tests.server.http.conftest import serving
from tests.server.state.test_levels import mixed_servers
from tests.support.records import make_group, make_job
from tests.support.servers import running_server
from tests.support.waiting import eventually

TEAM = 'namespace "team" { policy = "write" }\n'
READS_DEFAULT = 'namespace "default" { policy = "read" }\n'


async def bunch(server, api, *namespaces):
    """In each namespace, both copies of "web" run on "node". Then "spare" joins."""
    group = make_group(count=2, update=UpdatePolicy(max_parallel=0))
    for each in namespaces:
        await api.call(jobs.REGISTER, jobs.SubmitJobRequest(make_job(group=group, namespace=each)))
    await eventually(lambda: len(server.state.allocs) == 2 * len(namespaces), "the placements")
    reports = tuple(AllocationReport(each, "running") for each in server.state.allocs)
    await server.api.store.commit(ReportAllocations("node", reports))
    await server.add_node("spare")


async def plan(api, namespace="*", **fields):
    return await api.call(rebalances.PLAN, PlanRebalanceRequest(namespace, **fields))


async def start(api, moves, **fields):
    written = await api.call(rebalances.START, StartRebalanceRequest(tuple(moves), **fields))
    return str(written.index)


def namespaces_of(found):
    return [each.namespace for each in found.moves]


@pytest.fixture
async def server(tmp_path):
    async with running_server(tmp_path) as running:
        await running.add_node()
        await bunch(running, running.remote, "default")
        yield running


@pytest.fixture
async def shared(secured):
    await bunch(secured.server, secured.root, "default", "team")
    return secured


async def test_a_plan_changes_nothing_and_a_retried_start_counts_once(server):
    before = server.state.index
    moves = (await plan(server.remote, "default", job_id="web")).moves
    assert (len(moves), server.state.index) == (1, before)
    claimed = [replace(moves[0], status="done", alloc_id="x", to_node_name="x")]
    (only,) = {await start(server.remote, claimed, request_id="once") for _ in range(2)}
    await eventually(lambda: server.state.node_allocs("spare"), "the replacement")
    (move,) = (await server.remote.call(rebalances.GET, GetRequest(only))).rebalance.moves
    assert (move.status, move.to_node_name) == ("moving", "spare")
    (held,) = (await plan(server.remote)).unmoved
    assert held.reason == f"rebalance {only} is moving its job"


async def test_bad_requests_are_refused_and_change_nothing(server):
    (move,), before = (await plan(server.remote)).moves, server.state.index
    for moves, kind, words in (
        ([], InvalidError, "1 to 1000 moves"),
        ([move] * (MAX_MOVES + 1), InvalidError, "1 to 1000 moves"),
        ([replace(move, job_id="absent")], NotFoundError, "absent"),
        ([replace(move, group="absent")], NotFoundError, 'no group "absent"'),
        ([replace(move, to_node_id="absent")], NotFoundError, "absent"),
        ([replace(move, to_node_id="node")], InvalidError, "the same node"),
    ):
        with pytest.raises(kind, match=words):
            await start(server.remote, moves)
    for namespace, job_id, kind in (
        ("*", "web", InvalidError),
        ("absent", "", NotFoundError),
        ("default", "absent", NotFoundError),
    ):
        with pytest.raises(kind):
            await plan(server.remote, namespace, job_id=job_id)
    assert server.state.index == before


async def test_only_so_many_plans_are_made_at_once(server):
    for _ in range(MAX_REBALANCE_PLANS):
        await server.api._context.rebalance_planners.acquire()
    with pytest.raises(OverloadedError):
        await plan(server.remote)


async def test_a_served_plan_can_be_posted_as_it_is(server):
    async with serving(server.api) as http:
        served = await http.get("/v1/rebalances/plan", job="web")
        refused = await http.send("PUT", "/v1/rebalances", {"Moves": [{"JobID": "web"}]})
        assert (refused.status, "TaskGroup" in refused.text) == (400, True)
        started = (await http.put("/v1/rebalances", served))["ID"]
        await eventually(lambda: server.state.node_allocs("spare"), "the replacement")
        await http.put(f"/v1/rebalance/stop/{started}")
        found = await http.get(f"/v1/rebalance/{started}")
        assert await http.get("/v1/rebalances") == [found]
    assert [(it["ToNodeName"], it["Status"]) for it in found["Moves"]] == [("spare", "moving")]


async def test_a_plan_has_only_what_its_caller_may_read_and_move(shared):
    assert namespaces_of(await plan(shared.root)) == ["default", "team"]
    found = await plan(await shared.holder(TEAM))
    assert (namespaces_of(found), found.unmoved) == (["team"], ())
    reader = await shared.holder(TEAM + READS_DEFAULT)
    found = await plan(reader)
    assert (namespaces_of(found), [it.reason for it in found.unmoved]) == (["team"], [NOT_YOURS])
    assert namespaces_of(await plan(reader, "default")) == ["default"]
    with pytest.raises(DeniedError, match="read-job"):
        await plan(await shared.holder(TEAM), "default")


async def test_to_start_or_stop_needs_every_namespace_and_to_read_shows_ones_own(shared):
    moves, member = (await plan(shared.root)).moves, await shared.holder(TEAM)
    with pytest.raises(DeniedError, match='submit-job on namespace "default"'):
        await start(await shared.holder(TEAM + READS_DEFAULT), moves)
    with structlog.testing.capture_logs() as lines:
        started = await start(shared.root, moves)
    assert "default/web,team/web" in [each.get("id") for each in lines]
    seen = (await member.call(rebalances.GET, GetRequest(started))).rebalance
    (listed,) = (await member.call(rebalances.LIST, ListRequest("*"))).rebalances
    assert namespaces_of(seen) == namespaces_of(listed) == ["team"]
    with pytest.raises(DeniedError, match="every namespace") as refusal:
        await member.call(rebalances.STOP, DeleteRequest(started))
    assert "default" not in str(refusal.value)
    await shared.root.call(rebalances.STOP, DeleteRequest(started))


async def test_compacting_needs_rights_on_nodes(shared):
    member = await shared.holder(TEAM)
    with pytest.raises(DeniedError, match="node:read"):
        await plan(member, compact=True)
    reader = await shared.holder(TEAM + 'node { policy = "read" }')
    await plan(reader, compact=True)
    with pytest.raises(DeniedError, match="node:write"):
        await start(reader, (await plan(reader)).moves, compact=True)


async def test_it_is_refused_while_an_old_server_is_a_member(tmp_path, monkeypatch):
    kept = make_job(group=make_group(migrate=MigratePolicy(rebalance=True)))
    async with mixed_servers(tmp_path, monkeypatch) as (new, _):
        for attempt in plan(new.remote), start(new.remote, [RebalanceMove()]), new.submit(kept):
            with pytest.raises(ConflictError, match=r"rebalanc.* needs cluster level 2"):
                await attempt
