"""Wrong requests get a sentence and a 4xx or 501, and change nothing."""

import asyncio
import json
import random
import re

import aiohttp
import pytest

from steppe_model.errors import SteppeError
from steppe_server.config import AgentInfo
from steppe_server.http import limits
from steppe_server.http.routes import ROUTES
from steppe_server.http.server import HttpServer
from tests.server.http.conftest import job_body

MISTAKES = [
    ("GET", "/v1/volumes", None, 501, "GET /v1/volumes"),
    ("PUT", "/v1/job/web/stable", {}, 501, "PUT /v1/job/web/stable"),
    ("DELETE", "/v1/evaluations", None, 501, "DELETE /v1/evaluations"),
    ("GET", "/v2/jobs", None, 501, "GET /v2/jobs"),
    ("DELETE", "/v1/nodes", None, 405, "takes GET"),
    ("GET", "/v1/job/absent", None, 404, "absent"),
    ("GET", "/v1/namespace/def", None, 404, "def"),
    ("GET", "/v1/jobs?prefx=a", None, 400, 'did you mean "prefix"'),
    ("GET", "/v1/jobs?prefix=a&prefix=b", None, 400, "given twice"),
    ("GET", "/v1/jobs?per_page=-1", None, 400, "per_page"),
    ("GET", "/v1/jobs?index=99999999999999999999", None, 400, "index"),
    ("GET", "/v1/jobs?wait=5", None, 400, "duration"),
    ("GET", "/v1/jobs?stale=perhaps", None, 400, "true or false"),
    ("GET", "/v1/jobs?region=eu", None, 400, 'region "eu"'),
    ("GET", "/v1/jobs?filter=ID%20%3D%3D", None, 400, "character 6"),
    ("GET", "/v1/event/stream?topic=Jobs", None, 400, "Jobs"),
    ("GET", "/v1/client/stats", None, 400, "node_id"),
    ("GET", "/v1/client/allocation/a/exec?command=[%22sh%22]", None, 400, "WebSocket"),
    ("PUT", "/v1/jobs", b"{", 400, "not valid JSON"),
    ("PUT", "/v1/jobs", b'{"Job": "\xff"}', 400, "not valid JSON"),
    ("PUT", "/v1/jobs", b"[" * 100_000, 400, "nested too deeply"),
    ("PUT", "/v1/jobs", [], 400, "must be a JSON object"),
    ("PUT", "/v1/jobs", {}, 400, 'lacks the field "Job"'),
    ("PUT", "/v1/jobs", job_body(count=-1), 400, "count"),
    ("PUT", "/v1/jobs", job_body(Priorty=1), 400, 'did you mean "Priority"'),
    ("PUT", "/v1/jobs", job_body(count=-1, Region="eu", Priority=0), 400, 'group "app"'),
    ("PUT", "/v1/jobs", job_body(Stop=True), 400, '"Stop"'),
    ("PUT", "/v1/jobs", job_body() | {"EnforceIdx": True}, 400, 'did you mean "EnforceIndex"'),
    ("PUT", "/v1/jobs", job_body() | {"EnforceIndex": "yes"}, 400, "true or false"),
    ("PUT", "/v1/jobs", job_body() | {"EnforceIndex": True, "JobModifyIndex": 3}, 409, "Enforcing"),
    ("PUT", "/v1/job/other", job_body(), 400, 'the path names "other"'),
    ("PUT", "/v1/jobs/parse", {"JobHCL": 'job "a" {\n x'}, 400, "input.hcl:"),
    ("PUT", "/v1/namespace", {"Name": "a", "Weight": 0}, 400, "weight must be from 1"),
    ("PUT", "/v1/deployment/promote/d", {}, 400, '"All"'),
]


async def test_each_mistake_is_named(http):
    for method, path, body, status, words in MISTAKES:
        reply = await http.send(method, path, body)
        assert (reply.status, words in reply.text) == (status, True), (path, reply.text)
        assert reply.headers["Content-Type"].startswith("text/plain")
    assert [each["Name"] for each in await http.get("/v1/namespaces")] == ["default"]
    assert await http.get("/v1/jobs") == []


async def test_no_route_answers_nonsense_with_500(http, running):
    await running.add_node()
    await http.submit()
    (alloc,) = await http.placed()
    (deployment,) = await http.get("/v1/deployments")
    ids = ["web", "node", "default", alloc["ID"], alloc["EvalID"], deployment["ID"], "%00%FF%0A"]
    texts = ["", "0", "1", "-1", "true", "web", "é\n\0", "9" * 19, "1|k", "ID == 1", "end", "*"]
    values = [
        *texts,
        None,
        1,
        -1,
        2**63 - 1,
        2**70,
        1.5,
        True,
        [],
        ["a"],
        [1],
        {"a": "b"},
        {"a": 1},
    ]
    values += [{"Group": "app"}, {"Deadline": 2**63 - 1}, {"TTL": -1}, job_body()["Job"]]
    fields = """Job JobHCL Variables Submission EvalPriority JobVersion Count Target Meta Payload
        Priority DrainSpec Eligibility Name Items Lock Groups All Prefix Text Context Namespace
        SchedulerAlgorithm HealthyAllocationIDs Signal JobModifyIndex"""
    rng = random.Random(2)
    skipped = ("/v1/event/stream", "/v1/agent/monitor", "/v1/node/{id}/purge")
    for route in [route for route in ROUTES if route.path not in skipped] * 8:
        path = re.sub(r"\{\w+\}", rng.choice(ids), route.path)
        names = rng.sample(sorted(route.parameters - {"index", "region"}), rng.randint(0, 2))
        query = {name: rng.choice(texts) for name in names}
        body = {name: rng.choice(values) for name in rng.sample(fields.split(), rng.randint(0, 2))}
        sent = None if route.method == "GET" else body
        reply = await http.send(route.method, path, sent, **query)
        assert reply.status != 500, (route.method, path, query, body)


