"""A cluster with no sockets: the real codec, FSM and scheduler, driven one step at a time."""

import random

from steppe_fsm import commands
from steppe_fsm.handlers import versions
from steppe_fsm.handlers.deadlines import DEADLINES
from steppe_fsm.machine import Machine
from steppe_model.api.allocations import StopAllocationRequest
from steppe_model.api.jobs import StopJobRequest
from steppe_model.base import DEFAULT_NAMESPACE, SECOND
from steppe_model.levels import LEVEL
from steppe_model.state.allocation import AllocationReport, TaskState
from steppe_scheduler.simulation.leader import Leader
from tests.support.invariants import check_indexes
from tests.support.records import make_facts

START = 1_800_000_000 * SECOND
MAX_RUNS = 10_000


class World(Leader):
    """Nothing is scheduled until `settle`. Nodes do nothing until `report` or `run_nodes`.

    A node's id is its name.
    """

    def __init__(self, seed=0, level=LEVEL):
        self.machine = Machine()
        self.machine.on_changes = self.observe
        super().__init__(self.machine.state, START, random.Random(seed))
        self.changes = []  # of the latest entry that changed something
        self.runs = 0  # of the scheduler
        if level > 1:
            self.apply(commands.RaiseLevel(level))

    def observe(self, changes):
        self.changes = changes
        super().observe(changes)

    def apply(self, command, request_id=""):
        """Returns the Result, or raises the command's SteppeError."""
        entry = commands.Entry(command, self.now, self.rng.randbytes(8), request_id)
        result = self.machine.apply(self.state.index + 1, commands.encode(entry))
        return commands.decode_result(result).checked()

    def add_node(self, name, **facts):
        self.register(name, make_facts(name, **facts))
        return name

    def register(self, node_id, facts=None):
        """With no facts: the node comes back as it was."""
        facts = facts or self.state.nodes[node_id].facts
        return self.apply(commands.RegisterNode(node_id, b"secret", facts)).written

    def silence(self, *node_ids):
        self.apply(commands.MarkSilent(node_ids))

    def submit(self, job, **options):
        return self.apply(commands.RegisterJob(job, **options)).written

    def run(self, job):
        """Submit and settle; return the job's evaluation."""
        (eval_id,) = self.submit(job).eval_ids
        self.settle()
        return self.state.evals[eval_id]

    def dry_run(self, job):
        version = versions.next_version(self.state, job, None, self.state.index + 1, self.now)
        return list(self.scheduler.dry_run(version, self.now, self.rng.getrandbits(32)))

    def stop_job(self, id="web", **options):
        return self.apply(commands.StopJob(StopJobRequest(id, **options))).written

    def stop_alloc(self, allocation):
        return self.apply(commands.StopAllocation(StopAllocationRequest(allocation.id))).written

    def evaluate(self, evaluation):
        self.runs += 1
        return super().evaluate(evaluation)

    def settle(self):
        """Run the scheduler until no evaluation is ready."""
        for _ in range(MAX_RUNS):
            ready = self.ready_evals()
            if not ready:
                return
            self.evaluate(ready[0])
        raise AssertionError(f"the scheduler does not come to rest: {self.refusals[-3:]}")

    def advance(self, seconds):
        """Let time pass, keeping each deadline and delayed evaluation at its own moment."""
        end = self.now + int(seconds * SECOND)
        for _ in range(MAX_RUNS):
            self.settle()
            deadlines = sorted(
                (at, name, key)
                for name, deadline in DEADLINES.items()
                for key, row in self.state.tables[name].items()
                if (at := deadline.due(self.state, row))
            )
            if deadlines and deadlines[0][0] <= self.now:
                self.apply(commands.Expire(*deadlines[0][1:]))
            elif self.now == end:
                return
            else:
                delayed = [each.wait_until for each in self.state.evals.values() if not each.ended]
                moments = [at for at, *_ in deadlines] + delayed + [self.next_wake()]
                self.now = min([end, *(at for at in moments if at > self.now)])
        raise AssertionError("a deadline keeps firing")

    def report(self, allocation, status, healthy=None, services=()):
        allocation = self.state.allocs[allocation.id]
        ended = status in ("complete", "failed")
        states = {}
        for task in allocation.grant.tasks:
            before = allocation.task_states.get(task)
            states[task] = TaskState(
                state="dead" if ended else status,
                failed=status == "failed",
                started_at=before.started_at if before else self.now,
                finished_at=self.now if ended else 0,
            )
        report = AllocationReport(
            allocation.id, status, "", states, healthy, allocation.deployment_id, services
        )
        self.apply(commands.ReportAllocations(allocation.node_id, (report,)))

    def run_nodes(self, healthy=True):
        """Play well-behaved nodes and the scheduler in turn, until neither has more to do."""
        for _ in range(MAX_RUNS):
            self.settle()
            before = self.state.allocs.index
            for each in list(self.state.allocs.values()):
                if not each.ended and self.state.nodes[each.node_id].status == "ready":
                    if each.desired_status == "run":
                        self.report(each, "running", healthy)
                    else:
                        self.report(each, "complete")
            if self.state.allocs.index == before:
                return
        raise AssertionError("allocations keep changing")

    def job(self, id="web", namespace=DEFAULT_NAMESPACE):
        return self.state.jobs[namespace, id]

    def allocs(self, id="web", namespace=DEFAULT_NAMESPACE):
        """Oldest first."""
        found = self.state.job_allocs((namespace, id))
        return sorted(found, key=lambda each: (each.create_index, each.group, each.index, each.id))

    def live(self, id="web", namespace=DEFAULT_NAMESPACE):
        return [each for each in self.allocs(id, namespace) if each.live]

    def check(self):
        check_indexes(self.state)
