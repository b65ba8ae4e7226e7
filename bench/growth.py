"""Workloads for Steppe alone, on three servers: size, features, real streams and the CLI.

python -m bench.growth                     # all but the million
python -m bench.growth size:nodes=10000,allocs=1000000
"""

import asyncio
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil
from msgspec.structs import replace

from bench.cluster import MIB, BenchError, SimNode
from bench.fleet import StreamingNode
from bench.report import machine, number
from bench.target import STEPPE, SteppeCluster, registration
from steppe_model.api import cluster, deployments, jobs, nodes
from steppe_model.api.common import Empty, GetRequest, ListRequest, Read
from steppe_model.cluster import SchedulerConfig
from steppe_model.job import Group, Job, Network, Port, UpdatePolicy
from steppe_model.node import DeviceGroup
from steppe_model.node_link import Registration
from steppe_model.task import Constraint, DeviceRequest, Resources, Task
from steppe_wire import bridge
from steppe_wire.remote import Remote
from tests.support.certificates import Authority

SERVERS = 3
TIMEOUT_S = 900
DEFAULT = (
    "size:nodes=1000,allocs=10000",
    "size:nodes=10000,allocs=100000",
    "features",
    "streams",
    "command",
)


def job(name, count, resources=None, priority=50, script="1", **group):
    resources = resources or Resources(cpu=500, memory_mb=512)
    task = Task(
        "main", "raw_exec", {"command": "/bin/sleep", "args": [script]}, resources=resources
    )
    return Job(name, priority=priority, groups=(Group("group", count, (task,), **group),))


class Bench:
    def __init__(self, servers: SteppeCluster) -> None:
        self.servers = servers
        self.remotes = [Remote([each], TIMEOUT_S, tls=servers.tls) for each in servers.addresses]
        self.api = self.remotes[0]

    def rss_mib(self) -> float:
        return max(psutil.Process(pid).memory_info().rss for pid in self.servers.pids) / MIB

    async def figure(self, name: str) -> float:
        """The greatest value of a metric among the servers."""
        texts = [(await each.call(cluster.METRICS, Empty())).text for each in self.remotes]
        return max(
            float(re.search(rf"^steppe_{re.escape(name)} (.+)", text, re.M)[1]) for text in texts
        )

    async def place(self, wanted: Job) -> float:
        start, index = time.perf_counter(), 0
        await self.api.call(jobs.REGISTER, jobs.SubmitJobRequest(wanted))
        while True:
            answer = await self.api.call(jobs.SUMMARY, GetRequest(wanted.id, read=Read(index)))
            counts, index = answer.summary.groups["group"], answer.index
            if counts.queued:
                raise BenchError(f"{counts.queued} allocations of {wanted.id} do not fit")
            if counts.starting + counts.running >= wanted.groups[0].count:
                return time.perf_counter() - start

    async def rolled_out(self, version: int) -> None:
        index = 0
        while True:
            request = deployments.ListDeploymentsRequest(read=Read(index))
            answer = await self.api.call(deployments.LIST, request)
            for each in answer.deployments:
                if each.job_version == version and not each.active:
                    if each.status != "successful":
                        raise BenchError(each.status_description)
                    return
            index = answer.index
            await asyncio.sleep(0.25)


@contextlib.asynccontextmanager
async def started(kind=SteppeCluster):
    with tempfile.TemporaryDirectory(prefix="steppe-growth-") as root:
        servers = kind(SERVERS, Path(root))
        bench = Bench(servers)
        try:
            await servers.start()
            bench.api = bench.remotes[await servers.leader()]
            yield bench
        finally:
            await servers.stop()
            for remote in bench.remotes:
                await remote.close()


async def health(bench: Bench, term: float) -> dict[str, float]:
    return {
        "elections": await bench.figure("raft_term") - term,
        "longest_stall_s": await bench.figure("loop_longest_stall_seconds"),
    }


async def size(nodes: int, allocs: int) -> dict[str, float]:
    """Place one job, list it over HTTP, snapshot it, then restart every server."""
    async with started() as bench:
        at_rest, term = bench.rss_mib(), await bench.figure("raft_term")
        await bench.servers.add_nodes([SimNode.numbered(n) for n in range(nodes)])
        figures = {"place_s": await bench.place(job("bulk", allocs))}
        figures["added_mib"] = bench.rss_mib() - at_rest

        start = time.perf_counter()
        url = f"{bench.servers.urls[await bench.servers.leader()]}/v1/allocations"
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
            session.get(url) as reply,
        ):
            reply.raise_for_status()
            figures["list_mib"] = sum([len(each) async for each in reply.content.iter_any()]) / MIB
        figures["list_s"], start = time.perf_counter() - start, time.perf_counter()
        saved = sum([len(each.data) async for each in bench.api.feed(cluster.SAVE, Read())])
        figures |= {"snapshot_s": time.perf_counter() - start, "snapshot_mib": saved / MIB}
        figures |= await health(bench, term)

        await bench.servers.stop()
        start = time.perf_counter()
        await bench.servers.start()
        await bench.servers.leader()
        summary = (await bench.api.call(jobs.SUMMARY, GetRequest("bulk"))).summary
        if summary.groups["group"].starting != allocs:
            raise BenchError(f"after the restart: {summary}")
        return figures | {"restart_s": time.perf_counter() - start}


