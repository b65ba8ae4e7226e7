"""What operators do to a simulated cluster while the faults go on."""

import asyncio
import collections
import contextlib
import itertools
from typing import NamedTuple

from steppe_client.runner import events
from steppe_model.api import allocations, cluster, deployments, jobs, nodes, variables
from steppe_model.api.common import DeleteRequest, Empty, GetRequest
from steppe_model.base import SECOND
from steppe_model.errors import ConflictError, InvalidError, NotFoundError
from steppe_model.spec.job import Parameterized, Periodic
from steppe_model.state.cluster import SchedulerConfig, Variable
from steppe_model.state.node import Drain
from tests.faults import pipelines
from tests.faults.jobs import GANG_JOBS, JOBS, MAX_COUNT, STATIC_PORTS, JobMaker, launcher
from tests.faults.linearizability import Call
from tests.faults.virtual_loop import now

DRAIN_WAIT_S = 8


class Theme(NamedTuple):
    """What a seed dwells on, since races need the same few things to meet again and again."""

    jobs: tuple = tuple(JOBS)  # from which a few are drawn
    actions: tuple = ()  # the names of those that are taken far more often
    in_bulk: bool = False


MIXED = Theme()
THEMES = (
    MIXED,
    MIXED,
    MIXED,
    Theme(("etl", "train", "once"), ("stop_upon_news", "change_in_place", "collect")),
    Theme(("web", "api"), ("submit_as_a_node_closes",), in_bulk=True),
)
GANG_THEMES = (
    Theme((*GANG_JOBS, "etl", "api")),
    Theme(("ring", "resume", "single"), ("stop_upon_news", "submit_and_disturb", "collect")),
)


