"""What ports, cores, devices, limits and preemption add to the cost of an allocation."""

import asyncio

from msgspec.structs import replace

from bench.cluster import SimNode
from bench.growth.servers import job, started
from bench.target import registration
from steppe_model.api import cluster, jobs, nodes
from steppe_model.cluster import SchedulerConfig
from steppe_model.job import Network, Port
from steppe_model.node import DeviceGroup
from steppe_model.node_link import Registration
from steppe_model.task import Constraint, DeviceRequest, Resources
from steppe_wire import bridge


async def features(count: int = 5000) -> dict[str, float]:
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
            await bench.idle()
        config = SchedulerConfig(preempt_service=True)
        await bench.api.call(cluster.SET_SCHEDULER, cluster.SetSchedulerConfigRequest(config))
        await bench.place(job("victim", count, whole_node, priority=10))
        seconds["preemption"] = await bench.place(job("urgent", count, whole_node, priority=90))
        plain = seconds.pop("plain")
        ratios = {name: each / plain for name, each in seconds.items() if name != "warm"}
        return {"wall_s": plain} | ratios | await bench.health(term)
