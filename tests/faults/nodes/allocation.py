"""Carries out the instructions about one allocation, on the simulated driver and disk."""

import asyncio
import contextlib

import msgspec

from steppe_client.allocations.allocation import DELIVERY_WAIT_S, _migration_failure
from steppe_client.allocations.operations import Operations
from steppe_client.calls.handlers import STOP_NOTICE_S
from steppe_client.runner import events, instructions
from steppe_model.api import nodes
from steppe_model.errors import (
    ConflictError,
    NotFoundError,
    SteppeError,
    UnavailableError,
)
from steppe_model.node_protocol.calls import NodeCall, NodeReply
from steppe_model.state.acl import workload_token
from steppe_model.state.allocation import ServiceEndpoint
from tests.faults.fake_streams import only
from tests.faults.nodes.disk import FOLDERS
from tests.faults.nodes.templates import Templates
from tests.faults.virtual_loop import now

NO_SPACE = "No space left on device"


class AllocationHandle:
    def __init__(self, agent, state):
        self.agent, self.host, self.state, self.id = agent, agent.host, state, state.id
        self.disk, self.truth, self.post = agent.host.disk, agent.truth, agent.post
        self.start = Operations(state.id, agent.post).start
        self.tasks = {name: TaskHandle(self, name) for name in state.tasks}
        self._fetching = None

    def carry_out(self, instruction):
        match instruction:
            case instructions.TaskInstruction(task=name):
                self.tasks[name].carry_out(instruction)
            case instructions.Save(record=record):
                self.after_disk(self._write, record)
            case instructions.AwaitDelivery(version=version):
                self.start(self._await_delivery(version))
            case instructions.Prepare():
                self.after_disk(self._prepare)
            case instructions.MoveData(source_id=source_id):
                self.start(self._take_data(self._move, source_id))
            case instructions.FetchData(source_id=source_id):
                interrupted = events.MigrationFailed(
                    self.id, "failed", "the transfer was interrupted"
                )
                self._fetching = self.start(self._take_data(self._fetch, source_id), interrupted)
            case instructions.CancelFetch():
                self._fetching.cancel()
            case instructions.OfferServices(providers=providers):
                self._offer(providers)
            case instructions.CleanUp(spent_runs=spent_runs):
                self.start(self._clean_up(spent_runs))
            case instructions.Trim():
                self.start(self._trim())
            case instructions.Collect(forget=forget):
                may_lose_logs = self.state.is_result_delayed and not self.state.has_outputs
                self.start(self._collect(forget, may_lose_logs))
            case _:
                raise AssertionError(instruction)

    def after_disk(self, step, *arguments):
        self.agent.process.call(step, *arguments, after=self._latency_s())

    def _latency_s(self):
        return self.host.disk_latency_s * self.host.rng.random()

    def _write(self, record):
        if self.disk.is_full:
            self.post(events.Saved(self.id, NO_SPACE))
        else:
            self.disk.records[self.id] = record
            self.truth.batch.stored(self.host, self.id)
            self.after_disk(self._sync, record)

    def _sync(self, record):
        self.disk.synced[self.id] = record
        self.post(events.Saved(self.id))

    async def _await_delivery(self, version):
        await self.agent.link.delivered(DELIVERY_WAIT_S)
        self.post(events.Delivered(self.id, version))

    def _prepare(self):
        if self.disk.is_full and self.id not in self.disk.directories:
            self.post(events.Prepared(self.id, NO_SPACE))
        else:
            self.disk.make_directory(self.id)
            self.truth.data.made_directory(self.host, self.id)
            self.post(events.Prepared(self.id))

    async def _take_data(self, take, source_id):
        try:
            await take(source_id)
        except (SteppeError, OSError) as error:
            self.post(events.MigrationFailed(self.id, _migration_failure(error), str(error)))
        else:
            self.post(events.DataMigrated(self.id))

    async def _move(self, source_id):
        for name in FOLDERS:
            await asyncio.sleep(0.1 * self.host.rng.random())
            if lines := self.disk.directories.get(source_id, {}).pop(name, ()):
                self._install(name, lines)
        await asyncio.sleep(self._latency_s())

    async def _fetch(self, source_id):
        api = self.agent.api.acting_as(workload_token(self.id, self.agent.identity.secret))
        call, staged = NodeCall(alloc_id=source_id, export_disk=True), {}
        with self.truth.data.fetching(self.id, source_id):
            async with contextlib.aclosing(api.duplex(nodes.CALL, only(call))) as replies:
                async for reply in replies:
                    if reply.data and self.disk.is_full:
                        raise OSError(NO_SPACE)
                    if reply.data:
                        name, lines = msgspec.msgpack.decode(reply.data)
                        staged[name] = tuple(map(tuple, lines))
            if len(staged) < len(FOLDERS):
                raise UnavailableError("the data was cut short")
        for name in FOLDERS:
            await asyncio.sleep(self._latency_s())
            self._install(name, staged[name])

    def _install(self, name, lines):
        with self.truth.data.removing(self.host, self.id):
            self.disk.directories[self.id][name] = lines

    async def export(self):
        state, changes = self.state, self.agent.changes
        yield NodeReply()
        if not await changes.until(lambda: state.is_leaving, STOP_NOTICE_S):
            raise ConflictError("the previous allocation is still meant to run")
        await changes.until(lambda: state.record.finished_at)
        if not state.has_data or not self.disk.directories.get(self.id):
            raise NotFoundError("the previous allocation has no data")
        for name in FOLDERS:
            await asyncio.sleep(self.host.rng.choice((0.01, 0.6)) * self.host.rng.random())
            if (lines := self.disk.directories.get(self.id, {}).get(name)) is None:
                raise UnavailableError("the previous allocation's data cannot be read")
            yield NodeReply(data=msgspec.msgpack.encode((name, lines)))

    def _offer(self, providers):
        job = self.state.record.job.job
        has_bad_value = any(task.templates.is_bad for task in self.tasks.values())
        passing = "unhealthy" not in job.meta and not has_bad_value
        endpoints = tuple(
            ServiceEndpoint(f"{self.id}-{each.task}", job.id, passing=passing and each.serving)
            for each in providers
        )
        self.post(events.ServicesChanged(self.id, endpoints, frozenset(), passing))

    async def _clean_up(self, spent_runs):
        for run_id in spent_runs.values():
            await self.host.driver.discard(run_id)
        await asyncio.sleep(self._latency_s())
        self.post(events.CleanedUp(self.id))

    async def _trim(self):
        await asyncio.sleep(self._latency_s())
        with self.truth.data.removing(self.host, self.id):
            for name in self.disk.directories.get(self.id, {}):
                self.disk.directories[self.id][name] = ()
        self.disk.bloat_mb.pop(self.id, None)
        self.agent.measure_disk()
        self.post(events.Collected(self.id))

    async def _collect(self, forget, may_lose_logs):
        self.truth.collecting(self.host, self.id, may_lose_logs)
        await asyncio.sleep(self._latency_s())
        with self.truth.data.removing(self.host, self.id):
            self.disk.directories.pop(self.id, None)
        if forget:
            await asyncio.sleep(self._latency_s())
            self.disk.records.pop(self.id, None)
            self.disk.synced.pop(self.id, None)
        self.agent.measure_disk()
        self.post(events.Collected(self.id))


