"""The node's state machine. It does no I/O and reads no clock.

Whoever drives it calls `handle` for each event, `flush` once it has no more events at hand, and
`handle(Poll())` at `wake_at`. Both return the instructions to carry out, in order.
"""

import heapq
from collections.abc import Iterable
from random import Random

from steppe_client.config import NodeConfig
from steppe_client.runner import (
    allocation,
    assignments,
    events,
    gangs,
    instructions,
    reports,
    results,
    task,
    template_restarts,
)
from steppe_client.runner.admission import AdmissionControl
from steppe_client.runner.events import Event, Poll
from steppe_client.runner.eviction import Evictor
from steppe_client.runner.gc import GarbageCollector
from steppe_client.runner.instructions import Instruction
from steppe_client.runner.membership import DUPLICATE_ERROR, Membership, other_cluster
from steppe_client.runner.monitors import run_monitors
from steppe_client.runner.records import AllocationRecord
from steppe_client.runner.requests import REQUESTS
from steppe_client.runner.saving import Saver
from steppe_client.runner.state import AllocationState, NodeState
from steppe_model.base import SECOND, Duration, Timestamp
from steppe_model.errors import NotFoundError
from steppe_model.node_protocol.stream import DUPLICATE, ToNode
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation, AllocationReport

SHUTDOWN_KILL_TIMEOUT = 5 * SECOND
# A full disk may have refused the end of an allocation that the servers have since replaced.
# So a new agent starts nothing until they have listed its work, or been silent this long.
STARTUP_SYNC_TIMEOUT = 3 * SECOND
OFFLINE_AFTER = 3 * SECOND  # of silence; results then count as delayed
_POLL = Poll()


