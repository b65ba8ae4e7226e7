"""A log's jobs, run through the state machine and the scheduler in simulated time."""

import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.apply import apply
from steppe_fsm.handlers.gc import COLLECTABLE
from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change
from steppe_model.base import HOUR, Duration, JobKey, Timestamp
from steppe_model.errors import OverloadedError
from steppe_model.ids import new_id
from steppe_model.levels import LEVEL
from steppe_model.spec.defaults import with_defaults
from steppe_model.spec.job import EphemeralDisk, Group, Job
from steppe_model.spec.task import Resources, Task
from steppe_model.state.allocation import Allocation, AllocationReport, TaskState
from steppe_model.state.cluster import Namespace
from steppe_model.state.node import (
    LEVEL_ATTRIBUTE,
    Capacity,
    DriverHealth,
    HostNetwork,
    NodeFacts,
)
from steppe_scheduler.simulation.leader import Leader
from steppe_scheduler.simulation.workload import LoggedJob, Machine, NamespacePer

YEAR = 365 * 24 * HOUR
MAX_YEARS = 100  # so that the time plus a limit fits 64 bits
BEGINNING = 30 * YEAR  # of the simulated clock, on which 0 means "never"
COLLECT_AFTER = 2_000  # ended allocations

_TASK = Task("run", "exec", {"command": "run"}, resources=Resources(cpu=1000, memory_mb=1000))
_NODE = NodeFacts(
    attributes={LEVEL_ATTRIBUTE: str(LEVEL)},
    drivers={_TASK.driver: DriverHealth()},
    networks=(HostNetwork(address="127.0.0.1"),),  # a gang's first member takes a port
    capacity=Capacity(_TASK.resources.cpu, _TASK.resources.memory_mb, EphemeralDisk().size_mb),
)
_READY = AllocationReport(task_states={_TASK.name: TaskState()}, gang_ready=True)


class Run(NamedTuple):
    """A job that has ended. Its times are on the log's clock."""

    job: LoggedJob
    started: Duration
    ended: Duration
    node_ids: tuple[str, ...]


def job_of(job_id: str, namespace: str, nodes: int, limit: Duration) -> Job:
    """All that the scheduler learns of a logged job."""
    group = Group("job", nodes, (_TASK,), max_run_duration=limit, gang=True)
    return with_defaults(Job(job_id, namespace=namespace, type="batch", groups=(group,)))


class Replay(Leader):
    """Nodes and servers answer at once, so only waiting and running take time."""

    def __init__(
        self, jobs: Sequence[LoggedJob], machine: Machine, namespace_per: NamespacePer | None = None
    ) -> None:
        """`jobs` are runnable on the machine, and in the order of submission."""
        super().__init__(State(), BEGINNING, Random(0))
        self._jobs, self._machine, self._namespace_per = jobs, machine, namespace_per
        self._offset = BEGINNING - (jobs[0].submitted if jobs else 0)
        self._submitted = 0
        self._waiting: dict[JobKey, LoggedJob] = {}
        self._placed: deque[JobKey] = deque()
        self._running: list[tuple[Timestamp, int, JobKey, LoggedJob]] = []  # a heap, by end
        self._uncollected = 0
        self.apply(commands.RaiseLevel(LEVEL))
        for number in range(machine.nodes):
            facts = replace(_NODE, name=f"node-{number}")
            self.apply(commands.RegisterNode(new_id(self.rng), b"", facts))

    def apply(self, command: commands.Command) -> commands.Result:
        entry = commands.Entry(command, self.now, b"")  # the index keeps its ids apart
        result, changes = apply(self.state, self.state.index + 1, entry)
        self.observe(changes)
        return commands.decode_result(result).checked()

    def observe(self, changes: list[Change]) -> None:
        super().observe(changes)
        for table, _, old, new in changes:
            if table == "allocs" and old is None and new.index == 0:
                self._placed.append(new.job_key)

    def runs(self) -> Iterator[Run]:
        """Every job, as it ends. What ends or arrives at one moment is scheduled together."""
        while self._submitted < len(self._jobs) or self._waiting or self._running:
            self._advance()
            while self._running and self._running[0][0] == self.now:
                _, _, key, job = heapq.heappop(self._running)
                yield self._end(key, job)
            while self._next_submission() == self.now:
                self._submit(self._jobs[self._submitted])
            self._schedule()
            if self._uncollected >= max(COLLECT_AFTER, len(self.state.jobs) // 2):
                self._collect()

    def _next_submission(self) -> Timestamp | None:
        if self._submitted == len(self._jobs):
            return None
        return self._jobs[self._submitted].submitted + self._offset

    def _advance(self) -> None:
        next_end = self._running[0][0] if self._running else None
        times = [each for each in (self._next_submission(), next_end, self.next_wake()) if each]
        assert times, "jobs wait on an idle machine"
        self.now = min(times)
        if self.now > BEGINNING + MAX_YEARS * YEAR:
            raise OverloadedError(f"The replay would cover more than {MAX_YEARS} years.")

    def _submit(self, logged: LoggedJob) -> None:
        self._submitted += 1
        namespace = logged.namespace(self._namespace_per)
        if namespace not in self.state.namespaces:
            self.apply(commands.PutNamespace(Namespace(namespace)))
        job = job_of(str(self._submitted), namespace, self._machine.nodes_for(logged), logged.limit)
        self._waiting[job.key] = logged
        self.apply(commands.RegisterJob(job))

    def _schedule(self) -> None:
        while ready := self.ready_evals():
            for evaluation in (self.state.evals[each.id] for each in ready):
                if not evaluation.ended:
                    self.evaluate(evaluation)
                while self._placed:
                    self._start(self._placed.popleft())
        assert not 0 < self.next_wake() <= self.now, "the clock would stand still"

    def _start(self, key: JobKey) -> None:
        logged, members = self._waiting.pop(key), self.state.job_allocs(key)
        assert len(members) == self._machine.nodes_for(logged), "a gang is placed whole"
        self._report(members, _READY)
        assert all(each.gang_started for each in self.state.job_allocs(key))
        states = {_TASK.name: TaskState("running", started_at=self.now, first_started_at=self.now)}
        self._report(members, replace(_READY, client_status="running", task_states=states))
        end = self.now + logged.allowed_time
        heapq.heappush(self._running, (end, self.state.index, key, logged))

    def _end(self, key: JobKey, logged: LoggedJob) -> Run:
        members = self.state.job_allocs(key)
        assert all(each.live for each in members), "nothing here preempts"
        task = members[0].task_states[_TASK.name]
        states = {_TASK.name: replace(task, state="dead", finished_at=self.now)}
        done = replace(_READY, client_status="complete", task_states=states, succeeded=True)
        self._report(members, done)
        self._uncollected += len(members)
        node_ids = tuple(each.node_id for each in members)
        return Run(logged, task.started_at - self._offset, self.now - self._offset, node_ids)

    def _report(self, members: list[Allocation], report: AllocationReport) -> None:
        """An entry holds the reports of one node."""
        for each in members:
            self.apply(commands.ReportAllocations(each.node_id, (replace(report, id=each.id),)))

    def _collect(self) -> None:
        """As `system gc` does. Going by amount, not by age, bounds the memory on any log."""
        self._uncollected = 0
        for name in ("jobs", "allocs", "evals"):
            rows, collectable = self.state.tables[name].items(), COLLECTABLE[name]
            keys = tuple(key for key, row in rows if collectable(self.state, row, self.now))
            self.apply(commands.Collect(name, keys, self.now))
