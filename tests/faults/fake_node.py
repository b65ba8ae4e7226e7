"""A node that speaks the real stream protocol and only pretends to run tasks."""

import asyncio
import contextlib
import contextvars

from msgspec.structs import replace

from steppe_model.allocation import CLIENT_ENDED, AllocationReport, TaskState
from steppe_model.api import nodes
from steppe_model.base import SECOND
from steppe_model.errors import UnavailableError
from steppe_model.node import Capacity, DeviceGroup, NumaNode, Topology
from steppe_model.node_link import FromNode, Registration
from tests.faults.control_plane import true_time
from tests.support.records import make_facts

ANSWER_WITHIN_S = 3.0


def facts_of(name, size):
    """Small, with few ports, cores and devices, so that jobs compete for all of them."""
    return make_facts(
        name,
        capacity=Capacity(2000 * size, 1000 * size, 100_000, 20_000, 20_000 + 4 * size),
        topology=Topology((NumaNode(cores=tuple(range(2 * size)), distances=(10,)),), 1000),
        devices=(DeviceGroup("acme", "gpu", "one", tuple(f"{name}-{n}" for n in range(size))),),
    )


class FakeNode:
    def __init__(self, fleet, name, size):
        self.fleet, self.rng, self.name = fleet, fleet.rng, name
        self.facts = facts_of(name, size)
        self.online = True
        self.reports = {}  # of every allocation that it has been given, by id
        self._unsent, self._news = {}, asyncio.Event()
        self._stream = None
        self._acknowledged = asyncio.Event()
        self._interval, self._awaited = 1.0, 0
        self._delay = self.rng.choice((0.05, 0.5, 2.0))  # of its tasks, to end or prove healthy

    def running(self):
        return [key for key, report in self.reports.items() if report.client_status == "running"]

    def change(self, **facts):
        self.facts = replace(self.facts, **facts)
        self._news.set()

    def grow(self, size):
        self.facts = facts_of(self.name, size)
        self._news.set()

    def go_offline(self):
        self.online, self._stream = False, None
        self._news.set()

    def end_task(self, alloc_id, status):
        report = self.reports.get(alloc_id)
        if report and report.client_status not in CLIENT_ENDED:
            ending = {"state": "dead", "failed": status == "failed", "finished_at": true_time()}
            states = {name: replace(each, **ending) for name, each in report.task_states.items()}
            healthy = False if status == "failed" and report.healthy is None else report.healthy
            self._report(replace(report, client_status=status, task_states=states, healthy=healthy))

    async def run(self):
        while True:
            running = [server for server in self.fleet.machines if server.up]
            if self.online and running:
                await self._connect(self.rng.choice(running))
            await asyncio.sleep(0.3)

    async def _connect(self, server):
        """Send one message at a time; leave the server when it does not acknowledge one."""
        outgoing = asyncio.Queue()
        stream = self._stream = server.process.spawn(self._receive(server.plane, outgoing))
        self._unsent, registered, sequence = dict(self.reports), None, 0
        while self._stream is stream and not stream.done():
            sequence += 1
            registration = Registration(self.name, "secret", self.facts)
            changed, registered = registration != registered, registration
            reports, self._unsent = tuple(self._unsent.values()), {}
            self._awaited = sequence
            self._news.clear()
            self._acknowledged.clear()
            outgoing.put_nowait(FromNode(sequence, registration if changed else None, reports))
            if not await _within(ANSWER_WITHIN_S, self._acknowledged):
                break
            await _within(self._interval, self._news)
            await asyncio.sleep(0.05)  # reports gather into batches
        self._stream = None
        if not stream.cancel():
            stream.result()

    async def _receive(self, plane, outgoing):
        async def messages():
            while True:
                yield await outgoing.get()

        listed = set()
        try:
            async with contextlib.aclosing(plane.duplex(nodes.CONNECT, messages())) as stream:
                async for message in stream:
                    if self._stream is asyncio.current_task():
                        self._obey(message, listed)
        except UnavailableError:
            self._acknowledged.set()
            self._news.set()

    def _obey(self, message, listed):
        self._interval = message.heartbeat_interval / SECOND
        if message.acknowledged == self._awaited:
            self._acknowledged.set()
        jobs = {(stored.key, stored.revision): stored.job for stored in message.jobs}
        for allocation in message.allocations:
            listed.add(allocation.id)
            self._take(allocation, jobs[allocation.job_key, allocation.job_revision])
        unlisted = [key for key in self.reports if message.complete and key not in listed]
        for alloc_id in [*message.removed, *unlisted]:
            self.reports.pop(alloc_id, None)

    def _take(self, allocation, job):
        key, report = allocation.id, self.reports.get(allocation.id)
        if report is None and not allocation.ended:
            started = TaskState(state="running", started_at=true_time())
            report = AllocationReport(
                key, "running", "", dict.fromkeys(allocation.grant.tasks, started)
            )
            self._report(report)
            if job.runs_to_completion:
                self._later(self.end_task, key, "complete")
        if report is None or report.client_status != "running":
            return
        if allocation.desired_status != "run":
            self._later(self.end_task, key, "complete")
        elif report.healthy is None or report.deployment_id != allocation.deployment_id:
            self._later(self._judge, allocation, "unhealthy" not in job.meta)

    def _judge(self, allocation, healthy):
        report = self.reports.get(allocation.id)
        if report and report.client_status == "running":
            self._report(replace(report, healthy=healthy, deployment_id=allocation.deployment_id))

    def _later(self, action, *arguments):
        # Not in the server's process, where this is called: the task outlives the server.
        loop = asyncio.get_running_loop()
        loop.call_later(self._delay, action, *arguments, context=contextvars.Context())

    def _report(self, report):
        self.reports[report.id] = self._unsent[report.id] = report
        self._news.set()


async def _within(seconds, event):
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
