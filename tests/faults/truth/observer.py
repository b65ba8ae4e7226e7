"""Hears what happens on the simulated machines and in the log, and applies every promise."""

import collections
import math

from steppe_client.runner.node import STARTUP_SYNC_TIMEOUT
from steppe_model.base import SECOND
from tests.faults import pipelines
from tests.faults.truth import gangs, processes
from tests.faults.truth.availability import AvailabilityTruth
from tests.faults.truth.batch import BatchTruth
from tests.faults.truth.data import DataTruth
from tests.faults.truth.demand import DemandTruth
from tests.faults.truth.disks import DiskTruth
from tests.faults.truth.gang_start import GangStartTruth
from tests.faults.truth.ledger import Ledger
from tests.faults.truth.moves import MoveTruth
from tests.faults.truth.results import ResultTruth
from tests.faults.truth.withdrawal import WithdrawalTruth
from tests.faults.virtual_loop import fail, now


class Truth:
    def __init__(self, story=None):
        """`story` is called with a line for everything that happens."""
        self.story = story
        self.hosts = []
        self.ledger = Ledger()
        self.runs = collections.defaultdict(list)  # by allocation, in the order of their starts
        self.batch = BatchTruth(self.ledger, self.runs)
        self.data = DataTruth(self.ledger, self.hosts, self.batch)
        self.demand = DemandTruth()
        self.disks = DiskTruth(self.ledger)
        self.gang_start = GangStartTruth(self.ledger, self.runs)
        self.results = ResultTruth(self.ledger)
        self.withdrawal = WithdrawalTruth()
        self.availability = AvailabilityTruth()
        self.moves = MoveTruth()
        self.unordered = set()  # allocations that were restarted, or given a bound for their stop
        self._ended = {}  # by host and allocation: the agent that reported its end
        self._ends_heard = {}  # by allocation: when the servers did
        self._on_record = {}  # the allocations that the servers have

    def tell(self, *words):
        if self.story:
            self.story(now(), words)

    def applied(self, state, changed):
        self.ledger.entry += 1
        self._on_record = state.allocs
        if state.cluster.restore:
            self.ledger.note_restore(state)
        for stored in self.ledger.note_jobs(state):
            self.tell("servers", stored)
        for alloc in changed:
            self.tell("servers", alloc)
            is_new = alloc.id not in self.ledger.placed
            placed = self.ledger.note_allocation(state, alloc)
            self.batch.recorded(placed, alloc)
            if is_new:
                pipelines.check_placement(self, state, placed)
            if alloc.client_status in ("complete", "failed"):
                self._ends_heard.setdefault(alloc.id, now())
            if alloc.stop_within:
                self.unordered.add(alloc.id)
        gangs.check_entry(self.ledger, state, changed)
        self.availability.applied(state, changed)
        self.moves.applied(state, changed)
        self.results.applied(state)
        self.demand.applied(state)
        if state.index in (state.jobs.index, state.allocs.index):
            for stored in state.jobs.values():
                self.batch.check_result(state, stored)

    def start_asked(self, run):
        processes.check_start_order(run, self.runs[run.alloc.id])
        if self._should_know_of_end(run.host, run.alloc.id):
            fail(f"a process outlives its allocation: {run} starts after the reported end")

    def _should_know_of_end(self, host, alloc_id):
        """Physics forces one exemption: a full disk refused the end, the agent was replaced, and
        the new one cannot hear of it from the servers: it is cut off, they record the end only
        after it has started, they have collected it, or they have gone back to a snapshot."""
        reporter, agent = self._ended.get((host, alloc_id)), host.agent
        if reporter is None:
            return False
        if reporter is agent or host.disk.read(alloc_id).finished_at:
            return True
        is_cut_off = (
            not agent.has_heard_list and now() - agent.started_at >= STARTUP_SYNC_TIMEOUT / SECOND
        )
        was_heard = self._ends_heard.get(alloc_id, math.inf) <= agent.started_at
        is_forgotten = alloc_id in self.ledger.rewound or alloc_id not in self._on_record
        return was_heard and not (is_cut_off or is_forgotten)

    def starting(self, run):
        self.tell(run, "starts")
        processes.check_generations(self.ledger, run)
        processes.check_room(self.ledger, run)
        gangs.check_start(self.ledger, self.runs, run)
        self.gang_start.starting(run)
        self.batch.starting(run)
        if not self.runs[run.alloc.id]:
            self.data.first_start(run)
        self.runs[run.alloc.id].append(run)

    def interrupting(self, run):
        is_evicted = any(twin.has_worked for twin in run.host.twins)  # it ends everything at once
        if run.alloc.id not in self.unordered and not is_evicted:
            processes.check_stop_order(run)
        if not is_evicted:
            self.withdrawal.interrupting(run)
            self.availability.interrupting(run)

    def reported(self, host, report, level):
        self.withdrawal.reported(host, report)
        if report.client_status in ("complete", "failed"):
            self._ended[host, report.id] = host.agent
            self._check_gone(host, report.id, "is reported as ended")
            if level >= 2:
                self.batch.reported(host, report)

    def collecting(self, host, alloc_id, may_lose_logs):
        self._check_gone(host, alloc_id, "is collected")
        self.results.collecting(host, alloc_id, may_lose_logs)

    def _check_gone(self, host, alloc_id, what):
        for run in self.runs[alloc_id]:
            if run.alive and run.host is host:
                fail(f"a process outlives its allocation: {run} {what}")

    def quitting(self, host):
        if not host.twins:
            fail(f"{host.name} was refused as a copy, and is none")
        for run in host.runs():
            fail(f"a process outlives its allocation: {run} is left by its agent")
