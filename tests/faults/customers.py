"""Demand that comes and goes on the service with a scaling target, while things go wrong."""

import asyncio
import contextlib
import math

from steppe_model.api import deployments, jobs
from steppe_model.base import SECOND
from steppe_model.errors import ConflictError, InvalidError, NotFoundError
from tests.faults import checks
from tests.faults.jobs import ELASTIC
from tests.faults.truth.demand import KEY
from tests.faults.virtual_loop import now

NEEDS = 0.4, 0.4, 1.7, 2.6, 3.5, 6.5, 100  # in instances
CHANGING_S = 120
LONG_S = 45  # more than it takes to scale down with the shortest cooldown
FLAPS = "the count moves under a steady demand"


class Customers:
    def __init__(self, simulation):
        self.simulation, self.workload = simulation, simulation.workload
        self.demand, self.rng = simulation.truth.demand, simulation.rng

    async def come_and_go(self):
        """Faults are rare here, since a step down needs a calm stretch. The storm follows."""
        simulation, workload = self.simulation, self.workload
        workload.site.add(4)
        await asyncio.gather(
            self._play_episodes(),
            workload.run(CHANGING_S, {workload.scale: 1, workload.drain: 1}, 0.01),
            simulation.nemesis.rage(CHANGING_S, 0.03),
            simulation.node_nemesis.rage(CHANGING_S, 0.02),
        )

    async def _play_episodes(self):
        end = now() + CHANGING_S
        episodes = self._drift, self._surge, self._go_blind, self._idle_in_a_paused_rollout
        while now() < end:
            await self.rng.choice(episodes)()

    async def _demand_for(self, need, seconds):
        self.demand.set(need)
        await asyncio.sleep(seconds)

    async def _drift(self):
        await self._demand_for(self.rng.choice(NEEDS), self.rng.choice((3, 18, LONG_S)))

    async def _surge(self):
        """From a small count, so that one step is not enough."""
        request = jobs.ScaleJobRequest(ELASTIC, group="app", count=1)
        await self.workload.client.call(jobs.SCALE, request)
        await self._demand_for(NEEDS[-1], LONG_S)

    async def _go_blind(self):
        await self._demand_for(3.5, 15)
        hosts = self.workload.site.in_use
        self.demand.blind = set(self.rng.sample(hosts, self.rng.randint(1, len(hosts))))
        await asyncio.sleep(LONG_S)
        self.demand.blind = set()

    async def _idle_in_a_paused_rollout(self):
        workload = self.workload
        await self._demand_for(3.5, 15)
        await workload.register(workload.maker.new(ELASTIC, may_be_unhealthy=False))
        state = (await workload.fleet.leader()).state.state
        if not any(each.active for each in state.job_deployments(KEY)):
            await workload.committed.wait(timeout=1)  # the plan that begins it
        if deployment := state.latest_deployment(KEY):
            await self._steer(deployment, "pause")
            await self._demand_for(NEEDS[0], LONG_S)
            await self._steer(deployment, "resume")

    async def _steer(self, deployment, action):
        with contextlib.suppress(ConflictError, InvalidError, NotFoundError):  # it has ended
            request = deployments.SteerDeploymentRequest(deployment.id, action)
            await self.workload.client.call(deployments.STEER, request)

    async def hold_the_count(self):
        """So that the checks of a cluster at rest see no step."""
        self.demand.set(None)
        await asyncio.sleep(10)

    async def check_a_steady_demand_is_met(self):
        simulation, need = self.simulation, self.rng.choice(NEEDS)
        stored = (await simulation.at_rest()).jobs.get(KEY)
        if stored is None or stored.stop:
            return
        scaling = stored.job.groups[0].scaling
        self.demand.set(need)

        def problem(state):
            count = state.jobs[KEY].job.groups[0].count
            is_met = count == scaling.clamp(math.ceil(need)) or 0.9 <= need / count <= 1.1
            return checks.shortfall(state) if is_met else f"{count} instances for a need of {need}"

        for _ in range(3):  # a step at most halves the count
            if not problem(await simulation.at_rest()):
                break
            await asyncio.sleep(5 * scaling.cooldown / SECOND)
        before = (await simulation.at_rest(problem)).jobs[KEY].job
        await asyncio.sleep(LONG_S)
        assert (await simulation.at_rest()).jobs[KEY].job == before, FLAPS
