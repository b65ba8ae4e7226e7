"""More batch work than the nodes hold: equal small jobs of two teams, and a wide one among them."""

import contextlib
import itertools

from steppe_model.api import jobs, namespaces
from steppe_model.base import SECOND
from steppe_model.errors import NotFoundError
from steppe_model.spec.task import Constraint
from steppe_model.state.cluster import Namespace
from steppe_scheduler.admission.order import blocked_evaluation
from tests.faults.jobs import DRIVER
from tests.faults.virtual_loop import fail
from tests.support.records import make_group, make_job, make_task

TEAMS = {"default": 1, "blue": 3}  # with their weights
WIDE = "default", "wide"
OUT_OF_TURN = "starts before an equal job"
TAKES_RESERVED = "takes the room of the head"
# A plan is made some entries before it commits, and one that a node's change refuses gives way.
IN_FLIGHT = 12


class Submitters:
    def __init__(self, workload):
        self.client, self.rng, self.site = workload.client, workload.rng, workload.site
        self.actions = {self.submit_small_jobs: 12, self.submit_a_wide_job: 8}
        self._serials = itertools.count()

    async def begin(self):
        for name, weight in TEAMS.items():
            request = namespaces.PutNamespaceRequest(Namespace(name, weight=weight))
            await self.client.call(namespaces.PUT, request)
        for _ in range(3):
            await self.submit_small_jobs()
        await self.submit_a_wide_job()

    async def submit_small_jobs(self):
        team, limit = self.rng.choice(list(TEAMS)), self.rng.choice((0, 0, 60 * SECOND))
        for _ in range(4):
            group = make_group(task=make_task(cpu=900, driver=DRIVER), max_run_duration=limit)
            await self._submit(f"small{next(self._serials)}", group, namespace=team)

    async def submit_a_wide_job(self):
        """It needs the whole of one node."""
        host = self.rng.choice(self.site.in_use)
        serial = {"serial": str(next(self._serials))}
        task = make_task(cpu=host.facts.capacity.cpu, driver=DRIVER, env=serial)
        there = Constraint("${node.unique.id}", "=", host.node_id)
        await self._submit(WIDE[1], make_group(task=task), priority=90, constraints=(there,))

    async def stop_the_wide_job(self):
        """Its node may have gone for good."""
        with contextlib.suppress(NotFoundError):
            await self.client.call(jobs.STOP, jobs.StopJobRequest(WIDE[1]))

    async def _submit(self, id, group, **fields):
        job = make_job(id, "batch", group=group, **fields)
        await self.client.call(jobs.REGISTER, jobs.SubmitJobRequest(job))


def check_turns(state, placed):
    """To be called with the allocations that one entry has placed."""
    settled = state.index - IN_FLIGHT
    if state.nodes.index > settled:
        return
    for each in placed:
        if each.job_id.startswith("small"):
            stored = state.jobs[each.job_key]
            _check_order(state, stored, settled)
            if not stored.job.groups[0].max_run_duration:
                _check_reservation(state, each, settled)


def _has_waited(state, key, since):
    blocked = blocked_evaluation(state, key)
    is_alone = len(state.indexes.open_evals.get(key, ())) == 1
    return blocked is not None and is_alone and blocked.modify_index < since


def _check_order(state, stored, settled):
    for other in state.jobs.values():
        is_equal = other.key[0] == stored.key[0] and other.job.groups == stored.job.groups
        # By the servers' clocks, which may have jumped.
        is_earlier = (other.submit_time, other.revision) < (stored.submit_time, stored.revision)
        if is_equal and is_earlier and _has_waited(state, other.key, settled):
            fail(f"{stored.job.id} {OUT_OF_TURN}, {other.job.id}")


def _check_reservation(state, allocation, settled):
    if _has_waited(state, WIDE, settled):
        wide, node = state.jobs[WIDE].job, state.nodes[allocation.node_id]
        fills_it = wide.groups[0].tasks[0].resources.cpu == node.facts.capacity.cpu
        if wide.constraints[0].value == node.id and fills_it:
            fail(f"{allocation.job_id} {TAKES_RESERVED} on {node.id}")
