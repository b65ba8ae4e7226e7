"""`call` and `stream` against a real agent, with public names alone."""

import contextlib
import io
import tarfile
import uuid
from datetime import timedelta

import pytest
from msgspec.structs import replace

import steppe
from steppe import rpc
from tests.sdk.helpers import job, public_operations
from tests.support.cluster import Agent, Cluster
from tests.support.waiting import until


class Caller:
    """Makes both clients look alike, and notes which operations were sent."""

    def __init__(self, client):
        self.client, self.called = client, set()
        self.is_async = isinstance(client, steppe.AsyncClient)

    async def __call__(self, method, request=None, **fields):
        self.called.add(method)
        request = request or method.request(**fields)
        if isinstance(method, steppe.UnaryRpc):
            answer = self.client.call(method, request)
            return await answer if self.is_async else answer
        answers = self.client.stream(method, request)
        return [each async for each in answers] if self.is_async else list(answers)

    async def first(self, method, **fields):
        self.called.add(method)
        answers = self.client.stream(method, method.request(**fields))
        if self.is_async:
            async with contextlib.aclosing(answers):
                return await anext(answers)
        with contextlib.closing(answers):
            return next(answers)


@contextlib.asynccontextmanager
async def connect(kind, address, **settings):
    client = kind(address, **settings)
    try:
        yield Caller(client)
    finally:
        if closing := client.close():
            await closing


both_clients = pytest.mark.parametrize("kind", [steppe.Client, steppe.AsyncClient])


async def use_access_control(call, secret):
    root = (await call(rpc.Acl.Bootstrap, new_secret=secret)).token
    assert (await call(rpc.Acl.Self)).token == root
    policy = steppe.AclPolicy(name="nodes", rules='node { policy = "read" }')
    await call(rpc.Acl.PutPolicy, policy=policy)
    assert [each.name for each in (await call(rpc.Acl.ListPolicies)).policies] == ["nodes"]
    role = (await call(rpc.Acl.PutRole, role=steppe.AclRole(name="ops", policies=["nodes"]))).role
    assert (await call(rpc.Acl.ListRoles)).roles == (role,)
    wanted = steppe.AclToken(roles=(steppe.RoleLink(name="ops"),))
    token = (await call(rpc.Acl.PutToken, token=wanted, ttl=timedelta(hours=1))).token
    assert (await call(rpc.Acl.GetToken, id=token.id)).token.ttl == steppe.HOUR
    await call(rpc.Acl.DeleteToken, id=token.id)
    await call(rpc.Acl.DeleteRole, id=role.id)
    await call(rpc.Acl.DeletePolicy, id="nodes")
    assert (await call(rpc.Acl.ListTokens)).tokens == (root,)
    assert not (await call(rpc.Acl.ListRoles)).roles
    assert not (await call(rpc.Acl.ListPolicies)).policies
    await call(rpc.Certificates.Revoke, revocations=(steppe.Revocation(serial="ab"),))
    (revoked,) = (await call(rpc.Certificates.ListRevoked)).revocations
    assert revoked.serial == "ab"


async def use_namespaces_and_pools(call):
    limits = steppe.QuotaResources(cpu=500, devices={"gpu": 1500})
    await call(rpc.Quotas.Put, quota=steppe.Quota(name="small", pools={"gpu": limits}))
    await call(rpc.Namespaces.Put, namespace=steppe.Namespace(name="team", quota="small", weight=2))
    await call(rpc.Namespaces.Put, namespace=steppe.Namespace(name="team"))
    (usage,) = (await call(rpc.Quotas.ListUsage)).usages
    assert (usage.quota.pools, usage.namespaces) == ({"gpu": limits}, ("team",))
    await call(rpc.Namespaces.Delete, id="team")
    await call(rpc.Quotas.Delete, id="small")
    assert not (await call(rpc.Quotas.List)).quotas
    opened = steppe.NamespaceCapabilities(enabled_task_drivers=("raw_exec",))
    everything = steppe.HostAccess(("all",))
    default = steppe.Namespace(name="default", capabilities=opened, host_access=everything)
    await call(rpc.Namespaces.Put, namespace=default)
    (only,) = (await call(rpc.Namespaces.List)).namespaces
    assert only.capabilities == opened
    await call(rpc.NodePools.Put, pool=steppe.NodePool(name="gpu"))
    assert "gpu" in [each.name for each in (await call(rpc.NodePools.List)).pools]
    await call(rpc.NodePools.Delete, id="gpu")
    assert "gpu" not in [each.name for each in (await call(rpc.NodePools.List)).pools]


