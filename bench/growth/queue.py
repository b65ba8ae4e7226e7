"""What a long queue of batch jobs costs each task's end, a listing and a new leader."""

import asyncio
import contextlib
import dataclasses
import io
import os
import statistics
import time
from random import Random
from subprocess import PIPE

import structlog
from msgspec.structs import replace

from bench.cluster import MIB, BenchError, SimNode
from bench.growth.backlog import Leader, until
from bench.growth.fleet import StreamingNode
from bench.growth.servers import Bench, job, started
from bench.target import STEPPE
from steppe_fsm.codec import snapshot
from steppe_fsm.commands import RegisterJob
from steppe_model.api import cluster, namespaces
from steppe_model.api.common import Read
from steppe_model.api.jobs import REGISTER, SubmitJobRequest
from steppe_model.base import HOUR, MINUTE
from steppe_model.node_protocol.stream import ToNode
from steppe_model.spec.defaults import with_defaults
from steppe_model.spec.job import Job
from steppe_model.spec.task import Constraint, Resources
from steppe_model.state.cluster import Namespace
from steppe_scheduler.simulation.sandbox import Sandbox
from steppe_server.raft.storage import snapshot_file

SLOT_MHZ = 1000
SLOTS = 16  # of a node
NAMESPACES = ("default", "team1", "team2", "team3", "team4")
LIMITS = (10 * MINUTE, HOUR, HOUR, 4 * HOUR, 12 * HOUR, 0)
NEW_LEADER_WITHIN_S = 300


def equal_job(number: int, rng: Random) -> Job:
    slot = Resources(cpu=SLOT_MHZ, memory_mb=64)
    return replace(job(f"waiting{number}", 1, slot, max_run_duration=HOUR), type="batch")


def mixed_job(number: int, rng: Random) -> Job:
    slots = rng.choice((1, 1, 1, 2, 4, 8))
    resources = Resources(cpu=slots * SLOT_MHZ, memory_mb=slots * rng.choice((512, 2048)))
    count, priority = rng.choice((1, 1, 1, 4)), rng.choice((30, 50, 50, 50, 70))
    limit = rng.choice(LIMITS)
    wanted = job(f"waiting{number}", count, resources, priority, max_run_duration=limit)
    return replace(wanted, type="batch", namespace=rng.choice(NAMESPACES))


def distinct_job(number: int, rng: Random) -> Job:
    """As the mix, but no two agree in limit or in constraints, and their memory varies."""
    wanted = mixed_job(number, rng)
    (group,) = wanted.groups
    (task,) = group.tasks
    resources = replace(task.resources, memory_mb=task.resources.memory_mb + number % 500)
    group = replace(
        group,
        tasks=(replace(task, resources=resources),),
        max_run_duration=(group.max_run_duration or HOUR) + number * MINUTE // 600,
        constraints=(Constraint("${node.unique.name}", "!=", f"other-{number}"),),
    )
    return replace(wanted, groups=(group,))


async def restore_with(bench: Bench, wanted: list[Job]) -> None:
    """Queues the jobs in a snapshot of the servers, which is far quicker than sending each."""
    saved = b"".join([each.data async for each in bench.api.feed(cluster.SAVE, Read())])
    reader = snapshot_file.Reader(io.BytesIO(saved), "The snapshot")
    sandbox = Sandbox(snapshot.load(reader.parts()))
    for each in wanted:
        sandbox.now = time.time_ns()
        (eval_id,) = sandbox.apply(RegisterJob(with_defaults(each))).written.eval_ids
        sandbox.evaluate(sandbox.state.evals[eval_id])
    head = replace(reader.head, log_index=sandbox.state.index)
    content = b"".join(snapshot_file.encode(head, snapshot.capture(sandbox.state)))

    async def chunks():
        for start in range(0, len(content), MIB):
            yield cluster.SnapshotChunk(content[start : start + MIB])

    async for _ in bench.api.duplex(cluster.RESTORE, chunks()):
        pass
    bench.api = bench.remotes[await bench.servers.leader()]


class Arrivals:
    """When the first new allocation reached any node, since `expect`."""

    def __init__(self) -> None:
        self.first: asyncio.Future[float] = asyncio.Future()

    def expect(self) -> None:
        self.first = asyncio.Future()

    def note(self) -> None:
        if not self.first.done():
            self.first.set_result(time.perf_counter())


class TimedNode(StreamingNode):
    def __init__(self, node: SimNode, addresses, arrivals: Arrivals) -> None:
        super().__init__(node, addresses, None)
        self._arrivals = arrivals

    def on_message(self, message: ToNode) -> None:
        before = self.started
        super().on_message(message)
        if self.started > before:
            self._arrivals.note()


