"""The node agent: it describes its machine to the servers and runs what they assign."""

import asyncio
import contextlib
import dataclasses
import random
import time
from collections.abc import Callable, Sequence

import structlog

from steppe_client.allocations.executor import Executor
from steppe_client.allocations.node_context import NodeContext
from steppe_client.calls.handlers import Handlers
from steppe_client.calls.responder import CallResponder
from steppe_client.config import NodeConfig
from steppe_client.connection.link import ServerLink
from steppe_client.disk_space import measure_disk
from steppe_client.drivers.interface import Driver
from steppe_client.drivers.limits import Limits
from steppe_client.drivers.registry import make_drivers
from steppe_client.drivers.supervision import Supervision
from steppe_client.fingerprint.facts import Fingerprinter
from steppe_client.fingerprint.host import read_cpu
from steppe_client.hooks.secrets import unmount_abandoned
from steppe_client.metrics import TaskMetrics
from steppe_client.results.sender import ResultSender
from steppe_client.runner import events, instructions
from steppe_client.runner.node import NodeMachine
from steppe_client.state import identity, records
from steppe_client.state.identity_file import IdentityFile
from steppe_client.waiting import cancel
from steppe_model.api.method import Api, DelegatingApi
from steppe_model.api.result_transfers import NodeResults
from steppe_model.base import SECOND
from steppe_model.errors import ConflictError, SteppeError, UnavailableError
from steppe_model.node_protocol.calls import ApplyMeta, NodeMeta
from steppe_model.node_protocol.stream import Registration, ToNode
from steppe_model.state.acl import workload_token
from steppe_model.state.node import NodeFacts

DISCONNECT_CHECK_S = 0.25
DISK_CHECK_S = 1.0
ERROR_LOG_INTERVAL_S = 60.0
IDENTITY_RETRY_S = 30.0
META_WAIT_S = 10.0
REPORT_WAIT_S = 3.0
SHUTDOWN_WAIT_S = 15.0

log = structlog.get_logger()