async def use_a_service(call, waiter):
    quick = steppe.UpdatePolicy(min_healthy_time=steppe.MILLISECOND)
    services = (steppe.Service(name="web", provider="nomad"),)
    web = job("web", "exec sleep 600", "service", update=quick, services=services)
    web = replace(web, groups=(replace(web.groups[0], scaling=steppe.Scaling(min=0, max=9)),))
    assert (await call(rpc.Jobs.Validate, job=web)).job.id == "web"
    assert (await call(rpc.Jobs.Plan, job=web)).work["g"].place == 1
    (eval_id,) = (await call(rpc.Jobs.Register, job=web)).eval_ids
    (running,) = waiter.wait("web", timeout=60)
    assert (await call(rpc.Jobs.Get, id="web")).job.status == "running"
    assert (await call(rpc.Jobs.Summary, id="web")).summary.groups["g"].running == 1
    assert not (await call(rpc.Explanations.Explain, id="web")).groups
    assert not (await call(rpc.Queue.List, job_id="web")).jobs
    assert not (await call(rpc.History.List, job_id="web", failed=True)).allocations
    assert (await call(rpc.Evaluations.Get, id=eval_id)).evaluation.job_id == "web"
    assert eval_id in [each.id for each in (await call(rpc.Evaluations.List)).evaluations]
    assert (await call(rpc.Allocations.Get, id=running.id)).node_name == "dev"
    assert [each.id for each in (await call(rpc.Allocations.List)).allocations] == [running.id]
    assert (await call(rpc.Nodes.ListAllocated)).nodes[running.node_id].allocations == 1
    (listed,) = (await call(rpc.Autoscaling.ListPolicies)).policies
    assert (await call(rpc.Autoscaling.GetPolicy, id=listed.id)).policy.scaling.max == 9
    assert (await call(rpc.Autoscaling.GetStatus, id="web")).groups[0].running == 1
    assert [each.alloc_id for each in (await call(rpc.Usage.Top)).tasks] == [running.id]
    until(lambda: waiter.find_service("web"), "the service")
    assert [each.name for each in (await call(rpc.Services.List)).services] == ["web"]
    assert (await call(rpc.Services.Get, id="web")).instances[0].alloc_id == running.id
    assert (await call(rpc.Services.Resolve, id="WEB")).instances[0].alloc_id == running.id

    assert not (await call(rpc.Rebalances.Plan, job_id="web")).moves
    assert not (await call(rpc.Rebalances.List)).rebalances
    move = steppe.RebalanceMove("default", "web", "g", 0, running.node_id, running.node_id)
    with pytest.raises(steppe.InvalidError, match="the same node at both ends"):
        await call(rpc.Rebalances.Start, moves=[move])
    for method in (rpc.Rebalances.Get, rpc.Rebalances.Stop):
        with pytest.raises(steppe.NotFoundError, match='rebalance "1" not found'):
            await call(method, id="1")

    cat = steppe.NodeCall(alloc_id=running.id, exec=steppe.Exec(command=("cat",)))
    replies = await call(rpc.Nodes.Call, [cat, steppe.NodeCall(stdin=b"\xff", close_stdin=True)])
    assert (b"".join(each.data for each in replies), replies[-1].exit_code) == (b"\xff", 0)

    assert (await call(rpc.Jobs.Evaluate, id="web")).eval_ids
    await call(rpc.Allocations.Stop, id=running.id)
    assert waiter.wait("web", timeout=60)[0].previous_id == running.id
    await call(rpc.Jobs.Scale, id="web", group="g", count=0)
    await call(rpc.Jobs.Revert, id="web", version=0)
    await call(rpc.Jobs.Tag, id="web", name="good")
    history = await call(rpc.Jobs.Versions, id="web")
    assert history.versions[0].tag.name == "good"
    assert [each.job.groups[0].count for each in history.versions] == [1, 0, 1]
    with pytest.raises(steppe.InvalidError, match="only batch work retries"):
        await call(rpc.Jobs.Retry, id="web")
    await call(rpc.Jobs.Stop, id="web", purge=True)


