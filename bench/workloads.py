"""The workloads that both products run."""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from bench.api import Job, first_write
from bench.cluster import SimNode
from bench.measuring import Meter, Run


async def startup(run: Run) -> None:
    """Spawn to first accepted write, then memory and CPU at rest."""
    await asyncio.sleep(2)
    meter = Meter(run.cluster.pids)
    await asyncio.sleep(2)
    run.figures.update(idle_cores=meter.sample() / 2, wall_s=run.first_write_s)
    run.figures["rss_mib"] = meter.peak_rss_mib


async def bulk(run: Run, nodes: int = 1000, allocs: int = 10_000) -> None:
    """One large service job."""
    await run.add_nodes(nodes)
    await run.place([Job("bulk", allocs)])


async def spread(run: Run, nodes: int = 1000, allocs: int = 10_000) -> None:
    """One large service job, spread evenly over datacenters and racks."""
    await run.add_nodes(nodes)
    job = Job("spread", allocs, spread_over=("${node.datacenter}", "${meta.rack}"))
    hosts = await run.place([job])
    for attribute in ("datacenter", "rack"):
        used = Counter(getattr(node, attribute) for node in hosts)
        counts = [used[getattr(node, attribute)] for node in run.nodes.values()]
        run.figures[f"{attribute}_skew"] = max(counts) - min(counts)


async def many(
    run: Run, nodes: int = 1000, jobs: int = 1000, count: int = 1, submitters: int = 32
) -> None:
    """Many small jobs from concurrent submitters."""
    await run.add_nodes(nodes)
    await run.place([Job(f"many-{n}", count) for n in range(jobs)], submitters)


async def system(run: Run, nodes: int = 1000) -> None:
    """One system job."""
    await run.add_nodes(nodes)
    await run.place([Job("system", type="system")])


async def latency(run: Run, nodes: int = 1000, jobs: int = 100) -> None:
    """Single-allocation jobs in series, each from submit to evaluation complete."""
    await run.add_nodes(nodes)
    series = [Job(f"latency-{n}") for n in range(jobs)]
    millis: list[float] = []
    async with run.timed():
        for job in series:
            start = time.perf_counter()
            path = f"/v1/evaluation/{await run.api.submit(job)}"
            await run.api.watch(path, lambda evaluation: evaluation["Status"] == "complete")
            millis.append(1000 * (time.perf_counter() - start))
    await run.verify(series)
    millis.sort()
    for rank in (50, 99):
        run.figures[f"p{rank}_ms"] = millis[math.ceil(rank * jobs / 100) - 1]


async def storm(run: Run, nodes: int = 100, jobs: int = 20, joining: int = 100) -> None:
    """Nodes join under system jobs; ends when all is placed and no evaluation waits."""
    await run.add_nodes(nodes)
    daemons = [Job(f"daemon-{n}", type="system") for n in range(jobs)]
    async with asyncio.timeout(run.timeout_s):
        await run.api.submit_all(daemons, 1)
        await run.api.wait_placed(run.wanted(daemons))
    earlier = {evaluation["ID"] for evaluation in await run.api.get("/v1/evaluations")}
    async with run.timed():
        start = time.perf_counter()
        await run.add_nodes(joining)
        await run.api.wait_placed(run.wanted(daemons))
        run.figures["placed_s"] = time.perf_counter() - start
        while await run.api.get("/v1/evaluations", status="pending", per_page=1):
            await asyncio.sleep(0.05)
    await run.verify(daemons)
    created = [e for e in await run.api.get("/v1/evaluations") if e["ID"] not in earlier]
    run.figures["evals"] = len(created)
    run.figures["evals_canceled"] = sum(e["Status"] == "canceled" for e in created)


async def failover(run: Run, nodes: int = 10) -> None:
    """SIGKILL of the leader to the next accepted write."""
    await run.add_nodes(nodes)
    before, after = Job("before", 10), Job("after")
    await run.api.submit(before)
    await run.api.wait_placed(run.wanted([before]))
    await asyncio.sleep(random.random())  # do not kill in step with Raft's timers
    survivors = [api for api in run.apis if api is not run.api]
    async with run.timed():
        run.cluster.kill(run.leader)
        await first_write(survivors, after)
    run.leader = run.apis.index(survivors[0])  # it leads or forwards to the leader
    async with asyncio.timeout(run.timeout_s):
        await run.api.wait_placed(run.wanted([after]))
    await run.verify([before, after])


async def packing(run: Run, nodes: int = 500, percent: int = 40, seed: int = 1) -> None:
    """Nodes used by a mix of service jobs, against the bound that capacity sets."""
    await run.add_nodes(nodes)
    node = SimNode.numbered(0)
    rng = random.Random(seed)
    jobs: list[Job] = []
    cpu_nodes = memory_nodes = 0.0
    while max(cpu_nodes, memory_nodes) < nodes * percent / 100:
        cpu_mhz = rng.choice((500, 1000, 2000, 4000, 8000, 16_000))
        memory_mb = int(cpu_mhz * rng.choice((0.256, 0.512, 1.024, 1.536)))
        job = Job(f"mix-{len(jobs)}", rng.choice((1, 1, 2, 3, 5, 10, 20)), cpu_mhz, memory_mb)
        jobs.append(job)
        cpu_nodes += job.count * cpu_mhz / node.cpu_mhz
        memory_nodes += job.count * memory_mb / node.memory_mb
    hosts = await run.place(jobs)
    run.figures.update(jobs=len(jobs), nodes_used=len(set(hosts)))
    run.figures["lower_bound"] = math.ceil(max(cpu_nodes, memory_nodes))


Workload = Callable[..., Awaitable[None]]
WORKLOADS: dict[str, Workload] = {
    "startup": startup,
    "bulk": bulk,
    "spread": spread,
    "many": many,
    "system": system,
    "latency": latency,
    "storm": storm,
    "failover": failover,
    "packing": packing,
}
FAILOVER_TRIES = 5
