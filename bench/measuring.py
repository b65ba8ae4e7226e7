"""Timing a workload, and verifying what it placed."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field

import psutil

from bench.api import Api, Job
from bench.cluster import MIB, BenchError, Cluster, SimNode


class Meter:
    """CPU time and resident memory of the servers and their children."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._roots = [psutil.Process(pid) for pid in pids]
        self._cpu: dict[int, float] = {}
        self.peak_rss_mib = 0.0  # of the largest server
        self._trees: list[list[psutil.Process]] = []
        self._find_children()
        self._cpu_at_start = 0.0
        self._cpu_at_start = self.sample()

    def _find_children(self) -> None:
        self._trees = []
        for root in self._roots:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._trees.append([root, *root.children(recursive=True)])

    def sample(self) -> float:
        """Note the peak RSS; return the CPU seconds used since the meter was made."""
        for tree in self._trees:
            rss = 0
            for process in tree:
                with contextlib.suppress(psutil.NoSuchProcess):
                    times = process.cpu_times()
                    self._cpu[process.pid] = times.user + times.system
                    rss += process.memory_info().rss
            self.peak_rss_mib = max(self.peak_rss_mib, rss / MIB)
        return sum(self._cpu.values()) - self._cpu_at_start

    async def keep_sampling(self) -> None:
        for tick in itertools.count(1):
            await asyncio.sleep(0.05)
            if tick % 20 == 0:
                self._find_children()
            self.sample()

    async def wait_quiet(self) -> None:
        """Wait, 10 s at most, until the servers use under a tenth of a core."""
        for _ in range(40):
            before = self.sample()
            await asyncio.sleep(0.25)
            if self.sample() - before < 0.025:
                return


def machine_busy_s() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system)


@dataclass
class Run:
    """One workload on one fresh cluster."""

    cluster: Cluster
    apis: list[Api]
    leader: int
    first_write_s: float
    timeout_s: float
    figures: dict[str, float]
    nodes: dict[str, SimNode] = field(default_factory=dict)

    @property
    def api(self) -> Api:
        return self.apis[self.leader]

    async def add_nodes(self, count: int) -> None:
        first = len(self.nodes)
        nodes = [SimNode.numbered(n) for n in range(first, first + count)]
        self.nodes.update((node.id, node) for node in nodes)
        await self.cluster.add_nodes(nodes)

    @contextlib.asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        """Time the block, starting from quiet servers.

        `cpu_s` runs on until the servers are quiet again, so that work left to
        followers or put off until after the reply is counted. `noise_cores` is the
        load that unrelated processes put on the machine meanwhile.
        """
        await Meter(self.cluster.pids).wait_quiet()
        meter = Meter(self.cluster.pids)
        sampler = asyncio.create_task(meter.keep_sampling())
        busy, own, start = machine_busy_s(), time.process_time(), time.perf_counter()
        try:
            async with asyncio.timeout(self.timeout_s):
                yield
        finally:
            wall, own = time.perf_counter() - start, time.process_time() - own
            cpu = meter.sample()
            noise = max(0.0, machine_busy_s() - busy - own - cpu) / wall
            sampler.cancel()
            self.figures.update(wall_s=wall, cpu_s=cpu, rss_mib=meter.peak_rss_mib)
            self.figures.update(noise_cores=noise, client_cpu_s=own)
        await meter.wait_quiet()
        self.figures.update(cpu_s=meter.sample(), rss_mib=meter.peak_rss_mib)

    def wanted(self, jobs: Iterable[Job]) -> dict[str, int]:
        return {job.id: len(self.nodes) if job.type == "system" else job.count for job in jobs}

    async def place(self, jobs: Sequence[Job], submitters: int = 1) -> list[SimNode]:
        """Time the jobs from first submit to last commit, then verify them."""
        async with self.timed():
            await self.api.submit_all(jobs, submitters)
            await self.api.wait_placed(self.wanted(jobs))
        hosts = await self.verify(jobs)
        self.figures["allocs_per_s"] = len(hosts) / self.figures["wall_s"]
        return hosts

    async def verify(self, jobs: Sequence[Job]) -> list[SimNode]:
        """Check every allocation against the jobs and nodes; return the node of each."""
        listed = await self.api.get("/v1/allocations", task_states="false")
        allocs = [alloc for alloc in listed if alloc["DesiredStatus"] == "run"]
        wanted = Counter(self.wanted(jobs))
        found = Counter(alloc["JobID"] for alloc in allocs)
        if found != wanted:
            raise BenchError(
                f"{(wanted - found).total()} allocations missing, {(found - wanted).total()} extra"
            )
        by_id = {job.id: job for job in jobs}
        slots: set[tuple[str, str]] = set()
        cpu: Counter[str] = Counter()
        memory: Counter[str] = Counter()
        for alloc in allocs:
            job = by_id[alloc["JobID"]]
            slots.add((job.id, alloc["NodeID" if job.type == "system" else "Name"]))
            cpu[alloc["NodeID"]] += job.cpu_mhz
            memory[alloc["NodeID"]] += job.memory_mb
        if len(slots) != len(allocs):
            raise BenchError(f"{len(allocs) - len(slots)} duplicate allocations")
        for node_id in cpu:
            node = self.nodes[node_id]
            if cpu[node_id] > node.cpu_mhz or memory[node_id] > node.memory_mb:
                raise BenchError(f"{node.name} is overcommitted")
        self.figures["allocs"] = len(allocs)
        return [self.nodes[alloc["NodeID"]] for alloc in allocs]
