"""With access control on, every RPC and route refuses whoever lacks the right."""

import json
import re
from typing import NamedTuple

import aiohttp
import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from steppe_model.api import acl
from steppe_model.api.catalogue import METHODS
from steppe_model.api.method import Feed, Unary
from steppe_model.errors import DeniedError, SteppeError
from steppe_model.node_protocol.calls import ReadLogs
from steppe_model.state.acl import AclPolicy, AclToken
from steppe_model.state.cluster import Namespace, NodePool, Variable
from steppe_model.state.rebalance import RebalanceMove
from steppe_server.http.routes import PUBLIC
from tests.server.http.conftest import job_body, serving
from tests.support.needs import ROOT
from tests.support.records import make_job
from tests.support.servers import running_server
from tests.support.waiting import eventually

WRONG = "00000000-0000-0000-0000-000000000000"
OTHER_RULES = """
namespace "other" {
  policy       = "write"
  capabilities = ["alloc-node-exec"]
  variables {
    path "*" { capabilities = ["read", "write", "list", "destroy"] }
  }
}"""
MOVE = {"JobID": "private", "TaskGroup": "app", "Index": 0}
MOVE |= {"FromNodeID": "private", "ToNodeID": "private2"}
PUBLIC_RPCS = {"Cluster/Status", "Acl/Bootstrap"}
# A node shows its certificate and its own secret instead of a token.
NODE_RPCS = {"Nodes/Register", "Nodes/Connect", "Nodes/Answer"}
# So do these, or else a server shows its certificate. tests/server/results has their refusals.
NODE_RPCS |= {
    f"{each.service}/{each.name}" for each in METHODS if each.service == "ResultTransfers"
}
# These answer any valid token, with only what that token may see.
FILTERED_RPCS = {
    "Acl/Self",
    "Acl/ListPolicies",
    "Acl/ListRoles",
    "Namespaces/List",
    "NodePools/List",
    "Jobs/Validate",
}
FILTERED_ROUTES = {
    "GET /v1/acl/token/self",
    "GET /v1/acl/policies",
    "GET /v1/acl/roles",
    "GET /v1/acl/role/{id}",
    "GET /v1/acl/role/name/{id}",
    "GET /v1/acl/policy/self",
    "GET /v1/acl/policy/{id}",
    "GET /v1/node/{id}/allocations",
    "GET /v1/evaluation/{id}/allocations",
    "GET /v1/deployment/allocations/{id}",
    "GET /v1/namespaces",
    "GET /v1/namespace/{id}",
    "GET /v1/node/pools",
    "GET /v1/node/pool/{id}",
    "GET /v1/node/pool/{id}/nodes",
    "GET /v1/node/pool/{id}/jobs",
    *(f"{verb} /v1/{path}" for verb in ("PUT", "POST") for path in ("search", "search/fuzzy")),
    *(f"{verb} /v1/{path}" for verb in ("PUT", "POST") for path in ("jobs/parse", "validate/job")),
}


class Closed(NamedTuple):
    running: object
    http: object
    manager: str
    other: str
    ids: dict


@pytest.fixture
async def closed(tmp_path):
    """Every object here is called "private", or belongs to one that is."""
    async with running_server(tmp_path, acl_enabled=True) as running, serving(running.api) as http:
        await running.add_node("private")
        first = await http.put("/v1/acl/bootstrap")
        http.session.headers["X-Nomad-Token"] = first["SecretID"]
        for name in ("default", "other", "private"):
            await http.put("/v1/namespace", {"Name": name, "HostAccess": ["all"]})
        for name in ("other", "private"):
            await http.put(f"/v1/acl/policy/{name}", {"Rules": OTHER_RULES})
        role = await http.put("/v1/acl/role", {"Name": "private", "Policies": [{"Name": "other"}]})
        await http.put("/v1/node/pool/private")
        await http.put("/v1/var/private", {"Items": {"a": "private"}})
        other = await http.put("/v1/acl/token", {"Type": "client", "Policies": ["other"]})
        job = job_body("private")
        job["Job"]["TaskGroups"][0]["Scaling"] = {"Min": 1, "Max": 2}
        await http.put("/v1/jobs", job)
        (scaling_policy,) = await http.get("/v1/scaling/policies")
        (alloc,) = await http.placed("private")
        (deployment,) = await http.get("/v1/deployments")
        await running.add_node("private2")
        rebalance = await http.put("/v1/rebalances", {"Moves": [MOVE]})
        await eventually(lambda: running.state.rebalances[rebalance["ID"]].ended, "its end")
        del http.session.headers["X-Nomad-Token"]
        ids = {
            "rebalance": rebalance["ID"],
            "allocation": alloc["ID"],
            "client": alloc["ID"],
            "results": alloc["ID"],
            "evaluation": alloc["EvalID"],
            "deployment": deployment["ID"],
            "autoscaling": scaling_policy["ID"],
            "scaling": scaling_policy["ID"],
            "acl/role/{": role["ID"],
            "acl/token": first["AccessorID"],
        }
        yield Closed(running, http, first["SecretID"], other["SecretID"], ids)


