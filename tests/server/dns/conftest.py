"""A real DNS port before a real server, whose catalogue the test fills as a node would."""

import asyncio
from contextlib import asynccontextmanager
from ipaddress import ip_address

import pytest

from steppe_fsm import commands
from steppe_model.api import jobs
from steppe_model.state.allocation import AllocationReport, ServiceEndpoint
from steppe_server.config import DnsConfig
from steppe_server.dns.server import DnsServer
from tests.support.dig import dig
from tests.support.ports import free_port
from tests.support.records import make_job
from tests.support.servers import running_server
from tests.support.waiting import eventually


class Resolver:
    def __init__(self, server, port):
        self.server, self.port = server, port

    async def dig(self, question, **options):
        return await asyncio.to_thread(dig, self.port, *question.split(), **options)

    async def until(self, question, status, data=()):
        async def probe():
            reply = await self.dig(question)
            return (reply.status, reply.data) == (status, list(data))

        await eventually(probe, f"{status} for {question}")


@asynccontextmanager
async def resolving(api, token="", hosts=("127.0.0.1",), domain="steppe", ttl_s=1):
    config = DnsConfig(tuple(map(ip_address, hosts)), free_port(), domain, ttl_s)
    server = DnsServer(api, config, token)
    try:
        await server.start()
        yield Resolver(server, config.port)
    finally:
        await server.stop()


def shop(address, port=80, *tags, name="shop", passing=True):
    return ServiceEndpoint(f"{name}-{address}-{port}", name, address, port, tags, passing=passing)


async def offer(server, *endpoints, job="web", token="", namespace="default", **fields):
    """They take the place of what the job's one allocation has offered."""
    key = namespace, job
    if key not in server.state.jobs:
        request = jobs.SubmitJobRequest(make_job(job, namespace=namespace, **fields))
        await server.remote.acting_as(token).call(jobs.REGISTER, request)
    (alloc,) = await eventually(lambda: server.state.job_allocs(key), "a placement")
    report = AllocationReport(alloc.id, "running", services=endpoints)
    await server.api.store.commit(commands.ReportAllocations(alloc.node_id, (report,)))


@pytest.fixture
async def server(tmp_path):
    async with running_server(tmp_path) as server:
        await server.add_node()
        yield server


@pytest.fixture
async def resolver(server):
    async with resolving(server.api) as resolver:
        yield resolver