async def use_a_deployment(call, waiter):
    slow = steppe.UpdatePolicy(min_healthy_time=steppe.MINUTE)
    waiter.run(job("slow", "exec sleep 600", "service", update=slow))
    until(lambda: waiter.list_deployments(job_id="slow"), "the deployment")
    (deployment,) = (await call(rpc.Deployments.List, job_id="slow")).deployments
    await call(rpc.Deployments.Steer, id=deployment.id, action="pause")
    assert (await call(rpc.Deployments.Get, id=deployment.id)).deployment.status == "paused"
    waiter.stop("slow", purge=True)


async def use_launches(call, waiter):
    waiter.run(job("asked", "true", parameterized=steppe.Parameterized()))
    dispatched = await call(rpc.Jobs.Dispatch, id="asked", payload=b"\xff")
    assert waiter.get_job(dispatched.job_id).payload == b"\xff"
    waiter.run(replace(job("yearly", "true"), periodic=steppe.Periodic(crons=("@yearly",))))
    launched = await call(rpc.Jobs.Launch, id="yearly")
    (listed,) = (await call(rpc.Jobs.List, page=steppe.Page(prefix="yearly/"))).jobs
    assert listed.job.id == launched.job_id


async def use_results(call, waiter):
    with tarfile.open(fileobj=(sent := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo("given"))
    (uploaded,) = await call(rpc.Results.Upload, [steppe.UploadChunk(data=sent.getvalue())])
    (group,) = (made := job("made", "mv given out")).groups
    task = replace(group.tasks[0], upload=uploaded.digest, outputs=("out",))
    waiter.run(replace(made, groups=(replace(group, tasks=(task,)),)))
    waiter.wait("made", timeout=60)
    listed = await call(rpc.Results.List, job_id="made")
    (result,), index = listed.results, 0
    while result.status == "pending":
        answer = await call(rpc.Results.Get, id=result.id, read=steppe.Read(index))
        result, index = answer.result, answer.index
    assert (await call(rpc.Results.Get, id=result.id)).result.status == "kept"
    chunk = await call(rpc.Results.ReadOutputs, id=result.id)
    with tarfile.open(fileobj=io.BytesIO(chunk.data)) as tar:
        assert tar.getnames() == ["out"]


async def use_the_node(call):
    (node,) = (await call(rpc.Nodes.List)).nodes
    await call(rpc.Nodes.SetEligibility, id=node.id, eligible=False)
    assert not (await call(rpc.Nodes.Get, id=node.id)).node.eligible
    await call(rpc.Nodes.SetDrain, id=node.id, drain=steppe.Drain(deadline=-1), meta={"a": "1"})
    assert (await call(rpc.Nodes.Get, id=node.id)).node.last_drain.meta == {"a": "1"}
    with pytest.raises(steppe.NotFoundError):
        await call(rpc.Nodes.Purge, id="absent")


async def use_the_cluster(call):
    assert [each.name for each in (await call(rpc.Cluster.Status)).servers] == ["dev"]
    assert "steppe_" in (await call(rpc.Cluster.Metrics)).text
    assert (await call.first(rpc.Cluster.Monitor)).lines[0].fields == {"server": "dev"}
    assert (await call.first(rpc.Events.Follow)).index > 0
    await call(rpc.Cluster.SetSchedulerConfig, config=steppe.SchedulerConfig(algorithm="spread"))
    assert (await call(rpc.Cluster.GetSchedulerConfig)).config.algorithm == "spread"
    assert (await call(rpc.Cluster.Collect)).index > 0
    assert (await call(rpc.Cluster.AdoptNodes, id=str(uuid.uuid4()))).index > 0
    for method in (rpc.Cluster.TransferLeadership, rpc.Cluster.RemoveServer):
        with pytest.raises(steppe.NotFoundError, match="no server has the id"):
            await call(method, id="absent")

    await call(rpc.Variables.Write, variable=steppe.Variable(path="kept", items={"a": "1"}))
    chunks = await call(rpc.Cluster.SaveSnapshot)
    await call(rpc.Variables.Write, variable=steppe.Variable(path="kept"), action="delete")
    assert not (await call(rpc.Variables.List)).variables
    assert await call(rpc.Cluster.RestoreSnapshot, chunks)
    assert (await call(rpc.Variables.Get, id="kept")).variable.items == {"a": "1"}


@both_clients
async def test_every_operation_can_be_called(kind, tmp_path):
    secret = str(uuid.uuid4())
    with Cluster(tmp_path) as cluster:
        agent = Agent("dev", tmp_path).configure("acl { enabled = true }", dev=True).start()
        cluster.servers.append(agent)
        cluster.nodes.append(agent)
        until(lambda: "agent started" in agent.log, "the agent")
        with steppe.Client(agent.rpc, token=secret) as waiter:
            async with connect(kind, agent.rpc, token=secret) as call:
                await use_access_control(call, secret)
                await use_namespaces_and_pools(call)
                await use_a_service(call, waiter)
                await use_a_deployment(call, waiter)
                await use_launches(call, waiter)
                await use_results(call, waiter)
                await use_the_node(call)
                await use_the_cluster(call)
    assert call.called == set(public_operations().values())


@both_clients
@pytest.mark.parametrize(
    ("method", "given", "message"),
    [
        (rpc.Jobs.Stop, steppe.GetRequest(), "Jobs.Stop takes a StopJobRequest, not a GetRequest"),
        (rpc.Jobs.Dispatch, steppe.DispatchJobRequest(payload="text"), r"`\$\.payload"),
        (rpc.Events.Follow, steppe.EventsRequest(topics="Job"), r"`\$\.topics"),
        (rpc.Nodes.SetDrain, steppe.DrainRequest(drain=steppe.Drain(deadline=60)), "steppe.SECOND"),
        (rpc.Nodes.Call, steppe.NodeCall(stats=True), "takes an iterable"),
        (rpc.Nodes.Call, [steppe.Empty()], "takes a NodeCall"),
    ],
)
async def test_a_wrong_request_is_refused(kind, address, method, given, message):
    async with connect(kind, address) as call:
        with pytest.raises(steppe.InvalidError, match=message):
            await call(method, given)


def test_call_and_stream_point_to_each_other(client):
    with pytest.raises(steppe.InvalidError, match="use `stream`"):
        client.call(rpc.Cluster.SaveSnapshot, steppe.Read())
    with pytest.raises(steppe.InvalidError, match="use `call`"):
        client.stream(rpc.Cluster.Metrics, steppe.Empty())


@both_clients
async def test_a_request_never_falls_into_the_default_namespace_unasked(kind, address):
    async with connect(kind, address, namespace="team") as call:
        for method, fields in (
            (rpc.Jobs.Stop, {"id": "web"}),
            (rpc.Jobs.Get, {"id": "web"}),
            (rpc.Jobs.Register, {"job": job("stray", "true")}),
            (rpc.Variables.Write, {"variable": steppe.Variable(path="a"), "action": "delete"}),
            (rpc.Allocations.List, {}),
        ):
            with pytest.raises(steppe.InvalidError, match="namespace="):
                await call(method, **fields)
        assert (await call(rpc.Jobs.List, namespace="team")).jobs == ()
        assert (await call(rpc.Nodes.List)).nodes


@both_clients
async def test_an_error_in_the_callers_iterator_is_raised(kind, address):
    def chunks():
        yield steppe.SnapshotChunk(data=b"")
        raise OSError("the disk is gone")

    async with connect(kind, address) as call:
        with pytest.raises(OSError, match="the disk is gone"):
            await call(rpc.Cluster.RestoreSnapshot, chunks())


async def test_the_async_client_streams_from_an_async_iterator(client, address):
    async def calls():
        yield steppe.NodeCall(node_id=client.list_nodes()[0].id, stats=True)

    async with steppe.AsyncClient(address) as other:
        replies = [each async for each in other.stream(rpc.Nodes.Call, calls())]
    assert replies[-1].host_usage.memory_total > 0