async def test_every_field_of_a_body_is_checked(http, running):
    await running.add_node()
    await http.submit()
    bodies = {
        "/v1/jobs": job_body() | {"Submission": {"Source": "x"}, "EvalPriority": 1},
        "/v1/job/web/scale": {"Count": 1, "Target": {"Group": "app"}, "Message": "m"},
        "/v1/job/web/revert": {"JobVersion": 0, "EnforcePriorVersion": 0},
        "/v1/node/node/drain": {"DrainSpec": {"Deadline": 1}, "Meta": {"a": "b"}},
        "/v1/var/a?lock-acquire": {"Items": {"a": "b"}, "Lock": {"TTL": "10s", "LockDelay": 1}},
        "/v1/namespace": {"Name": "n", "Description": "d", "Meta": {"a": "b"}},
        "/v1/search/fuzzy": {"Text": "we", "Context": "all"},
    }

    def spoiled(value):
        yield from (None, "", "\0", -1, 2**63 - 1, 2**64, 0.5, [], [[]], {"": ""})
        if isinstance(value, dict):
            for key in value:
                yield from (value | {key: wrong} for wrong in spoiled(value[key]))

    for path, body in bodies.items():
        for wrong in spoiled(body):
            reply = await http.send("PUT", path, wrong)
            assert reply.status < 500, (path, wrong, reply.text)


async def test_bodies_are_read_as_go_reads_them(http):
    body = {"job": job_body()["Job"], "enforceindex": None, "AddedLater": "", "Region": "global"}
    await http.put("/v1/jobs", b"\xef\xbb\xbf" + json.dumps(body).encode() + b"\r\n")
    assert (await http.get("/v1/job/web"))["Version"] == 0


async def test_a_web_page_cannot_submit_a_job(http):
    for headers in (
        {"Origin": "https://example.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.test"},
        {"Host": "127.0.0.1.rebound.test:80", "Origin": "http://127.0.0.1.rebound.test:80"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert (await http.send("POST", "/v1/jobs", job_body(), headers)).status == 403, headers
    assert await http.get("/v1/jobs") == []
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        url = f"{http.url}/v1/client/allocation/a/exec"
        await http.session.ws_connect(url, origin="https://example.test")
    assert refusal.value.status == 403
    for headers in ({"Origin": http.url}, {"Host": "localhost:4646"}, {"Host": "[::1]:4646"}):
        assert (await http.send("POST", "/v1/jobs", job_body(), headers)).status == 200, headers


async def begin_upload(http, length, start=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", http.server.port)
    writer.write(b"PUT /v1/jobs HTTP/1.1\r\nHost: localhost\r\n")
    writer.write(b"Content-Length: %d\r\n\r\n%s" % (length, start))
    return reader, writer


async def test_a_body_past_the_limit_is_refused_before_it_is_sent(http):
    reader, writer = await begin_upload(http, limits.MAX_BODY_BYTES + 1)
    assert b"413" in await reader.readline()
    writer.close()


async def test_a_chunked_body_is_counted_too(http, monkeypatch):
    async def chunks():
        for _ in range(3):
            yield b" " * limits.MIB

    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 2 * limits.MIB)
    async with http.session.put(f"{http.url}/v1/jobs", data=chunks()) as reply:
        assert (reply.status, "limit of 2 MiB" in await reply.text()) == (413, True)


async def test_held_bodies_are_bounded_and_given_back(http, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_BODY_BYTES", 1000)
    _, writer = await begin_upload(http, 1000, b" " * 900)
    await http.serving(1)
    assert (await http.send("PUT", "/v1/jobs", job_body())).status == 429
    writer.close()
    await http.serving(0)
    await http.submit()


async def test_a_stalled_upload_is_dropped(http, monkeypatch):
    monkeypatch.setattr(limits, "STALL_TIMEOUT_S", 0.05)
    reader, writer = await begin_upload(http, 10, b"{")
    assert b"408" in await reader.readline()
    writer.close()


async def test_requests_past_the_limit_are_refused_until_one_leaves(http, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REQUESTS", 1)
    waiting = asyncio.create_task(http.get("/v1/jobs", index=10**6))
    await http.serving(1)
    assert (await http.send("GET", "/v1/nodes")).status == 429
    waiting.cancel()
    await http.serving(0)
    assert await http.get("/v1/nodes") == []


async def test_a_busy_port_is_one_sentence(http, running):
    port = http.server.port
    second = HttpServer(running.api, AgentInfo("b", "dc1", "", True, "", "", ""), "127.0.0.1", port)
    with pytest.raises(SteppeError) as refusal:
        await second.start()
    sentence = f"Cannot listen for HTTP on 127.0.0.1:{port}: address already in use."
    assert str(refusal.value) == sentence
    await second.stop()
