"""The true demand on the service that has a scaling target, and what its steps must respect."""

import asyncio
import collections

from steppe_model.base import SECOND
from steppe_model.node_protocol.calls import MeasuredTask
from tests.faults.jobs import ELASTIC
from tests.faults.virtual_loop import fail, now

KEY = "default", ELASTIC
OUT_OF_BOUNDS = "a count is outside its bounds"
TOO_SOON = "a step comes within the cooldown"
TOO_FEW = "a step down leaves too few for the demand"
DURING_ROLLOUT = "a step down comes during a deployment"
LATEST_READING_S = 20  # at most, from a reading until its step commits


class DemandTruth:
    def __init__(self):
        self.blind = set()  # hosts whose drivers give no figures
        self.counts = collections.Counter()
        self._needs = [(0.0, None)]  # each with the time from which it held
        self._state = None
        self._last_step = {}  # by the job's create_index: the time in that entry

    def set(self, need):
        """How many instances would each be at the target. None: as many as there are."""
        self._needs.append((now(), need))

    async def measure(self, host, request):
        before = [run for run in host.runs() if run.alloc.id in request.alloc_ids]
        await asyncio.sleep(request.interval / SECOND)
        if host in self.blind:
            return ()
        return tuple(self._figures(run) for run in before if run.alive)

    def _figures(self, run):
        need, serving = self._needs[-1][1], self._state.job_allocs(KEY)
        instances = sum(it.live and it.client_status == "running" for it in serving)
        if stored := self._state.jobs.get(KEY):
            instances = min(instances, stored.job.groups[0].count)
        share = 1 if need is None else need / max(instances, 1)
        at_target = run.alloc.grant.tasks[run.task.name].cpu * run.group.scaling.target_cpu / 100
        age = int((now() - (run.seen_at or now())) * SECOND)
        return MeasuredTask(run.alloc.id, run.task.name, share * at_target, 1 << 20, age)

    def applied(self, state):
        self._state = state
        if state.cluster.restore:
            self._last_step.clear()
        stored = state.jobs.get(KEY)
        if stored is None or state.cluster.restore:
            return
        (group,) = stored.job.groups
        if not group.scaling.min <= group.count <= group.scaling.max:
            fail(f"{OUT_OF_BOUNDS}: {group.count}")
        for event in stored.scaling_events[:1]:
            if event.index == state.index and event.count != event.previous_count:
                if stored.revision != state.index:  # an operator's makes a version
                    self._check_step(state, stored, event)
                self._last_step[stored.create_index] = event.time

    def _check_step(self, state, stored, event):
        since = event.time - self._last_step.get(stored.create_index, 0)
        if since < stored.job.groups[0].scaling.cooldown:
            fail(f"{TOO_SOON}, after {since / SECOND:.1f} s")
        if event.count > event.previous_count:
            self.counts["steps up"] += 1
            return
        self.counts["steps down"] += 1
        if any(each.active for each in state.job_deployments(KEY)):
            fail(DURING_ROLLOUT)
        earlier = sum(time <= now() - LATEST_READING_S for time, _ in self._needs)
        recent = [need for _, need in self._needs[max(earlier - 1, 0) :]]
        if all(need is None or need > event.count for need in recent):
            fail(f"{TOO_FEW}: {event.count} for {recent}")