def id_for(closed, subject):
    """The id of a real object of the kind that a path or a service is about."""
    subject = subject.lower().removeprefix("/v1/")
    return next(
        (found for kind, found in closed.ids.items() if subject.startswith(kind)), "private"
    )


def contents(state):
    return {name: dict(table) for name, table in state.tables.items()}


async def served_rpcs(address):
    async with grpc.aio.insecure_channel(address) as channel:
        stub = reflection_pb2_grpc.ServerReflectionStub(channel)

        async def ask(**question):
            requests = iter([reflection_pb2.ServerReflectionRequest(**question)])
            (answer,) = [each async for each in stub.ServerReflectionInfo(requests)]
            return answer

        found = set()
        for service in (await ask(list_services="")).list_services_response.service:
            answer = await ask(file_containing_symbol=service.name)
            file = FileDescriptorProto.FromString(
                answer.file_descriptor_response.file_descriptor_proto[0]
            )
            for each in file.service:
                found |= {f"/{file.package}.{each.name}/{rpc.name}" for rpc in each.method}
        return {path for path in found if not path.startswith("/grpc.")}


def request_for(closed, method):
    values = {
        "id": id_for(closed, "acl/token" if "Token" in method.name else method.service),
        "alloc_id": closed.ids["allocation"] if method.name == "Call" else "",
        "read_logs": ReadLogs(),
        "moves": (RebalanceMove("default", "private", "app", 0, "private", "private2"),),
        "job": make_job("mine"),
        "pool": NodePool("private"),
        "variable": Variable(path="private", items={"a": "b"}),
        "token": AclToken(type="management"),
        "policy": AclPolicy("other", rules='node { policy = "write" }'),
    }
    if (method.service, method.name) == ("Namespaces", "Put"):
        values["namespace"] = Namespace("private")
    return method.request(
        **{k: v for k, v in values.items() if k in method.request.__struct_fields__}
    )


async def first_answer(api, method, request):
    if isinstance(method, Unary):
        return await api.call(method, request)

    async def only():
        yield request

    answers = api.feed(method, request) if isinstance(method, Feed) else api.duplex(method, only())
    try:
        return await anext(answers)
    finally:
        await answers.aclose()


async def test_every_rpc_refuses_strangers(closed):
    known = {method.path: method for method in METHODS}
    served = await served_rpcs(closed.running.address)
    assert served == set(known)
    before, admitted = contents(closed.running.state), []
    for path in sorted(served):
        name, method = path.removeprefix("/steppe.v1."), known[path]
        if name in PUBLIC_RPCS | NODE_RPCS:
            continue
        for who, token in {"none": "", "wrong": WRONG, "other": closed.other}.items():
            api = closed.running.remote.acting_as(token)
            try:
                answer = await first_answer(api, method, request_for(closed, method))
            except DeniedError:
                continue
            except SteppeError as error:
                answer = error
            if not (who == "other" and name in FILTERED_RPCS and "private" not in repr(answer)):
                admitted.append((name, who, answer))
    assert not admitted, "\n".join(map(str, admitted))
    assert contents(closed.running.state) == before


BODIES = {
    "/v1/jobs$|/v1/job/{path}$|plan": job_body("private"),
    "validate": job_body("mine"),
    "parse": {"JobHCL": 'job "mine" {}'},
    "revert": {"JobVersion": 0},
    "scale": {"Count": 2, "Target": {"Group": "app"}},
    "/rebalances$": {"Moves": [MOVE]},
    "promote": {"All": True},
    "eligibility": {"Eligibility": "ineligible"},
    "metadata": {"Meta": {"a": "b"}},
    "/var/": {"Items": {"a": "b"}},
    "/namespace$|/pools$": {"Name": "private"},
    "/acl/token": {"Type": "management"},
    "search$": {"Prefix": "priv"},
    "fuzzy": {"Text": "priv"},
}
QUERY = {"path": "alloc", "node_id": "private", "node": "x", "id": "x", "command": '["sh"]'}