class TaskHandle:
    def __init__(self, alloc, name):
        self.alloc, self.key, self.name = alloc, (alloc.id, name), name
        self.driver, self.post, self.start = alloc.host.driver, alloc.post, alloc.start
        self.run = self._starting = None
        self.templates = Templates(self)

    def carry_out(self, instruction):
        cancelled = events.StartFailed(*self.key, "Driver Failure", "the start was interrupted")
        match instruction:
            case instructions.PrepareTask(spent_run_id=run_id):
                self._starting = self.start(self._prepare(run_id), cancelled)
            case instructions.StartRun(run_id=run_id):
                self._starting = self.start(self._start(run_id), cancelled)
            case instructions.CancelStart():
                self._starting.cancel()
            case instructions.RecoverRun(run_id=run_id):
                self.start(self._recover(run_id))
            case instructions.SignalRun():
                self.alloc.truth.batch.signal_sent(self.run)
                self.alloc.agent.process.call(self._signal, self.run, after=0.002)
            case instructions.KillRun():
                self.alloc.truth.batch.signal_sent(self.run)
                self.driver.kill(self.run)
            case instructions.DiscardRun(run_id=run_id):
                self.start(self._discard(run_id))
            case _:
                assert isinstance(instruction, instructions.EndTask), instruction

    async def _prepare(self, spent_run_id):
        rng = self.alloc.host.rng
        await asyncio.sleep(rng.choice((0.002, 0.002, 0.3)) * rng.random())
        await self.driver.discard(spent_run_id)
        if self.alloc.state.tasks[self.name].runs_with_gang:  # its image is pulled now
            await asyncio.sleep(rng.choice((0.005, 0.05, 1.5)) * rng.random())
            self.alloc.truth.gang_start.prepared(*self.key)
        self.templates.render()
        self.post(events.TaskPrepared(*self.key))

    async def _start(self, run_id):
        state = self.alloc.state
        try:
            run = await self.driver.start(run_id, state.record, state.specs[self.name])
        except SteppeError as error:
            self.post(events.StartFailed(*self.key, "Driver Failure", str(error)))
        else:
            self._adopt(run)

    async def _recover(self, run_id):
        rng = self.alloc.host.rng
        await asyncio.sleep(rng.choice((0.002, 0.2)) * rng.random())
        if (run := self.driver.runs.get(run_id)) is None:
            self.post(events.RunMissing(*self.key))
        elif run.alive:
            self._adopt(run)
        else:
            await self._wait(run)

    def _adopt(self, run):
        self.run, run.seen_at = run, now()
        self.post(events.RunStarted(*self.key))
        self.start(self._wait(run))
        self.templates.notice()

    async def _wait(self, run):
        ending = await self.driver.wait(run)
        self.run = None
        self.post(events.RunExited(*self.key, ending))

    def _signal(self, run):
        if run is self.run:
            self.driver.interrupt(run)
            self.post(events.RunSignalled(*self.key))

    async def _discard(self, run_id):
        await self.driver.discard(run_id)
        self.post(events.RunDiscarded(*self.key))
