"""What operators and nodes do to a simulated cluster while the faults go on."""

import asyncio
import collections
import contextlib
import itertools

from msgspec.structs import replace

from steppe_model.api import allocations, deployments, jobs, nodes, variables
from steppe_model.api.common import DeleteRequest, GetRequest
from steppe_model.base import SECOND
from steppe_model.cluster import Variable
from steppe_model.errors import ConflictError, InvalidError, NotFoundError
from steppe_model.job import (
    DisconnectPolicy,
    MigratePolicy,
    Network,
    Parameterized,
    Periodic,
    Port,
    ReschedulePolicy,
    UpdatePolicy,
)
from steppe_model.node import Drain
from steppe_model.task import DeviceRequest, Resources
from tests.faults.fake_node import FakeNode
from tests.faults.linearizability import Call
from tests.support.records import make_group, make_job, make_task

JOBS = {"web": "service", "api": "service", "db": "service", "etl": "batch", "logs": "system"}
STATIC_PORTS = {"db": 5432, "logs": 5140}
MAX_COUNT = 4
BRIEF = {"min_healthy_time": SECOND // 10, "healthy_deadline": 5 * SECOND}


class Workload:
    def __init__(self, fleet, client, tasks):
        self.rng, self.fleet, self.client, self.tasks = fleet.rng, fleet, client, tasks
        self.nodes = []
        self.history = []  # of the one variable that is read and set
        self.dispatched = []
        self.counts = collections.Counter()
        self._serials = itertools.count()
        self.actions = {
            self.submit: 8,
            self.scale: 2,
            self.stop_job: 1,
            self.dispatch: 2,
            self.launch_regularly: 0.3,
            self.stop_allocation: 1,
            self.steer_deployment: 1,
            self.check_and_set: 6,
            self.fail_task: 2,
            self.drain: 1.5,
            self.make_ineligible: 1,
            self.disconnect: 2,
            self.retire_node: 0.5,
            self.resize_node: 1.5,
        }

    def add_node(self, size):
        self.nodes.append(FakeNode(self.fleet, f"node{len(self.nodes)}", size))
        self.tasks.append(asyncio.create_task(self.nodes[-1].run()))

    async def run(self, seconds):
        for _ in range(3):
            self.add_node(self.rng.choice((1, 2)))
        await self.register(make_job("task", "batch", parameterized=Parameterized()))
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        async with asyncio.TaskGroup() as running:
            while loop.time() < end:
                # In bursts, so that plans race with the changes that outdate them.
                burst = self.rng.randint(1, 4)
                for action in self.rng.choices([*self.actions], [*self.actions.values()], k=burst):
                    running.create_task(self._try(action))
                await asyncio.sleep(self.rng.expovariate(1.2))

    async def _try(self, action):
        with contextlib.suppress(NotFoundError, ConflictError):  # another action got there first
            await action()
            self.counts[action.__name__] += 1

    async def _a_while(self):
        await asyncio.sleep(self.rng.choice((1, 12)) * self.rng.random())

    def _node(self):
        return self.rng.choice(self.nodes)

    def _any(self, table):
        """A row that some server has, as an operator might have it on the screen."""
        rows = list(self.rng.choice(self.fleet.machines).state.state.tables[table].values())
        if not rows:
            raise NotFoundError(table)
        return self.rng.choice(rows[-8:])

    def new_job(self, name, may_be_unhealthy=True):
        rng, kind = self.rng, JOBS[name]
        resources = rng.choice(
            (
                Resources(cpu=rng.choice((100, 700)), memory_mb=rng.choice((100, 400))),
                Resources(cpu=0, cores=1, memory_mb=100),
                Resources(memory_mb=100, devices=(DeviceRequest("gpu"),)),
            )
        )
        ports = (Port("http"), *([Port("own", STATIC_PORTS[name])] if name in STATIC_PORTS else []))
        group = {"network": Network(ports=ports)}
        if kind != "system":
            group["count"] = 1 if name in STATIC_PORTS else rng.randint(1, MAX_COUNT)
            group["reschedule"] = ReschedulePolicy(delay=5 * SECOND, delay_function="constant")
        if kind != "batch":
            canary = rng.choice((0, 0, 1)) if kind == "service" else 0
            group["update"] = UpdatePolicy(
                max_parallel=rng.choice((1, 2)) if canary else rng.choice((0, 1, 2)),
                canary=canary,
                auto_promote=bool(canary),
                auto_revert=rng.random() < 0.5,
                progress_deadline=15 * SECOND,
                **BRIEF,
            )
        if kind == "service":
            group["migrate"] = MigratePolicy(**BRIEF)
            if rng.random() < 0.4:
                rule = rng.choice(("best_score", "keep_original", "keep_replacement"))
                group["disconnect"] = DisconnectPolicy(6 * SECOND, rng.random() < 0.8, rule)
        unhealthy = may_be_unhealthy and kind == "service" and rng.random() < 0.15
        task = make_task(resources=resources, env={"serial": str(next(self._serials))})
        return make_job(
            name,
            kind,
            group=make_group(task=task, **group),
            priority=rng.choice((30, 50, 70)),
            meta={"unhealthy": "yes"} if unhealthy else {},
        )

    async def register(self, job):
        await self.client.call(jobs.REGISTER, jobs.SubmitJobRequest(job))

    async def submit(self):
        await self.register(self.new_job(self.rng.choice(list(JOBS))))

    async def scale(self):
        name, count = self.rng.choice(("web", "api")), self.rng.randint(0, MAX_COUNT)
        with contextlib.suppress(InvalidError):  # the job is stopped
            await self.client.call(jobs.SCALE, jobs.ScaleJobRequest(name, group="app", count=count))

    async def stop_job(self):
        name, purge = self.rng.choice(list(JOBS)), self.rng.random() < 0.5
        await self.client.call(jobs.STOP, jobs.StopJobRequest(name, purge=purge))

    async def dispatch(self):
        written = await self.client.call(jobs.DISPATCH, jobs.DispatchJobRequest("task"))
        self.dispatched.append(written.job_id)

    async def launch_regularly(self):
        name = f"cron{next(self._serials)}"
        await self.register(make_job(name, "batch", periodic=Periodic(("*/4 * * * * * *",))))
        await self._a_while()
        await self.client.call(jobs.STOP, jobs.StopJobRequest(name))

    async def stop_allocation(self):
        request = allocations.StopAllocationRequest(self._any("allocs").id)
        await self.client.call(allocations.STOP, request)

    async def steer_deployment(self):
        deployment = self._any("deployments")
        for action in self.rng.choice((("pause", "resume"), ("fail",))):
            with contextlib.suppress(InvalidError):
                request = deployments.SteerDeploymentRequest(deployment.id, action)
                await self.client.call(deployments.STEER, request)
            await asyncio.sleep(self.rng.random())

    async def read(self):
        clock = asyncio.get_running_loop().time
        start = clock()
        variable = (await self.client.call(variables.GET, GetRequest("register"))).variable
        seen = variable.items["value"] if variable else None
        self.history.append(Call(start, clock(), seen))
        return seen, variable.modify_index if variable else 0

    async def check_and_set(self):
        seen, index = await self.read()
        clock, value = asyncio.get_running_loop().time, str(next(self._serials))
        variable = Variable(path="register", items={"value": value})
        start = clock()
        request = variables.WriteVariableRequest(variable, check_index=index)
        conflict = (await self.client.call(variables.WRITE, request)).conflict
        self.history.append(Call(start, clock(), seen, value, not conflict))

    async def fail_task(self):
        node = self._node()
        if running := node.running():
            node.end_task(self.rng.choice(running), "failed")

    async def drain(self):
        name, deadline = self._node().name, self.rng.choice((-1, 3 * SECOND, 0))
        await self.client.call(nodes.DRAIN, nodes.DrainRequest(name, Drain(deadline)))
        await self._a_while()
        await self.client.call(nodes.DRAIN, nodes.DrainRequest(name, mark_eligible=True))

    async def make_ineligible(self):
        name = self._node().name
        await self.client.call(nodes.ELIGIBILITY, nodes.EligibilityRequest(name, False))
        await self._a_while()
        await self.client.call(nodes.ELIGIBILITY, nodes.EligibilityRequest(name, True))

    async def disconnect(self):
        if (node := self._node()).online:
            node.go_offline()
            await self._a_while()
            node.online = True

    async def retire_node(self):
        if (node := self._node()).online:
            node.go_offline()
            self.add_node(self.rng.choice((1, 2)))
            if self.rng.random() < 0.5:
                await self.client.call(nodes.PURGE, DeleteRequest(node.name))

    async def resize_node(self):
        node, memory_mb = self._node(), self.rng.choice((300, 1000, 2000))
        node.change(capacity=replace(node.facts.capacity, memory_mb=memory_mb))
