"""Feeds events to the node's state machine, and carries out its instructions."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

import structlog

from steppe_client.allocations.allocation import AllocationHandle
from steppe_client.allocations.disk_usage import measure_directories
from steppe_client.allocations.node_context import NodeContext
from steppe_client.results.packing import ResultSource
from steppe_client.runner import events, instructions
from steppe_client.runner.events import Event
from steppe_client.runner.instructions import Instruction
from steppe_client.runner.node import NodeMachine
from steppe_client.waiting import Changes, cancel, seconds_until
from steppe_model.errors import SteppeError
from steppe_model.spec.job import Group

RESULT_WAIT_S = 5.0  # before a request to collect, for results that are on their way

log = structlog.get_logger()


class Executor:
    def __init__(
        self, node: NodeContext, machine: NodeMachine, for_agent: Callable[[Instruction], None]
    ) -> None:
        """`for_agent` carries out the instructions that are about the node as a whole."""
        self.changes = Changes()
        self._node = node
        self._machine = machine
        self._for_agent = for_agent
        self._handles: dict[str, AllocationHandle] = {}
        self._waiting: deque[Instruction] = deque()
        self._is_working = False
        self._is_detached = False
        self._flush_is_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0
        self._measuring: asyncio.Task[None] | None = None

    def get(self, alloc_id: str) -> AllocationHandle:
        state = self._machine.get(alloc_id)
        handle = self._handles.get(alloc_id)
        if handle is None or handle.state is not state:
            handle = self._handles[alloc_id] = AllocationHandle(self._node, state, self.post)
        return handle

    def uncollected(self) -> list[AllocationHandle]:
        """Those that still run, or that both this node and the servers still keep."""
        return [
            self.get(each.id)
            for each in self._machine.state.allocations.values()
            if not (each.record.finished_at and (each.record.collected or each.record.removed))
        ]

    def result_source(self, alloc_id: str) -> ResultSource:
        return self.get(alloc_id).result_source()

    def post(self, event: Event) -> None:
        """Raises the SteppeError with which the machine refuses a request."""
        if self._is_detached and not isinstance(event, events.Saved):
            return
        try:
            self._carry_out(self._machine.handle(event, time.time_ns()))
        except SteppeError:
            raise
        except Exception as error:
            if isinstance(event, events.Received):
                raise  # the stream then starts again, with the whole list
            if isinstance(event, events.AllocationEvent) and not isinstance(event, events.Crashed):
                self.get(event.alloc_id).operations.crash(error)
            else:  # whoever posted it, such as the watch on the disk, must go on
                log.exception("the node's state machine broke", on=type(event).__name__)
        if isinstance(event, events.Collected):
            self._handles.pop(event.alloc_id, None)
        if not self._flush_is_due:  # so that the changes of one turn of the loop share a write
            self._flush_is_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    async def end_all(self, timeout_s: float) -> None:
        self.post(events.ShutdownRequested())
        await self.changes.until(lambda: self._machine.is_idle, timeout_s)

    async def collect(self, alloc_id: str) -> None:
        """Remove the directory of one ended allocation, or of all that may go."""
        known = self._machine.state.allocations
        asked = [self._machine.get(alloc_id)] if alloc_id else known.values()
        unsent = [each for each in asked if each.holds_unsent_result]
        await self.changes.until(
            lambda: all(it.is_result_delayed or not it.holds_unsent_result for it in unsent),
            RESULT_WAIT_S,
        )
        self.post(events.CollectionRequested(alloc_id))
        await self.changes.until(lambda: not self._machine.collector.is_busy)

    async def detach(self) -> None:
        """Store what has changed, and leave the tasks running."""
        self._is_detached = True
        self._flush()
        await cancel(self._measuring)
        await asyncio.gather(*(handle.close() for handle in self._handles.values()))
        await self.changes.until(lambda: not self._flush_is_due and not self._machine.is_saving)

    def _flush(self) -> None:
        self._flush_is_due = False
        self._carry_out(self._machine.flush())
        wake_at = 0 if self._is_detached else self._machine.wake_at
        if wake_at != self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = wake_at
            if wake_at:
                loop = asyncio.get_running_loop()
                self._timer = loop.call_later(seconds_until(wake_at), self._wake)
        self.changes.notify()

    async def _measure(self, groups: dict[str, Group]) -> None:
        sizes = await measure_directories(self._node.work_dirs, groups)
        self.post(events.DirectoriesMeasured(sizes))

    def _wake(self) -> None:
        self._timer_at = 0
        self.post(events.Poll())

    def _carry_out(self, given: list[Instruction]) -> None:
        """In order, even though one may be answered at once and so bring more."""
        self._waiting += given
        if self._is_working:
            return
        self._is_working = True
        try:
            while self._waiting:
                instruction = self._waiting.popleft()
                if self._is_detached and not isinstance(instruction, instructions.Save):
                    continue
                if isinstance(instruction, instructions.AllocationInstruction):
                    self.get(instruction.alloc_id).carry_out(instruction)
                elif isinstance(instruction, instructions.MeasureDirectories):
                    groups = {each: self._machine.get(each).group for each in instruction.alloc_ids}
                    self._measuring = asyncio.create_task(self._measure(groups))
                else:
                    self._for_agent(instruction)
        finally:
            self._is_working = False
