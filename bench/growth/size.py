"""How time and memory grow with allocations and nodes."""

import time

import aiohttp

from bench.cluster import MIB, BenchError, SimNode
from bench.growth.servers import job, started
from steppe_model.api import allocations, cluster, jobs
from steppe_model.api.common import Page, Read

ONE_MESSAGE = 100_000  # allocations; about the most that fit


async def _count(body: aiohttp.StreamReader, mark: bytes) -> tuple[int, int]:
    """How often the mark occurs, and the body's length. Parsing would be timed with the list."""
    found, length, tail = 0, 0, b""
    async for chunk in body.iter_any():
        text = tail + chunk
        found, length, tail = found + text.count(mark), length + len(chunk), text[1 - len(mark) :]
    return found, length


async def size(nodes: int = 1000, allocs: int = 10_000) -> dict[str, float]:
    """Place one job, evaluate it again, list it, snapshot it, then restart every server."""
    async with started() as bench:
        at_rest, term = bench.rss_mib(), await bench.figure("raft_term")
        await bench.servers.add_nodes([SimNode.numbered(n) for n in range(nodes)])
        figures = {"wall_s": await bench.place(job("bulk", allocs))}
        figures["added_mib"] = bench.rss_mib() - at_rest

        start = time.perf_counter()
        await bench.api.call(jobs.EVALUATE, jobs.EvaluateJobRequest("bulk"))
        await bench.idle()
        figures["evaluate_s"], start = time.perf_counter() - start, time.perf_counter()
        url = f"{bench.servers.urls[await bench.servers.leader()]}/v1/allocations"
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
            session.get(url) as reply,
        ):
            reply.raise_for_status()
            listed, length = await _count(reply.content, b'"JobID":"bulk"')
        if listed != allocs:
            raise BenchError(f"{listed} of {allocs} allocations were listed")
        figures["list_mib"] = length / MIB
        figures["list_s"], start = time.perf_counter() - start, time.perf_counter()
        request = allocations.ListAllocationsRequest(page=Page(limit=ONE_MESSAGE))
        listed = len((await bench.api.call(allocations.LIST, request)).allocations)
        if listed != min(allocs, ONE_MESSAGE):
            raise BenchError(f"{listed} of {allocs} allocations were listed over gRPC")
        figures["grpc_list_s"], start = time.perf_counter() - start, time.perf_counter()
        saved = sum([len(each.data) async for each in bench.api.feed(cluster.SAVE, Read())])
        figures |= {"snapshot_s": time.perf_counter() - start, "snapshot_mib": saved / MIB}
        figures |= await bench.health(term)

        await bench.servers.stop()
        start = time.perf_counter()
        await bench.servers.start()
        await bench.servers.leader()
        if (summary := await bench.summary("bulk")).starting != allocs:
            raise BenchError(f"after the restart: {summary}")
        return figures | {"restart_s": time.perf_counter() - start}