async def status_and_text(closed, route, headers):
    """The answer to a well-formed request, so that a refusal can only be for want of rights."""
    path = re.sub(r"\{\w+\}", id_for(closed, route.path), route.path)
    query = {name: value for name, value in QUERY.items() if name in route.parameters}
    body = next((body for where, body in BODIES.items() if re.search(where, route.path)), {})
    session, url = closed.http.session, closed.http.url + path
    if path.endswith("/exec"):
        with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
            await session.ws_connect(url, params=query, headers=headers)
        return refusal.value.status, ""
    data = None if route.method == "GET" else json.dumps(body)
    async with session.request(
        route.method, url, params=query, headers=headers, data=data
    ) as reply:
        return reply.status, (await reply.content.readany()).decode(errors="replace")


async def test_every_route_refuses_strangers(closed):
    before, admitted = contents(closed.running.state), []
    routes = [route for route in closed.http.server.routes if route.path not in PUBLIC]
    assert len(routes) > 100
    for route in routes:
        name = f"{route.method} {route.path}"
        for who, token in {"none": "", "wrong": WRONG, "other": closed.other}.items():
            status, text = await status_and_text(closed, route, {"X-Nomad-Token": token})
            blind = status == 404 or (status == 200 and "private" not in text)
            if status != 403 and not (who == "other" and name in FILTERED_ROUTES and blind):
                admitted.append((name, who, status, text[:200]))
    assert not admitted, "\n".join(map(str, admitted))
    assert contents(closed.running.state) == before


async def test_the_public_routes_are_the_documented_ones(closed):
    page = (ROOT / "docs" / "http-api.md").read_text()
    sentence = re.search(r"These need no token:(.*?)\.\s", page, re.DOTALL)[1]
    assert set(re.findall(r"`(/v1/\S+)`", sentence)) == set(PUBLIC)
    for path in set(PUBLIC) - {"/v1/acl/bootstrap"}:
        assert (await closed.http.send("GET", path)).status == 200
    assert (await closed.http.send("PUT", "/v1/acl/bootstrap")).status in (400, 409)


async def test_a_token_reaches_its_own_namespace_by_any_door(closed):
    bearer = {"Authorization": f"Bearer {closed.other}"}
    body = job_body(Namespace="other")
    assert (await closed.http.send("PUT", "/v1/jobs", body, bearer)).status == 200
    listed = await closed.http.send("GET", "/v1/jobs", headers=bearer, namespace="*")
    assert [job["ID"] for job in listed.json] == ["web"]
    async with serving(closed.running.remote, is_server=False) as node:
        assert (
            await node.send("GET", "/v1/job/web", None, bearer, namespace="other")
        ).status == 200
        for path in ("/v1/job/private", "/v1/metrics", "/v1/agent/self"):
            assert (await node.send("GET", path, headers=bearer)).status == 403
            assert (
                await node.send("GET", path, None, {"X-Nomad-Token": closed.manager})
            ).status == 200


async def test_a_stranger_is_not_told_how_to_mend_its_request(closed):
    assert (await closed.http.send("PUT", "/v1/jobs", {})).status == 403
    assert (
        await closed.http.send("PUT", "/v1/jobs", {}, {"X-Nomad-Token": closed.other})
    ).status == 400


async def test_a_browser_shows_its_token_in_the_first_frame(closed):
    url = f"{closed.http.url}/v1/client/allocation/{closed.ids['allocation']}/exec"
    reasons = []
    for token in (closed.other, closed.manager):
        params = {"command": '["sh"]', "ws_handshake": "true"}
        async with closed.http.session.ws_connect(url, params=params) as socket:
            await socket.send_json({"version": 1, "auth_token": token})
            reasons.append((await socket.receive()).extra)
    # The manager gets as far as the node, which has no agent.
    assert ["Permission denied" in reason for reason in reasons] == [True, False]


async def test_a_token_keeps_its_secret_and_expiry(closed):
    closed.http.session.headers["X-Nomad-Token"] = closed.manager
    made = await closed.http.put("/v1/acl/token", {"Type": "management", "ExpirationTTL": "1h"})
    path = f"/v1/acl/token/{made['AccessorID']}"
    renamed = await closed.http.put(path, made | {"Name": "new"})
    assert (renamed["Name"], renamed["ExpirationTime"]) == ("new", made["ExpirationTime"])
    assert (await closed.http.get(path))["SecretID"] == ""
    for change in ({"SecretID": WRONG}, {"ExpirationTime": "2001-01-01T00:00:00+01:00"}):
        assert (await closed.http.send("PUT", path, made | change)).status == 400
    mine = await closed.running.remote.acting_as(made["SecretID"]).call(
        acl.SELF, acl.SELF.request()
    )
    assert mine.token.name == "new"
