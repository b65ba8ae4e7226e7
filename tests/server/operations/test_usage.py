"""`top`, with a real node agent and real tasks."""

import contextlib
import sys

import pytest
from msgspec.structs import replace

from steppe_model.api import acl, jobs, namespaces, usage
from steppe_model.api.common import Read
from steppe_model.api.usage import TopRequest
from steppe_model.errors import InvalidError, NotFoundError, OverloadedError
from steppe_model.state.acl import AclPolicy, AclToken
from steppe_server.nodes.meter import NOT_CONNECTED
from steppe_server.operations.top_turns import MAX_CALLERS, TopTurns
from tests.client.harness import job_of, running_cluster
from tests.server.http.conftest import serving
from tests.support.records import make_task, open_namespace
from tests.support.servers import running_server
from tests.support.waiting import eventually

MEGABYTE = 1 << 20
HOLD = "import time; held = b'x' * (60 << 20); print('held', flush=True); time.sleep(600)"


async def test_tasks_are_listed_by_their_use_beside_what_they_reserved(tmp_path):
    async with running_cluster(tmp_path) as cluster:
        agent = await cluster.add_agent()
        await cluster.run(job_of(make_task(cpu=50, script="while :; do :; done"), id="busy"))
        holding = make_task(memory_mb=200, config={"command": sys.executable, "args": ["-c", HOLD]})
        await cluster.log_with(await cluster.run(job_of(holding, id="large")), "held")
        await cluster.server.add_node("absent", drivers={})

        async def top(**fields):
            return await cluster.server.remote.call(usage.TOP, TopRequest(**fields))

        found = await top()
        busy, large = found.tasks
        assert (busy.job_id, busy.reserved_cpu_mhz, busy.node_name) == ("busy", 50, "node")
        assert busy.cpu_percent > 100 > large.cpu_percent
        assert 60 * MEGABYTE < large.memory_bytes < large.reserved_memory_bytes == 200 * MEGABYTE
        (node,) = found.nodes
        assert (node.id, node.reserved_cpu_mhz) == (agent.node_id, 150)
        assert (node.total_cpu_mhz, node.reserved_memory_bytes) == (100_000, 300 * MEGABYTE)
        assert node.memory_bytes > large.memory_bytes
        assert [(it.name, it.reason) for it in found.unmeasured] == [("absent", NOT_CONNECTED)]

        largest = await top(sort="memory", limit=1)
        assert ([each.job_id for each in largest.tasks], largest.task_count) == (["large"], 2)
        assert [each.job_id for each in (await top(reverse=True)).tasks] == ["large", "busy"]
        async with serving(cluster.server.api) as http:
            one = await http.get("/v1/top", job="large")
        assert [(it["JobID"], it["ReservedCPUMHz"]) for it in one["Tasks"]] == [("large", 100)]
        assert ([each["Name"] for each in one["Nodes"]], one["Unmeasured"]) == (["node"], [])


async def test_a_token_sees_only_the_tasks_and_nodes_that_it_may_read(tmp_path):
    async with running_cluster(tmp_path, acl_enabled=True) as cluster:
        remote = cluster.server.remote
        root = remote.acting_as((await remote.call(acl.BOOTSTRAP, acl.BootstrapRequest())).secret)
        await cluster.add_agent()

        async def top_as(rules):
            await root.call(acl.PUT_POLICY, acl.PutPolicyRequest(AclPolicy("p", "", rules)))
            made = await root.call(acl.PUT_TOKEN, acl.PutTokenRequest(AclToken(policies=("p",))))
            found = await remote.acting_as(made.secret).call(usage.TOP, TopRequest("*"))
            tasks = [each.namespace for each in found.tasks]
            return tasks, found.task_count, len(found.nodes), found.nodes_hidden

        for name in ("default", "team"):
            await root.call(namespaces.PUT, open_namespace(name))
            job = replace(job_of(make_task(), id=name), namespace=name)
            await root.call(jobs.REGISTER, jobs.SubmitJobRequest(job))
            (allocation,) = await eventually(lambda name=name: cluster.allocs(name), "a placement")
            await cluster.reaches(allocation, "running")
        assert await top_as('namespace "team" { policy = "read" }') == (["team"], 1, 0, True)
        assert await top_as('node { policy = "read" }') == ([], 0, 1, False)


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"limit": 0}, InvalidError, "from 1 to 10,000"),
        ({"sort": "size"}, InvalidError, "cpu-percent"),
        ({"read": Read(index=1)}, InvalidError, "no index to wait for"),
        ({"job_id": "web", "namespace": "*"}, InvalidError, "one namespace"),
        ({"job_id": "web"}, NotFoundError, "web"),
        ({"node_id": "gone"}, NotFoundError, "gone"),
    ],
)
async def test_a_bad_request_is_refused(tmp_path, fields, error, words):
    async with running_server(tmp_path) as server:
        with pytest.raises(error, match=words):
            await server.api.call(usage.TOP, TopRequest(**fields))


def test_one_caller_too_many_is_refused_until_another_has_left():
    turns = TopTurns()
    with contextlib.ExitStack() as callers:
        for _ in range(MAX_CALLERS):
            callers.enter_context(turns.admitted())
        with pytest.raises(OverloadedError):
            callers.enter_context(turns.admitted())
    with turns.admitted():
        pass
