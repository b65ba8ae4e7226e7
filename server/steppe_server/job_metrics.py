"""The leader's figures for each group of the service and system jobs."""

from collections.abc import AsyncGenerator, Iterator, Set
from functools import partial

from steppe_model.base import JobKey
from steppe_model.metrics import Metric, Sample
from steppe_model.spec.job import GroupSummary, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.health import crash_loops, failing_checks
from steppe_model.state.result import latest_allocations
from steppe_server.control_plane import ControlPlane
from steppe_server.pacing import Pacer

DESIRED = Metric("group_desired_allocations", "gauge", "How many should run.")
RUNNING = Metric("group_running_allocations", "gauge", "How many run, and are not stopping.")
UNHEALTHY = Metric("group_unhealthy_allocations", "gauge", "How many fail a check.")
LOOPING = Metric("group_crash_looping_allocations", "gauge", "How many are in a crash loop.")


class JobMetrics:
    """Only the leader gives them, so that a sum over the servers is right.

    Batch jobs are left out: each dispatch and launch would begin new series.
    """

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._pacer = Pacer()

    def namespaces(self) -> Set[str]:
        return {each.job.namespace for each in self._jobs()}

    async def samples(self, namespaces: Set[str]) -> AsyncGenerator[Sample, None]:
        for key in sorted(each.key for each in self._jobs() if each.job.namespace in namespaces):
            for sample in await self._pacer.run(partial(self._samples_of, key)):
                yield sample

    def _jobs(self) -> Iterator[StoredJob]:
        jobs = self._plane.store.state.jobs.values() if self._plane.leadership else ()
        return (each for each in jobs if not (each.job.runs_to_completion or each.stop))

    def _samples_of(self, key: JobKey) -> list[Sample]:
        store = self._plane.store
        stored, now = store.state.jobs.get(key), store.now()
        if stored is None:
            return []
        newest_first = reversed(store.state.job_allocs(key))
        own = [each for each in newest_first if each.job_revision >= stored.create_index]
        members: dict[str, list[Allocation]] = {group.name: [] for group in stored.job.groups}
        for each in own:
            members.get(each.group, []).append(each)
        samples, summary = [], store.state.summaries[key]
        for group in stored.job.groups:
            allocs = members[group.name]
            desired = group.count
            if stored.job.runs_on_every_node:
                places = latest_allocations(stored, allocs)
                desired = sum(each.client_status != "lost" for each in places)
                desired += summary.groups.get(group.name, GroupSummary()).queued
            figures = {
                DESIRED: desired,
                RUNNING: sum(each.live and each.client_status == "running" for each in allocs),
                UNHEALTHY: len({each.allocation.id for each in failing_checks(allocs)}),
                LOOPING: len({each.allocation.id for each in crash_loops(allocs, now)}),
            }
            labels = {"namespace": key[0], "job_id": key[1], "group": group.name}
            samples += [Sample(metric, labels, value) for metric, value in figures.items()]
        return samples
