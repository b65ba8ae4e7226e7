"""Trying a job, and changes to it or to the nodes, on the scheduler."""

from collections.abc import Generator, Iterable

from msgspec.structs import replace

from steppe_model import validation
from steppe_model.base import Timestamp
from steppe_model.spec.job import Job, StoredJob
from steppe_model.state.placement import PlacementMetrics
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.dry_run import DryRun
from steppe_scheduler.remedy import Remedy

MAX_SLICES = 200  # of the search for remedies, for the whole job

Failures = dict[str, PlacementMetrics]


class Trials:
    """Its generators yield after each slice of work."""

    def __init__(self, queue: Queue, version: StoredJob, now: Timestamp) -> None:
        self._occupancy, self._version, self._now = queue.occupancy, version, now
        self._queue = queue
        self._slices = MAX_SLICES

    def dry_runs(self, remedy: Remedy | None = None) -> list[DryRun]:
        """The job's next plan and, as that of a rollout is only its next batch, its end."""
        edited, nodes = (remedy.job, remedy.nodes) if remedy else (None, ())
        version = self._next(edited) if edited else self._version
        versions, job = [version], version.job
        if self._rolls(version):
            groups = tuple(replace(each, update=None) for each in job.groups)
            versions.append(self._next(replace(job, groups=groups)))
            if edited and not any(each.update and each.update.canary for each in job.groups):
                del versions[0]  # later batches may free the room that the first still lacks
        queue = None if remedy else self._queue  # a remedy makes room, and not a turn
        return [DryRun(self._occupancy, each, self._now, nodes, queue) for each in versions]

    def _rolls(self, version: StoredJob) -> bool:
        state = self._occupancy.state
        deployment = state.latest_deployment(version.key)
        if version is self._version and not (deployment and deployment.active):
            return False
        return any(each.update for each in version.job.groups) and any(
            each.live and each.job_revision != version.revision
            for each in state.job_allocs(version.key)
        )

    def _next(self, job: Job) -> StoredJob:
        version, revision = self._version, self._occupancy.state.index + 1
        return replace(version, job=job, version=version.version + 1, revision=revision)

    def smallest(
        self, remedies: Iterable[Remedy], may_fail: set[str]
    ) -> Generator[bool, None, Remedy | None]:
        """The first, by size, under which no other groups than these fail."""
        for remedy in sorted(remedies, key=lambda each: each.size):
            if self._slices <= 0:
                break
            yield True
            if remedy.job and validation.problems(remedy.job):
                continue
            for trial in self.dry_runs(remedy):
                if not (yield from self.failures(trial, spends=True)).keys() <= may_fail:
                    break
            else:
                return remedy
        return None

    def failures(self, dry_run: DryRun, *, spends: bool = False) -> Generator[bool, None, Failures]:
        failures: Failures = {}
        for plan in dry_run.slices(seed=0):
            failures = plan.outcome.failures if plan.outcome else failures
            if spends:
                self._slices -= 1
            yield True
        return failures
