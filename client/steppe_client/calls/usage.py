"""What tasks and the machine use now. CPU is measured over a short interval."""

import asyncio
import os
import shutil
import time
from pathlib import Path
from typing import Any

import psutil

from steppe_client.allocations.allocation import AllocationHandle
from steppe_client.calls.measuring import measure_tasks
from steppe_client.drivers.interface import Run
from steppe_model.node_protocol.calls import (
    CoreUsage,
    DiskUsage,
    HostUsage,
    Measure,
    NodeReply,
    TaskUsage,
)
from steppe_model.state.node import NodeFacts

SAMPLE_S = 0.25


def core_mhz(facts: NodeFacts) -> float:
    return facts.capacity.cpu / int(facts.attributes["cpu.numcores"])


async def task_usage(alloc: AllocationHandle, facts: NodeFacts) -> dict[str, TaskUsage]:
    async def measure(run: Run) -> TaskUsage:
        before, began = await run.usage(), time.monotonic()
        await asyncio.sleep(SAMPLE_S)
        after = await run.usage()
        cores = max(0.0, after.cpu_seconds - before.cpu_seconds) / (time.monotonic() - began)
        return TaskUsage(100 * cores, cores * core_mhz(facts), after.memory_bytes)

    runs = {name: task.run for name, task in alloc.tasks.items() if task.run}
    return dict(zip(runs, await asyncio.gather(*map(measure, runs.values())), strict=True))


async def answer_measure(
    request: Measure, allocs: list[AllocationHandle], facts: NodeFacts, data_dir: Path
) -> NodeReply:
    tasks = [task for alloc in allocs for task in alloc.tasks.values()]
    measuring = measure_tasks(tasks, request.interval, core_mhz(facts))
    if not request.host:
        return NodeReply(measured=await measuring)
    measured, host = await asyncio.gather(measuring, asyncio.to_thread(host_usage, facts, data_dir))
    return NodeReply(measured=measured, host_usage=host)


def host_usage(facts: NodeFacts, data_dir: Path) -> HostUsage:
    """Blocks for the interval."""
    before = psutil.cpu_times(percpu=True)
    time.sleep(SAMPLE_S)
    cores = tuple(map(_core_usage, before, psutil.cpu_times(percpu=True)))
    percents = [100 - core.idle for core in cores]
    memory, disk = psutil.virtual_memory(), shutil.disk_usage(data_dir)
    return HostUsage(
        cpu_percents=tuple(percents),
        cpu_mhz=sum(percents) / 100 * core_mhz(facts),
        memory_total=memory.total,
        memory_used=memory.used,
        memory_available=memory.available,
        disk_total=disk.total,
        disk_used=disk.used,
        uptime_s=int(time.time() - psutil.boot_time()),
        cores=cores,
        memory_free=memory.free,
        disk=_disk_usage(data_dir),
    )


def _core_usage(before: Any, after: Any) -> CoreUsage:
    def spent(*kinds: str) -> float:
        return sum(max(getattr(after, kind) - getattr(before, kind), 0.0) for kind in kinds)

    user, system = spent("user", "nice"), spent("system", "irq", "softirq")
    idle = spent("idle", "iowait")
    if not (total := user + system + idle + spent("steal")):
        return CoreUsage(idle=100.0)
    return CoreUsage(100 * user / total, 100 * system / total, 100 * idle / total)


def _disk_usage(data_dir: Path) -> DiskUsage:
    mounts = [m for m in psutil.disk_partitions(all=True) if data_dir.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    counts = os.statvfs(data_dir)
    return DiskUsage(
        device=nearest.device if nearest else "",
        mount_point=nearest.mountpoint if nearest else "",
        available=counts.f_bavail * counts.f_frsize,
        inodes_percent=100 * (counts.f_files - counts.f_ffree) / max(counts.f_files, 1),
    )
