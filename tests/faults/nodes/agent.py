"""A node agent in a simulated process: the real state machine, stream and answering of calls."""

import asyncio
import collections
import contextlib
from random import Random

from msgspec.structs import replace

from steppe_client.agent import DISCONNECT_CHECK_S, IDENTITY_RETRY_S
from steppe_client.calls.responder import CallResponder
from steppe_client.connection.link import ServerLink
from steppe_client.runner import events, instructions
from steppe_client.runner.membership import Membership
from steppe_client.runner.node import NodeMachine
from steppe_client.waiting import Changes
from steppe_model.base import SECOND
from steppe_model.errors import ConflictError, SteppeError
from steppe_model.node_protocol.calls import NodeReply
from steppe_model.node_protocol.stream import Registration
from steppe_model.state.node import DISK_FULL_ATTRIBUTE
from tests.faults.control_plane import EPOCH, true_time
from tests.faults.fake_streams import Remote
from tests.faults.nodes.allocation import AllocationHandle
from tests.faults.nodes.results import send_result
from tests.faults.virtual_loop import Process, fail, now

DISK_BYTES = 100 << 30


class Agent:
    def __init__(self, host):
        self.host, self.truth, self.address = host, host.truth, host.address
        self.process = Process()
        self.started_at, self.has_heard_list = now(), False
        self.server = None  # the one that it is connected to
        self.api = Remote(host.site.fleet, self)
        self.changes = Changes()
        self.facts, self._advertises_full, self.was_told_full = None, False, False
        self.identity, disk = host.disk.identity, host.disk
        self.membership = self._membership()
        disk.sync()  # the kernel has written back what a killed agent left
        records = [disk.read(alloc_id) for alloc_id in disk.records]
        for record in records:
            if not record.finished_at and record.alloc.id not in disk.directories:
                record.note_missing_directory()
        rng = Random(host.rng.getrandbits(64))
        self.machine = NodeMachine(host.config, self.membership, records, rng)
        self.link = ServerLink(_AnyServer(self), self._registration, self, now, rng.random)
        self._responder = CallResponder(self.api, self, self.membership)
        self._handles = {}
        self._waiting, self._is_working = collections.deque(), False
        self._flush_is_due, self._timer, self._timer_at = False, None, 0
        self.process.spawn(self._run()).add_done_callback(_must_not_fail)

    def _membership(self):
        host, boot = self.host, self.host.boot_id
        if not self.identity.directory:
            self.identity = replace(self.identity, boot_id=boot, directory=host.directory)
            host.disk.identity = self.identity
        origin = "same" if self.identity.boot_id == boot else "rebooted"
        if self.identity.directory != host.directory:
            origin = "copied"
        return Membership(boot, origin, self.identity.cluster_id)

    async def _run(self):
        self.publish_facts()
        self.measure_disk()
        asyncio.create_task(self.link.run()).add_done_callback(_must_not_fail)
        while True:
            await asyncio.sleep(4 * DISCONNECT_CHECK_S)
            if not self.link.connected:
                self.post(events.Disconnected(int((now() - self.link.heard_at) * SECOND)))

    def _registration(self):
        identity = self.identity
        return self.membership.add_identity(
            Registration(identity.node_id, identity.secret, self.facts)
        )

    def publish_facts(self):
        facts = self.host.facts
        if self._advertises_full:
            facts = replace(facts, attributes=facts.attributes | {DISK_FULL_ATTRIBUTE: "true"})
        if facts != self.facts:
            self.facts = facts
            self.link.register_again()
            self.post(events.FactsMeasured(facts))

    def measure_disk(self):
        free_bytes, used_percent = (0, 100) if self.host.disk.is_full else (DISK_BYTES // 2, 50)
        self.was_told_full = self.host.disk.is_full
        self.post(events.DiskMeasured(DISK_BYTES, free_bytes, used_percent))

    def _tell_sizes(self, sizes):
        with self.truth.disks.deciding(self.host, sizes):
            self.post(events.DirectoriesMeasured(sizes))

    def _store_identity(self):
        if self.host.disk.is_full:
            self.process.call(self._store_identity, after=IDENTITY_RETRY_S)
        else:
            self.host.disk.identity = self.identity

    def on_connecting(self):
        self.post(events.Connecting())

    def on_message(self, message):
        self.has_heard_list |= message.complete
        self.post(events.Received(message))
        if message.call is not None:
            self._responder.answer(message.call_id, message.call)

    async def replies(self, call, inputs):
        if call.export_disk:
            async for reply in self.handle(call.alloc_id).export():
                yield reply
        elif call.measure:
            yield NodeReply(measured=await self.truth.demand.measure(self.host, call.measure))
        else:
            yield NodeReply()

    def handle(self, alloc_id):
        state = self.machine.get(alloc_id)
        handle = self._handles.get(alloc_id)
        if handle is None or handle.state is not state:
            handle = self._handles[alloc_id] = AllocationHandle(self, state)
        return handle

    def notice_variable(self):
        for handle in list(self._handles.values()):
            if self.machine.state.allocations.get(handle.id) is handle.state:
                for task in handle.tasks.values():
                    task.templates.notice()

    def request(self, event):
        """From an operator, who may be refused."""

        def ask():
            with contextlib.suppress(ConflictError):
                self.post(event)

        self.process.call(ask)

    def post(self, event):
        """Raises the SteppeError with which the machine refuses a request."""
        if not self.process.alive:
            return
        self.truth.tell(self.host.name, "<-", event)
        try:
            self._carry_out(self.machine.handle(event, true_time()))
        except SteppeError:
            raise
        except Exception as error:
            fail(f"{self.host.name} crashed on {type(event).__name__}: {error!r}", error)
        if not self._flush_is_due:
            self._flush_is_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self):
        self._flush_is_due = False
        self._carry_out(self.machine.flush())
        if (wake_at := self.machine.wake_at) != self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = wake_at
            if wake_at:
                moment = max((wake_at - EPOCH) / SECOND, now()) + 1e-6
                self._timer = asyncio.get_running_loop().call_at(moment, self._wake)
        self.changes.notify()

    def _wake(self):
        self._timer_at = 0
        self.post(events.Poll())

    def _carry_out(self, given):
        """In order, even though one may be answered at once and so bring more."""
        self._waiting += given
        if self._is_working:
            return
        self._is_working = True
        while self._waiting:
            instruction = self._waiting.popleft()
            self.truth.tell(self.host.name, "->", instruction)
            for trap in self.host.site.traps.pop(type(instruction), ()):
                if not trap.done():
                    trap.set_result(self.host)
            if isinstance(instruction, instructions.AllocationInstruction):
                self.handle(instruction.alloc_id).carry_out(instruction)
            else:
                self._carry_out_for_node(instruction)
        self._is_working = False

    def _carry_out_for_node(self, instruction):
        host = self.host
        match instruction:
            case instructions.Report(report):
                self.truth.reported(host, report, self.membership.level)
                self.link.report(report)
            case instructions.OfferUnlisted(allocations):
                self.link.offer(allocations)
            case instructions.Reconnect():
                self.link.reconnect()
            case instructions.StoreIdentity(cluster_id):
                host.has_worked = True
                place = {"boot_id": host.boot_id, "directory": host.directory}
                self.identity = replace(self.identity, cluster_id=cluster_id, **place)
                self.process.call(self._store_identity, after=host.disk_latency_s)
            case instructions.AdvertiseDisk(full):
                self._advertises_full = full
                self.publish_facts()
            case instructions.MeasureDirectories(alloc_ids):
                self.truth.disks.measuring(host)
                sizes = {each: host.disk.used_mb(each) << 20 for each in alloc_ids}
                self.process.call(self._tell_sizes, sizes, after=host.disk_latency_s)
            case instructions.SendResult(alloc_id, listing, is_announced):
                sending = self.process.spawn(send_result(self, alloc_id, listing, is_announced))
                sending.add_done_callback(_must_not_fail)
            case instructions.Quit():
                self.truth.quitting(host)
                host.retire()
            case _:
                assert isinstance(instruction, instructions.LogError | instructions.LogOrphan)


class _AnyServer:
    """Each of the agent's own streams goes to a server that is chosen afresh."""

    def __init__(self, agent):
        self._agent = agent

    def duplex(self, method, requests):
        self._agent.server = None
        return self._agent.api.duplex(method, requests)


def _must_not_fail(task):
    if not task.cancelled():
        task.result()