class Workload:
    def __init__(self, site, client, theme, committed):
        """`committed` is a signal for each entry of the log."""
        self.site, self.fleet, self.rng, self.client = site, site.fleet, site.fleet.rng, client
        self.theme, self.committed, self.maker = theme, committed, JobMaker(self.rng, theme.in_bulk)
        self.job_names = self.rng.sample(theme.jobs, min(self.rng.randint(2, 4), len(theme.jobs)))
        self.history = []  # of the one variable that is read and set
        self.dispatched = []
        self.counts = collections.Counter()
        self._submitted = {}  # the latest job of each name
        self._serials = itertools.count()
        self.job_actions = {
            self.submit: 3,
            self.submit_as_a_node_closes: 1,
            self.submit_and_disturb: 2,
            self.stop_upon_news: 1,
            self.update_twice: 1.5,
            self.change_in_place: 2.5,
            self.scale: 1,
            self.stop_job: 0.6,
            self.stop_allocation: 1,
            self.restart_allocation: 0.7,
            self.steer_deployment: 0.7,
            self.drain: 1.5,
            self.drain_and_power_off: 0.7,
            self.make_ineligible: 0.7,
            self.retire_node: 0.3,
            self.collect: 1.5,
            self.collect_on_node: 1.5,
        }
        self.ledger_actions = {self.dispatch: 2, self.launch_regularly: 0.3, self.check_and_set: 8}

    async def begin(self):
        for _ in range(self.rng.choice((2, 3, 3))):
            self._add_node()
        if self.rng.random() < 0.5:
            config = SchedulerConfig(preempt_service=True, preempt_batch=True)
            await self.client.call(cluster.SET_SCHEDULER, cluster.SetSchedulerConfigRequest(config))
        await self.register(launcher("task", parameterized=Parameterized()))
        await asyncio.gather(*(self.register(self.maker.new(name)) for name in self.job_names))

    async def begin_pipeline(self):
        for job in pipelines.draw(self.maker):
            await self.register(job)
        self.job_actions[self.retry_pipeline] = 3

    async def retry_pipeline(self):
        name = self.rng.choice((pipelines.FLOW, pipelines.AFTER))
        await self.client.call(jobs.RETRY, jobs.RetryJobRequest(name))

    async def run(self, seconds, actions, per_second):
        end = now() + seconds
        async with asyncio.TaskGroup() as running:
            while now() < end:
                # In bursts, so that plans race with the changes that outdate them.
                burst = self.rng.randint(1, 4)
                for action in self.rng.choices([*actions], [*actions.values()], k=burst):
                    running.create_task(self._try(action))
                await asyncio.sleep(min(self.rng.expovariate(per_second), end - now() + 0.001))

    async def _try(self, action):
        with contextlib.suppress(NotFoundError, ConflictError):  # another action got there first
            await action()
            self.counts[action.__name__] += 1

    async def _a_while(self):
        await asyncio.sleep(self.rng.choice((1, 8)) * self.rng.random())

    def _add_node(self):
        self.site.add(self.rng.choice((1, 1, 2)))

    def _host(self):
        return self.rng.choice(self.site.in_use)

    def _job_name(self):
        return self.rng.choice(self.job_names)

    def _screen(self):
        """What some server has, as an operator might have it on the screen."""
        return self.rng.choice(self.fleet.machines).state.state

    def _any(self, table):
        rows = list(self._screen().tables[table].values())
        if not rows:
            raise NotFoundError(table)
        return self.rng.choice(rows[-8:])

    async def register(self, job):
        self._submitted[job.id] = job
        await self.client.call(jobs.REGISTER, jobs.SubmitJobRequest(job))

    async def submit(self):
        await self.register(self.maker.new(self._job_name()))

    async def submit_as_a_node_closes(self):
        """Within the time of a commit, so that the plan may be made just before."""
        name = self._job_name()
        submitting = asyncio.create_task(self.register(self.maker.new(name)))
        await asyncio.sleep(self.fleet.machines[0].drive.latency_s * self.rng.random())
        node_id = self._host().node_id
        try:
            await self._set_eligible(node_id, False)
        finally:
            await submitting
        await self._set_eligible(node_id, True)

    async def submit_and_disturb(self):
        """Takes allocations away while they start, or while short work is about to end."""
        name = self._job_name()
        await self.register(self.maker.new(name))
        await asyncio.sleep(self.rng.random())
        runs = [run for host in self.site.in_use for run in host.runs() if run.job.id == name]
        for alloc_id in dict.fromkeys(run.alloc.id for run in runs):
            await self.client.call(allocations.STOP, allocations.StopAllocationRequest(alloc_id))

    async def stop_upon_news(self):
        """As a watcher might, when a task has ended and its allocation's end is on its way."""
        await self.submit()
        end = now() + 2
        while now() < end:
            await self.committed.wait(timeout=end - now() + 0.001)
            for each in list(self._screen().allocs.values()):
                if each.live and any(task.state == "dead" for task in each.task_states.values()):
                    request = allocations.StopAllocationRequest(each.id)
                    await self.client.call(allocations.STOP, request)
                    return

    async def update_twice(self):
        name = self._job_name()
        await self.register(self.maker.new(name))
        await asyncio.sleep(self.rng.random())
        await self.register(self.maker.new(name))

    async def change_in_place(self):
        await self.register(self.maker.changed_in_place(self._submitted[self._job_name()]))

    async def scale(self):
        name, count = self._job_name(), self.rng.randint(0, MAX_COUNT)
        if name not in STATIC_PORTS:
            with contextlib.suppress(InvalidError):  # the job is stopped
                request = jobs.ScaleJobRequest(name, group="app", count=count)
                await self.client.call(jobs.SCALE, request)

    async def stop_job(self):
        request = jobs.StopJobRequest(self._job_name(), purge=self.rng.random() < 0.5)
        await self.client.call(jobs.STOP, request)

    async def dispatch(self):
        written = await self.client.call(jobs.DISPATCH, jobs.DispatchJobRequest("task"))
        self.dispatched.append(written.job_id)

    async def launch_regularly(self):
        name = f"cron{next(self._serials)}"
        await self.register(launcher(name, periodic=Periodic(("*/4 * * * * * *",))))
        await self._a_while()
        await self.client.call(jobs.STOP, jobs.StopJobRequest(name))

    async def stop_allocation(self):
        request = allocations.StopAllocationRequest(self._any("allocs").id)
        await self.client.call(allocations.STOP, request)

    async def restart_allocation(self):
        host = self._host()
        runs = [run for run in host.runs() if JOBS.get(run.job.id) == "service"]
        if runs and host.agent:
            run = self.rng.choice(runs)
            self.site.truth.unordered.add(run.alloc.id)
            one = events.RestartRequested(run.alloc.id, run.task.name, "An operator asked")
            every = events.LifecycleRestartRequested(run.alloc.id, "An operator asked")
            host.agent.request(self.rng.choice((one, every)))

    async def steer_deployment(self):
        deployment = self._any("deployments")
        for action in self.rng.choice((("pause", "resume"), ("fail",))):
            with contextlib.suppress(InvalidError):
                request = deployments.SteerDeploymentRequest(deployment.id, action)
                await self.client.call(deployments.STEER, request)
            await asyncio.sleep(self.rng.random())

    async def read(self):
        start = now()
        variable = (await self.client.call(variables.GET, GetRequest("register"))).variable
        seen = variable.items["value"] if variable else None
        self.history.append(Call(start, now(), seen))
        return seen, variable.modify_index if variable else 0

    async def check_and_set(self):
        seen, index = await self.read()
        value, start = str(next(self._serials)), now()
        variable = Variable(path="register", items={"value": value})
        request = variables.WriteVariableRequest(variable, check_index=index)
        conflict = (await self.client.call(variables.WRITE, request)).conflict
        self.history.append(Call(start, now(), seen, value, not conflict))

    async def reopen(self, node_id):
        await self.client.call(nodes.DRAIN, nodes.DrainRequest(node_id, mark_eligible=True))

    async def drain(self):
        node_id, deadline = self._host().node_id, self.rng.choice((-1, 3 * SECOND, 0))
        await self.client.call(nodes.DRAIN, nodes.DrainRequest(node_id, Drain(deadline)))
        await self._a_while()
        await self.reopen(node_id)

    async def drain_and_power_off(self):
        """The machine goes as soon as the servers say that its drain is complete."""
        host, deadline = self._host(), now() + DRAIN_WAIT_S
        self._add_node()
        await self.client.call(nodes.DRAIN, nodes.DrainRequest(host.node_id, Drain(0)))
        while now() < deadline:
            node = (await self.client.call(nodes.GET, GetRequest(host.node_id))).node
            if node.events[-1].message == "Node drain complete":
                self.site.truth.data.drained(host)
                host.retire()
                return
            await asyncio.sleep(0.5)
        await self.reopen(host.node_id)

    async def make_ineligible(self):
        node_id = self._host().node_id
        await self._set_eligible(node_id, False)
        await self._a_while()
        await self._set_eligible(node_id, True)

    async def _set_eligible(self, node_id, eligible):
        await self.client.call(nodes.ELIGIBILITY, nodes.EligibilityRequest(node_id, eligible))

    async def retire_node(self):
        host = self._host()
        self._add_node()
        host.retire()
        if self.rng.random() < 0.5 and not host.twins:
            await self.purge(host.node_id)

    async def purge(self, node_id):
        self.site.truth.ledger.purged_nodes.add(node_id)
        await self.client.call(nodes.PURGE, DeleteRequest(node_id))

    async def collect(self):
        await self.client.call(cluster.COLLECT, Empty())

    async def collect_on_node(self):
        if agent := self._host().agent:
            agent.request(events.CollectionRequested(""))
