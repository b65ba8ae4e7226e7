"""One seed, one simulated life of a cluster: work under faults, then calm, then the checks."""

import asyncio
import collections
import math
from typing import NamedTuple

from steppe_fsm.machine import Machine
from steppe_model.api import jobs
from steppe_model.base import SECOND
from tests.faults import checks
from tests.faults.control_plane import Client, Server
from tests.faults.machines import Fleet, simulate
from tests.faults.nemesis import Nemesis
from tests.faults.workload import JOBS, Workload

STORM_S = 12
CALM_WITHIN_S = 300
ROOMY = 16  # a node's size
# Small enough that snapshots, trimming and the send window all come into play.
RAFT = {
    "batch_bytes": 8_000,
    "window_bytes": 20_000,
    "segment_bytes": 10_000,
    "snapshot_after_bytes": 25_000,
    "trailing_bytes": 2_000,
}


class Outcome(NamedTuple):
    trace: int  # the same whenever the seed is
    counts: collections.Counter


class SeedFailed(AssertionError):
    def __init__(self, seed, only, error):
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        command = f"python -m tests.faults.soak --replay {seed}" + (
            f" --only {only}" if only else ""
        )
        super().__init__(f"seed {seed}: {error!r}; replay it with `{command}`")


def run_seed(seed, only=None):
    """`only` names the one kind of fault to inject."""
    try:
        return simulate(Simulation(seed).run(only))
    except Exception as error:
        raise SeedFailed(seed, only, error) from error


class Simulation:
    def __init__(self, seed):
        self.witness = checks.StateWitness()
        self.fleet = Fleet(seed, lambda: self.witness.watch(Machine()), Server, **RAFT)
        self.client = Client(self.fleet)
        self.background = []

    async def run(self, only=None):
        fleet = self.fleet
        await fleet.found(fleet.rng.choice(("a", "abc", "abc", "abc", "abcde")))
        self.nemesis = nemesis = Nemesis(fleet)
        nemesis.faults[self.clock_jump] = 2
        if only:
            nemesis.faults = {{fault.__name__: fault for fault in nemesis.faults}[only]: 1}
        self.workload = workload = Workload(fleet, self.client, self.background)
        try:
            await asyncio.gather(nemesis.rage(STORM_S), workload.run(STORM_S))
            await self.check_nothing_was_forgotten()
            await self.check_every_job_converges()
            await workload.read()
            state = await self.agreed_state()
        finally:
            fleet.assert_no_server_failed()
            for task in self.background:
                if task.done():
                    task.result()
        checks.check_acknowledged(state, workload)
        totals = {
            "acknowledged writes": len(self.client.acknowledged),
            "log entries": len(self.witness.applied),
            "allocations": len(self.witness.known_allocations),
            "leaders": len(fleet.leaders),
            "simulated seconds": int(asyncio.get_running_loop().time()),
        }
        return Outcome(
            fleet.switch.trace, nemesis.counts + workload.counts + collections.Counter(totals)
        )

    async def clock_jump(self):
        self.nemesis.counts["clock jump"] += 1
        server = self.nemesis.victim()
        server.clock_error = self.fleet.rng.randint(-20 * SECOND, 20 * SECOND)
        await self.nemesis.a_while()
        server.clock_error = 0

    async def at_rest(self, problem=lambda state: None):
        loop = asyncio.get_running_loop()
        deadline = loop.time() + CALM_WITHIN_S
        while True:
            state = (await self.fleet.leader(self.nemesis.members)).state.state
            why = checks.unrest(state, self.workload.nodes) or problem(state)
            index = state.index
            await asyncio.sleep(0.5)
            if not why and state.index == index:
                return state
            assert loop.time() < deadline, f"no convergence: {why or 'the log keeps growing'}"

    async def check_nothing_was_forgotten(self):
        """At rest, evaluating a job once more finds nothing to place."""
        state = await self.at_rest(_deployment_under_way)
        before = state.index
        for stored in list(state.jobs.values()):
            if not stored.job.launches_children and stored.status != "dead":
                await self.client.call(jobs.EVALUATE, jobs.EvaluateJobRequest(stored.job.id))
        state = await self.at_rest()
        # A fault that has ended can still cost a node its heartbeat, which is a cause of its own.
        until = min((index for index in self.witness.silences if index > before), default=math.inf)
        late = [each.name for each in state.allocs.values() if before < each.create_index < until]
        assert not late, f"{late} waited for an evaluation that never came"

    async def check_every_job_converges(self):
        """With room for everything, and failed rollouts mended, each job gets what it asks for."""
        for node in self.workload.nodes:
            node.grow(ROOMY)
        self.workload.add_node(ROOMY)
        state = await self.at_rest(_deployment_under_way)
        for name in JOBS:
            stored = state.jobs.get(("default", name))
            if stored and not stored.stop and _needs_mending(state, stored):
                await self.workload.register(self.workload.new_job(name, may_be_unhealthy=False))
        await self.at_rest(checks.shortfall)

    async def agreed_state(self):
        members = self.nemesis.members
        for _ in range(20):
            for server in members:
                await server.ask(server.node.read_barrier())
            states = [server.state.state for server in members]
            if len({server.node.replica.applier.applied for server in members}) == 1:
                checks.check_replicas(states)
                return states[0]
        raise AssertionError("the replicas never reach the same entry")


def _deployment_under_way(state):
    active = [each.job_id for each in state.deployments.values() if each.active]
    return f"the deployments of {active} are not over" if active else None


def _needs_mending(state, stored):
    """A version that is unhealthy, or whose rollout failed, rightly stays short."""
    update = stored.job.groups[0].update
    rolls = not stored.job.runs_to_completion and update.max_parallel
    # A stable version's too: a node that returns with an older one gets a rollout of its own.
    latest = state.latest_deployment(stored.key)
    failed = latest and (latest.job_revision, latest.status) == (stored.revision, "failed")
    return "unhealthy" in stored.job.meta or failed or (rolls and not stored.stable)
