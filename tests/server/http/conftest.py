"""A real server with its HTTP port."""

import json
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
import pytest

from steppe_server.config import AgentInfo
from steppe_server.http.server import HttpServer
from tests.support.servers import running_server
from tests.support.waiting import eventually


class Reply(NamedTuple):
    status: int
    headers: object
    text: str

    @property
    def json(self):
        assert self.status in (200, 409), self.text
        return json.loads(self.text)

    @property
    def index(self):
        return int(self.headers["X-Nomad-Index"])


def job_body(id="web", count=1, **fields):
    task = {"Name": "main", "Driver": "raw_exec", "Config": {"command": "/bin/true"}}
    task["Resources"] = {"CPU": 10, "MemoryMB": 10}
    group = {"Name": "app", "Count": count, "Tasks": [task], "EphemeralDisk": {"SizeMB": 110}}
    return {"Job": {"ID": id, "TaskGroups": [group], **fields}}


class Client:
    def __init__(self, server, session):
        self.server, self.session = server, session
        self.url = f"http://127.0.0.1:{server.port}"

    async def send(self, method, route, body=None, headers=None, **params):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        options = {"data": data, "params": params, "headers": headers}
        async with self.session.request(method, self.url + route, **options) as reply:
            return Reply(reply.status, reply.headers, await reply.text(errors="replace"))

    async def get(self, path, **params):
        return (await self.send("GET", path, **params)).json

    async def put(self, path, body=None, **params):
        reply = await self.send("PUT", path, body, **params)
        assert reply.status == 200, reply.text
        return reply.json if reply.text else None

    async def submit(self, *args, **fields):
        return await self.put("/v1/jobs", job_body(*args, **fields))

    async def placed(self, job_id="web", count=1):
        async def probe():
            found = await self.get(f"/v1/job/{job_id}/allocations")
            return found if len(found) == count else None

        return await eventually(probe, f"{count} allocations")

    async def serving(self, count):
        await eventually(lambda: self.server.in_progress == count, f"{count} open requests")


@asynccontextmanager
async def serving(api, is_server=True, metric_sources=(), **security):
    agent = AgentInfo(
        "agent", "dc1", "1.2.3", is_server, "", "127.0.0.1:1", "127.0.0.1:2", None, metric_sources
    )
    server = HttpServer(api, agent, "127.0.0.1", 0, **security)
    await server.start()
    try:
        async with aiohttp.ClientSession() as session:
            yield Client(server, session)
    finally:
        await server.stop()


@pytest.fixture
async def running(tmp_path):
    async with running_server(tmp_path) as server:
        yield server


@pytest.fixture
async def http(running):
    async with serving(running.api) as client:
        yield client