class NodeAgent:
    def __init__(
        self, config: NodeConfig, api: DelegatingApi, on_servers: Callable[[Sequence[str]], None]
    ) -> None:
        """Reads the node's identity, or makes one up, but writes nothing."""
        config = dataclasses.replace(config, data_dir=config.data_dir.resolve())
        self.on_failure: Callable[[SteppeError], None] = lambda _: None  # then it must be stopped
        self._config = config
        self._api = api
        self._on_servers = on_servers
        self._identity = IdentityFile(config.data_dir / "state/node")
        self._identity_changed = asyncio.Event()
        self._drivers: dict[str, Driver] = {}
        self._fingerprinter = Fingerprinter(config, self._drivers)
        self._supervision = Supervision(config.data_dir / "state/supervisor")
        self._link = ServerLink(api, self._registration, self)
        self._node = NodeContext(
            config,
            self.node_id,
            NodeFacts(),
            self._api_for,
            self._drivers,
            self._link,
            self._identity.value.secret,
        )
        self._changing_meta = asyncio.Lock()
        self._background: list[asyncio.Task[None]] = []
        self._error_logged_at = -ERROR_LOG_INTERVAL_S

    @property
    def node_id(self) -> str:
        return self._identity.value.node_id

    async def start(self) -> None:
        """Re-attach to running tasks and begin to look for a server, without waiting for one."""
        model, mhz = read_cpu()
        if not self._identity.value.cpu_mhz or self._identity.value.cpu_model != model:
            self._identity.note(cpu_model=model, cpu_mhz=mhz)
        try:
            stored = records.read_all(self._node.state_dirs)
            self._supervision.refuse_newer_records()
            self._make_directories()
            for record in stored:
                if not record.finished_at and not (self._node.work_dirs / record.alloc.id).exists():
                    record.note_missing_directory()
            await asyncio.to_thread(records.sync_latest, self._node.state_dirs, stored)
            live_ids = [each.alloc.id for each in stored if not each.finished_at]
            unmount_abandoned(self._node.work_dirs, live_ids)
            await self._make_drivers()
            await self._measure_host()
            await self._fingerprinter.ask_drivers()
            self._membership = self._identity.membership()
            await self._identity.save()
            disk = measure_disk(self._config.data_dir)
        except OSError as error:
            raise SteppeError(f"the node cannot use {self._config.data_dir}: {error}") from None
        if self._membership.origin != "same":
            log.info("no task starts until a server answers", since=self._membership.origin)
        machine = NodeMachine(self._config, self._membership, stored, random.SystemRandom())
        self._executor = Executor(self._node, machine, self._carry_out)
        self.metrics = TaskMetrics(self._node, self._executor)
        credentials = NodeResults(self.node_id, self._node.secret)
        self._results = ResultSender(
            self._api, credentials, self._executor, lambda: self._link.delivered(REPORT_WAIT_S)
        )
        handlers = Handlers(self._node, self._executor, self._apply_meta)
        self._responder = CallResponder(self._api, handlers, self._membership)
        self._publish_facts()
        self._executor.post(disk)
        loops = (
            self._link.run,
            self._results.run,
            self._refresh,
            self._keep_identity,
            self._watch_disk,
            self._watch_connection,
        )
        self._background = [asyncio.create_task(loop()) for loop in loops]

    async def stop(self, kill_tasks: bool) -> None:
        started = bool(self._background)
        if kill_tasks and started:
            await self._executor.end_all(SHUTDOWN_WAIT_S)
        await cancel(*self._background)
        if started:
            await self._identity.save()
            await self._responder.close()
            await self._executor.detach()
        for driver in self._drivers.values():
            await driver.close()
        if kill_tasks and started:
            await self._supervision.quit()

    def on_connecting(self) -> None:
        self._executor.post(events.Connecting())

    def on_message(self, message: ToNode) -> None:
        if message.servers:
            self._on_servers(message.servers)
        self._executor.post(events.Received(message))
        if message.call is not None:
            self._responder.answer(message.call_id, message.call)

    def _carry_out(self, instruction: instructions.Instruction) -> None:
        match instruction:
            case instructions.Report(report):
                self._link.report(report)
            case instructions.OfferUnlisted(allocations):
                self._link.offer(allocations)
            case instructions.Reconnect():
                self._link.reconnect()
            case instructions.StoreIdentity(cluster_id):
                self._identity.note_acceptance(cluster_id)
                self._identity_changed.set()
            case instructions.AdvertiseDisk(full):
                log.warning("the disk is full; taking no new work" if full else "the disk has room")
                self._fingerprinter.disk_is_full = full
                self._publish_facts()
            case instructions.SendResult(alloc_id, listing, is_announced):
                self._results.add(alloc_id, listing, is_announced)
            case instructions.LogError(message):
                if time.monotonic() >= self._error_logged_at + ERROR_LOG_INTERVAL_S:
                    self._error_logged_at = time.monotonic()
                    log.error(message)
            case instructions.LogOrphan(alloc_id):
                path = str(self._node.work_dirs / alloc_id)
                log.warning("keeping a sticky disk that the servers do not know", path=path)
            case instructions.Quit(error):
                self.on_failure(ConflictError(f"Node {self.node_id} is refused: {error}."))

    def _make_directories(self) -> None:
        """Tasks of other users pass through the first two, and nobody reads the state."""
        data_dir = self._config.data_dir
        data_dir.mkdir(parents=True, exist_ok=True)
        data_dir.chmod(data_dir.stat().st_mode | 0o011)
        self._node.work_dirs.mkdir(exist_ok=True)
        self._node.work_dirs.chmod(0o711)
        (data_dir / "state").mkdir(0o700, exist_ok=True)
        self._node.state_dirs.mkdir(exist_ok=True)
        (data_dir / "state/supervisor").mkdir(exist_ok=True)

    async def _make_drivers(self) -> None:
        config, limits = self._config, Limits(self._supervision)
        cgroups = await limits.probe()
        self._fingerprinter.cgroup_version = cgroups.version
        if cgroups.obstacle:
            outcome = "run without limits" if config.allow_unenforced_limits else "are not taken"
            log.warning(f"new exec and raw_exec tasks {outcome}", reason=cgroups.obstacle)
        self._drivers.update(make_drivers(config, self.node_id, self._supervision, limits))

    def _registration(self) -> Registration:
        secret, facts = self._identity.value.secret, self._node.facts
        registration = Registration(self.node_id, secret, facts, self._config.http_address)
        return self._membership.add_identity(registration)

    def _api_for(self, alloc_id: str) -> Api:
        return self._api.acting_as(workload_token(alloc_id, self._identity.value.secret))

    def _meta(self) -> NodeMeta:
        return identity.describe_meta(self._config.meta, self._identity.value.dynamic_meta)

    def _publish_facts(self) -> None:
        facts = self._fingerprinter.facts(self._meta().effective)
        if facts != self._node.facts:
            self._node.facts = facts
            self._link.register_again()
            self._executor.post(events.FactsMeasured(facts))

    async def _measure_host(self) -> None:
        known = self._identity.value
        await self._fingerprinter.measure_host(known.cpu_model, known.cpu_mhz)

    async def _refresh(self) -> None:
        while True:
            await asyncio.sleep(self._config.fingerprint_interval / SECOND)
            for step in (self._measure_host, self._fingerprinter.ask_drivers):
                try:
                    await step()
                except Exception as error:  # such as a garbled answer; the next may be valid
                    log.warning("cannot measure the node; those facts stay", error=repr(error))
            self._publish_facts()

    async def _keep_identity(self) -> None:
        """At once when it changes, and again from time to time in case the disk refused it."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(IDENTITY_RETRY_S):
                    await self._identity_changed.wait()
            self._identity_changed.clear()
            await self._identity.save()

    async def _watch_disk(self) -> None:
        while True:
            await asyncio.sleep(DISK_CHECK_S)
            with contextlib.suppress(OSError):  # a directory that has gone fails every save too
                self._executor.post(measure_disk(self._config.data_dir))

    async def _watch_connection(self) -> None:
        while True:
            await asyncio.sleep(DISCONNECT_CHECK_S)
            if not self._link.connected:
                silence = int((time.monotonic() - self._link.heard_at) * SECOND)
                self._executor.post(events.Disconnected(silence))

    async def _apply_meta(self, change: ApplyMeta) -> NodeMeta:
        if change.set or change.unset:
            async with self._changing_meta:
                dynamic = self._identity.value.dynamic_meta
                changed = identity.changed_meta(self._config.meta, dynamic, change)
                await self._identity.change(dynamic_meta=changed)
                self._publish_facts()
            if not await self._link.delivered(META_WAIT_S):
                raise UnavailableError("the node has stored the change, but no server has it yet")
        return self._meta()