async def features(count: int = 2000) -> dict[str, float]:
    """The time to place `count` allocations on as many nodes, as a multiple of the plain job's."""
    whole_node = Resources(cpu=500, memory_mb=60_000)
    cases = {
        "warm": job("warm", count),
        "plain": job("plain", count),
        "ports": job("ports", count, network=Network(ports=(Port("a"), Port("b")))),
        "cores": job("cores", count, Resources(cpu=0, cores=2)),
        "devices": job("devices", count, Resources(devices=(DeviceRequest("gpu"),))),
        "distinct_hosts": job(
            "distinct", count, constraints=(Constraint("", "distinct_hosts", "true"),)
        ),
        "balance": job(
            "balance", count, constraints=(Constraint("", "balance_datacenters", "true"),)
        ),
    }
    async with started() as bench:
        term, fleet = await bench.figure("raft_term"), iter(range(count))

        async def register() -> None:
            for n in fleet:
                plain = bridge.decode(
                    registration(SimNode.numbered(n)).SerializeToString(), Registration
                )
                gpus = DeviceGroup("nvidia", "gpu", "T4", tuple(f"{n}-{g}" for g in range(4)))
                await bench.api.call(
                    nodes.REGISTER, replace(plain, facts=replace(plain.facts, devices=(gpus,)))
                )

        await asyncio.gather(*(register() for _ in range(32)))
        seconds = {}
        for name, wanted in cases.items():
            seconds[name] = await bench.place(wanted)
            await bench.api.call(jobs.STOP, jobs.StopJobRequest(wanted.id))
            await idle(bench)
        config = SchedulerConfig(preempt_service=True)
        await bench.api.call(cluster.SET_SCHEDULER, cluster.SetSchedulerConfigRequest(config))
        await bench.place(job("victim", count, whole_node, priority=10))
        seconds["preemption"] = await bench.place(job("urgent", count, whole_node, priority=90))
        plain = seconds.pop("plain")
        ratios = {name: each / plain for name, each in seconds.items() if name != "warm"}
        return {"plain_s": plain} | ratios | await health(bench, term)


async def idle(bench: Bench) -> None:
    while await bench.figure('evaluations{status="pending"}'):
        await asyncio.sleep(0.1)


class SecuredCluster(SteppeCluster):
    """TLS on, and heartbeats at their defaults."""

    heartbeat_ttl = "10s"

    def __init__(self, servers: int, root: Path) -> None:
        super().__init__(servers, root)
        self._authority = Authority(root / "tls")
        self._own, self.tls = self._authority.issue("server"), self._authority.issue("node")

    def config(self, server: int) -> str:
        files = {
            name: str(getattr(self._own, name)) for name in ("ca_file", "cert_file", "key_file")
        }
        settings = "".join(f"{name} = {json.dumps(path)}\n" for name, path in files.items())
        return f"{super().config(server)}\ntls {{\nhttp = true\nrpc = true\n{settings}}}\n"


async def streams(nodes_wanted: int = 2000, allocs: int = 20_000) -> dict[str, float]:
    """A rolling update over real streams, with the leader killed halfway."""
    update = UpdatePolicy(max_parallel=allocs // 10, min_healthy_time=0)
    async with started(SecuredCluster) as bench, contextlib.AsyncExitStack() as stack:
        servers = bench.servers
        for first in range(0, nodes_wanted, 100):
            numbers = range(first, min(first + 100, nodes_wanted))
            joining = [
                StreamingNode(SimNode.numbered(n), servers.addresses, servers.tls) for n in numbers
            ]
            for node in joining:
                stack.callback(asyncio.create_task(node.run()).cancel)
            await asyncio.gather(*(node.connected.wait() for node in joining))
        term, leader = await bench.figure("raft_term"), await servers.leader()
        bench.api = bench.remotes[leader - 1]
        await bench.place(job("web", allocs, update=update))
        await bench.rolled_out(0)
        start = time.perf_counter()
        await bench.api.call(
            jobs.REGISTER, jobs.SubmitJobRequest(job("web", allocs, script="2", update=update))
        )
        while (await bench.api.call(jobs.SUMMARY, GetRequest("web"))).summary.groups[
            "group"
        ].complete < allocs // 2:
            await asyncio.sleep(0.25)
        stall = await bench.figure("loop_longest_stall_seconds")
        servers.kill(leader)
        await bench.remotes.pop(leader).close()
        await bench.rolled_out(1)
        figures = {"rollout_s": time.perf_counter() - start} | await health(bench, term + 1)
        figures["longest_stall_s"] = max(stall, figures["longest_stall_s"])
        found = (await bench.api.call(nodes.LIST, ListRequest())).nodes
        missed = [n for n in found if any("missed" in event.message for event in n.events)]
        return figures | {"nodes": len(found), "marked_down": len(missed)}


async def command() -> dict[str, float]:
    """`steppe job status`, against starting Python and importing grpc and click."""
    async with started() as bench:
        await bench.servers.add_nodes([SimNode.numbered(0)])
        await bench.place(job("web", 3))
        environment = os.environ | {"STEPPE_ADDR": bench.servers.addresses[0]}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)

        def timed(*words) -> float:
            start = time.perf_counter()
            subprocess.run(words, check=True, capture_output=True, env=environment)
            return time.perf_counter() - start

        commands = {
            "floor_s": (sys.executable, "-c", "import grpc, click"),
            "status_s": (STEPPE, "job", "status"),
        }
        return {
            name: statistics.median(timed(*words) for _ in range(11))
            for name, words in commands.items()
        }


WORKLOADS = {each.__name__: each for each in (size, features, streams, command)}


async def main() -> None:
    print(" ".join(f"{key}={value}" for key, value in machine().items()))
    for spec in sys.argv[1:] or DEFAULT:
        name, _, sizes = spec.partition(":")
        if name not in WORKLOADS:
            sys.exit(f"unknown workload {name!r}; choose from {', '.join(WORKLOADS)}")
        pairs = (pair.split("=") for pair in sizes.split(",") if pair)
        async with asyncio.timeout(TIMEOUT_S):
            figures = await WORKLOADS[name](**{key: int(value) for key, value in pairs})
        print(spec, *(f"{key}={number(value)}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