async def end_tasks(leader: Leader, nodes: list[TimedNode], arrivals: Arrivals, ends: int) -> dict:
    """One at a time. An end has no successor if its room is too small, or is reserved."""
    running = [(node, each) for node in nodes for each in node.running("filler")]
    times = []
    await leader.quiet()
    idle = leader.cpu_s()
    await asyncio.sleep(1)
    idle, cpu, began = leader.cpu_s() - idle, leader.cpu_s(), time.perf_counter()
    for node, allocation in running[:ends]:
        arrivals.expect()
        start = time.perf_counter()
        node.end(allocation, "complete")
        await leader.quiet()
        if arrivals.first.done():
            times.append(1000 * (arrivals.first.result() - start))
    cpu = leader.cpu_s() - cpu - idle * (time.perf_counter() - began)
    if not times:
        raise BenchError(f"{ends} tasks ended, and none had a successor")
    return {
        "successors": len(times),
        "p50_ms": statistics.median(times),
        "slowest_ms": max(times),
        "end_cpu_ms": 1000 * cpu / ends,
    }


async def command(leader: Leader, address: str, name: str, *words: str) -> dict:
    cpu, start = leader.cpu_s(), time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        STEPPE, *words, stdout=PIPE, stderr=PIPE, env=os.environ | {"STEPPE_ADDR": address}
    )
    output, errors = await process.communicate()
    if process.returncode or b"waiting" not in output:
        raise BenchError(f"steppe {' '.join(words)} printed: {output[:500]!r} {errors[:500]!r}")
    return {f"{name}_s": time.perf_counter() - start, f"{name}_cpu_s": leader.cpu_s() - cpu}


async def new_leader_s(bench: Bench, position: int, node: TimedNode, arrivals: Arrivals) -> float:
    """From the leader's death until a node that has emptied meanwhile gets work."""
    arrivals.expect()
    start = time.perf_counter()
    bench.servers.kill(position)
    for allocation in node.running("filler"):
        node.end(allocation, "complete")
    return await asyncio.wait_for(arrivals.first, NEW_LEADER_WITHIN_S) - start


async def queue(jobs: int = 10_000, kind: int = 0, nodes: int = 8, ends: int = 48) -> dict:
    """Queue jobs behind one that fills the nodes; end tasks, list the queue, kill the leader.

    The jobs are equal with `kind=0`, a mix with `kind=1`, and all different with `kind=2`.
    """
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("critical"))
    if ends > (nodes - 1) * SLOTS:
        raise BenchError(f"{nodes} nodes have only {(nodes - 1) * SLOTS} tasks to end")
    make, rng, arrivals = (equal_job, mixed_job, distinct_job)[kind], Random(0), Arrivals()
    async with started() as bench, contextlib.AsyncExitStack() as stack:
        for name in NAMESPACES[1:]:
            await bench.api.call(namespaces.PUT, namespaces.PutNamespaceRequest(Namespace(name)))
        wanted = [make(number, rng) for number in range(jobs)]
        await restore_with(bench, wanted)
        slot = Resources(cpu=SLOT_MHZ, memory_mb=64)
        filler = job("filler", nodes * SLOTS, slot, priority=100, max_run_duration=6 * HOUR)
        await bench.api.call(REGISTER, SubmitJobRequest(replace(filler, type="batch")))
        await bench.idle()
        position, addresses = await bench.servers.leader(), bench.servers.addresses
        leader, follower = Leader(bench, position), [addresses[position - 1]]  # which outlives it
        fleet = []
        for number in range(nodes):
            facts = dataclasses.replace(SimNode.numbered(number), cores=SLOTS, core_mhz=SLOT_MHZ)
            fleet.append(node := TimedNode(facts, follower, arrivals))
            stack.callback(asyncio.create_task(node.run()).cancel)
            await node.answered.wait()
        await until(bench, "filler", "running", nodes * SLOTS)

        term = await bench.figure("raft_term")
        figures = await end_tasks(leader, fleet, arrivals, ends)
        last = f"-namespace={wanted[-1].namespace}", wanted[-1].id
        figures |= await command(leader, addresses[position], "queue", "queue")
        figures |= await command(leader, addresses[position], "one_job", "queue", *last)
        # Not the longest stall, which is that of loading the snapshot.
        figures |= {"elections": await bench.figure("raft_term") - term, "rss_mib": bench.rss_mib()}
        return figures | {"new_leader_s": await new_leader_s(bench, position, fleet[-1], arrivals)}