class NodeMachine:
    def __init__(
        self,
        config: NodeConfig,
        membership: Membership,
        records: Iterable[AllocationRecord],
        rng: Random,
    ) -> None:
        """The first event must be FactsMeasured."""
        self.membership = membership
        self.state = NodeState(config, membership.instance, rng)
        self.collector = GarbageCollector(self.state)
        self._evictor = Evictor(self.state, self.collector)
        self._admission = AdmissionControl()
        self._saver = Saver(self.state, lambda: membership.level)
        self._active: dict[str, AllocationState] = {}
        self._queued: dict[str, AllocationState] = {}
        self._touched: dict[str, AllocationState] = {}  # to be polled
        self._timers: list[tuple[Timestamp, str]] = []
        self._stream_level = 1  # that of the registration which opened the stream
        self._listing: set[str] | None = None  # the ids on this stream, until its list is complete
        self._disk_is_full = False
        self._fatal_error = ""
        for record in sorted(records, key=lambda each: (each.finished_at, each.alloc.id)):
            self._add(record)

    @property
    def wake_at(self) -> Timestamp:
        """0 if only an event can change anything."""
        return self._timers[0][0] if self._timers else 0

    @property
    def is_idle(self) -> bool:
        """Whether every allocation has ended."""
        return not self._active

    @property
    def is_saving(self) -> bool:
        return self._saver.in_flight > 0

    def get(self, alloc_id: str) -> AllocationState:
        if alloc := self.state.allocations.get(alloc_id):
            return alloc
        raise NotFoundError(f'allocation "{alloc_id}" is not on this node')

    def handle(self, event: Event, now: Timestamp) -> list[Instruction]:
        """A SteppeError refuses a request, which has then changed nothing."""
        self.state.now = now
        if isinstance(event, events.AllocationEvent):
            self._handle_for_allocation(event)
        else:
            self._handle_for_node(event)
        if not self._is_unproven_copy:
            self._settle()
        return self._take_instructions()

    def flush(self) -> list[Instruction]:
        if not self._is_unproven_copy:
            self._saver.flush()
        return self._take_instructions()

    @property
    def _is_unproven_copy(self) -> bool:
        """Its records may name the processes of an agent that still runs, so it touches none."""
        return self.membership.origin == "copied"

    def _take_instructions(self) -> list[Instruction]:
        taken, self.state.instructions = self.state.instructions, []
        return taken

    def _handle_for_allocation(self, event: events.AllocationEvent) -> None:
        alloc = self.state.allocations.get(event.alloc_id)
        if isinstance(event, events.Collected):
            self._collected(event.alloc_id)
            return
        if alloc is None:
            return  # forgotten, while a report on it was still being delivered
        if isinstance(event, events.Saved):
            self._saver.saved(alloc, event.error)
        elif isinstance(event, events.Delivered):
            alloc.delivered_version = max(alloc.delivered_version, event.version)
        elif request := REQUESTS.get(type(event)):
            request(alloc, event)
        elif isinstance(event, events.TaskEvent):
            task.transition(alloc.tasks[event.task], event)
        else:
            allocation.transition(alloc, event)
        self._touched[alloc.id] = alloc

    def _handle_for_node(self, event: Event) -> None:
        match event:
            case events.Connecting():
                self._begin_stream()
            case events.Received(message):
                self._receive(message)
            case events.Disconnected(duration):
                self._on_disconnected(duration)
            case events.FactsMeasured(facts):
                self._admission.facts = facts
                self._touched |= self._queued
            case events.DiskMeasured():
                self.collector.measured(event)
            case events.DirectoriesMeasured():
                if evicted := self._evictor.measured(event):
                    self._touched[evicted.id] = evicted
            case events.ShutdownRequested():
                self._shut_down("The agent is shutting down")
            case events.CollectionRequested(alloc_id):
                self.collector.request(self.get(alloc_id) if alloc_id else None)

    # Polling

    def _settle(self) -> None:
        state = self.state
        state.level = self.membership.level
        while self._timers and self._timers[0][0] <= state.now:
            moment, alloc_id = heapq.heappop(self._timers)
            alloc = state.allocations.get(alloc_id)
            if alloc and alloc.timer == moment:
                alloc.timer = 0
                self._touched[alloc_id] = alloc
        while self._touched:
            for alloc_id in list(self._touched):  # an error in one leaves the others to be polled
                self._poll(self._touched.pop(alloc_id))
        if not self.membership.is_foreign:
            self.collector.poll()
            self._evictor.poll()
        is_full = self.collector.disk_is_short or bool(self._saver.failing)
        if is_full != self._disk_is_full:
            self._disk_is_full = is_full
            state.emit(instructions.AdvertiseDisk(is_full))
        if self._fatal_error and self.is_idle:
            state.emit(instructions.Quit(self._fatal_error))
            self._fatal_error = ""

    def _poll(self, alloc: AllocationState) -> None:
        """Take every step that needs no further event."""
        if alloc.forgotten:
            return
        if alloc.phase == "queued":
            self._admit_if_clear(alloc)
        moved = True
        while moved:
            version, alloc.wake_at = alloc.version, 0
            moved = False
            if alloc.phase != "ended":
                for each in alloc.tasks.values():
                    while task.transition(each, _POLL):
                        moved = True
                run_monitors(alloc)
                template_restarts.advance(alloc)
            changed_phase = allocation.transition(alloc, _POLL)
            if changed_phase or alloc.version != version:
                moved = True
        self._saver.retry_if_due(alloc)
        if alloc.wake_at and (not alloc.timer or alloc.wake_at < alloc.timer):
            alloc.timer = alloc.wake_at
            heapq.heappush(self._timers, (alloc.timer, alloc.id))
        if alloc.phase != "queued":
            self._queued.pop(alloc.id, None)
        if alloc.phase == "ended" and alloc.id in self._active:
            del self._active[alloc.id]
            self._admission.discard(alloc)
            self._touched |= self._queued
        results.send_if_due(alloc)
        self.collector.observe(alloc)

    def _admit_if_clear(self, alloc: AllocationState) -> None:
        """Not before the list is whole: the stop of what it replaces may be later in it."""
        if alloc.record.stop or alloc.unlisted or not self.state.listed:
            return
        assignments.extend_sources(alloc)
        obstacle = self._admission.obstacle(alloc)
        if obstacle is None:
            alloc.record.admitted = True
            alloc.wait_for("")
            self._admission.add(alloc)
        elif not obstacle.is_temporary:
            alloc.stop(obstacle.reason, failed=True)
        elif obstacle.reason != alloc.record.waiting_for:
            alloc.wait_for(obstacle.reason)
            alloc.note("Waiting", obstacle.reason)

    def _add(self, record: AllocationRecord) -> AllocationState:
        alloc = AllocationState(self.state, record)
        self.state.allocations[alloc.id] = self._touched[alloc.id] = alloc
        if alloc.phase == "queued":
            self._queued[alloc.id] = alloc
        if alloc.phase != "ended":
            self._active[alloc.id] = alloc
            if record.collected:
                alloc.stop("The allocation's directory has gone", failed=True)
            if record.admitted:
                self._admission.add(alloc)
        return alloc

    def _collected(self, alloc_id: str) -> None:
        alloc = self.state.allocations[alloc_id]
        self.collector.collected(alloc)
        if alloc.forgotten:
            del self.state.allocations[alloc_id]
            self.state.changed.pop(alloc_id, None)
            self._saver.failing.discard(alloc_id)

    # The servers

    def _begin_stream(self) -> None:
        self._listing, self._stream_level = set(), self.membership.level
        self.state.connected = False
        for alloc in self.state.allocations.values():
            if not alloc.record.removed:
                self._saver.report_now(alloc)

    def _receive(self, message: ToNode) -> None:
        state, membership = self.state, self.membership
        membership.heard_level = max(message.level, 1)
        if message.refusal:
            self._take_refusal(message)
            return
        if membership.level > self._stream_level:
            state.emit(instructions.Reconnect())
            return
        state.connected, membership.is_foreign = True, False
        if self._listing is not None:
            state.listed = False
            self._listing.update(each.id for each in message.allocations)
        jobs = {(stored.key, stored.revision): stored for stored in message.jobs}
        gangs_by_id = {gang.id: gang for gang in message.gangs}
        for each in message.allocations:
            self._assign(each, jobs.get((each.job_key, each.job_revision)))
            if active := self._active.get(each.id):
                gangs.take(active, gangs_by_id.get(each.gang_id))
                self._touched[each.id] = active
                if each.create_index < message.takeover_index:
                    assignments.refuse_inherited_start(active)
                    gangs.refuse_inherited_start(active, message.takeover_index)
        for alloc in filter(None, map(state.allocations.get, message.removed)):
            assignments.remove(alloc, deliberate=self._stream_level >= 2 and not alloc.unlisted)
            self._touched[alloc.id] = alloc
        if message.complete and self._listing is not None:
            self._finish_listing(self._listing, message.cluster_id)

    def _take_refusal(self, message: ToNode) -> None:
        membership = self.membership
        if message.refusal != DUPLICATE:
            membership.is_foreign = True
            error = other_cluster(membership.cluster_id, message.cluster_id)
            self.state.emit(instructions.LogError(error))
        elif membership.origin != "same":  # it has started nothing
            self.state.emit(instructions.Quit(DUPLICATE_ERROR))
        elif not self.state.shutting_down:  # the servers gave the node away while it was silent
            self._fatal_error = DUPLICATE_ERROR
            self._shut_down("Another agent has taken over this node")

    def _assign(self, wanted: Allocation, job: StoredJob | None) -> None:
        state = self.state
        alloc = state.allocations.get(wanted.id)
        if alloc is not None:
            is_news = wanted.desire_index >= alloc.record.alloc.desire_index
            if is_news or self._listing is not None or alloc.unlisted:
                assignments.update(alloc, wanted, job)
                self._touched[alloc.id] = alloc
        elif wanted.ended or state.shutting_down:
            return
        elif job and (group := job.job.group(wanted.group)):
            alloc = self._add(assignments.new_record(state, wanted, job, group))
            alloc.changed()
            assignments.extend_sources(alloc)
            assignments.refuse_second_start(alloc)
            assignments.apply_desired_status(alloc)
        elif wanted.desired_status == "run":
            problem = "The servers sent the allocation without its job"
            state.emit(instructions.Report(AllocationReport(wanted.id, "failed", problem)))
        else:
            stopped = AllocationReport(wanted.id, "complete", "Stopped before it started")
            state.emit(instructions.Report(stopped))

    def _finish_listing(self, listed: set[str], cluster_id: str) -> None:
        state, membership = self.state, self.membership
        unlisted = [each for each in state.allocations.values() if each.id not in listed]
        if self._stream_level >= 2:
            self._offer([each for each in unlisted if not each.forgotten])
        else:
            for alloc in unlisted:
                assignments.remove(alloc, deliberate=False)
                self._touched[alloc.id] = alloc
        if membership.origin != "same" or cluster_id not in ("", membership.cluster_id):
            membership.origin, membership.cluster_id = "same", cluster_id or membership.cluster_id
            state.emit(instructions.StoreIdentity(membership.cluster_id))
        self._touched |= self._queued if state.confirmed else self._active
        self._listing, state.listed, state.confirmed = None, True, True
        state.listings += 1
        state.offline = False
        self._touch_results()

    def _touch_results(self) -> None:
        """The oldest first, since they may be collected as soon as they are answered for."""
        ended = (each for each in self.state.allocations.values() if each.may_owe_result)
        for alloc in sorted(ended, key=lambda each: each.record.finished_at):
            self._touched.pop(alloc.id, None)
            self._touched[alloc.id] = alloc

    def _offer(self, unlisted: list[AllocationState]) -> None:
        """After a restore the servers may want them back, so they run on until the answer."""
        offers = []
        for alloc in unlisted:
            alloc.unlisted = True
            report = reports.durable_report(reports.report_of(alloc), alloc, self._stream_level)
            offers.append((reports.as_reported(alloc, report), alloc.record.job))
        self.state.emit(instructions.OfferUnlisted(tuple(offers)))

    def _on_disconnected(self, silence: Duration) -> None:
        self.state.connected = False
        if silence >= OFFLINE_AFTER and not self.state.offline:
            self.state.offline = True
            self._touch_results()
        if (
            not self.state.confirmed
            and self.membership.origin == "same"
            and silence >= STARTUP_SYNC_TIMEOUT
        ):
            self.state.confirmed = True
            self._touched |= self._active
        for alloc in self._active.values():
            policy = alloc.group.disconnect
            if policy and 0 < policy.stop_on_client_after <= silence and not alloc.record.stop:
                limit = f"{policy.stop_on_client_after / SECOND:g}s"
                alloc.stop(f"No server answered within stop_on_client_after, {limit}", failed=True)
                self._touched[alloc.id] = alloc

    def _shut_down(self, reason: str) -> None:
        self.state.shutting_down = True
        for alloc in self._active.values():
            alloc.stop(reason, failed=True)
            assignments.bound_stop(alloc, SHUTDOWN_KILL_TIMEOUT, 0)
        self._touched |= self._active
