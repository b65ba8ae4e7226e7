"""A plan that is worked out and never committed."""

from collections.abc import Iterator, Sequence

from steppe_model.base import Timestamp
from steppe_model.spec.job import StoredJob
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.node import Node
from steppe_model.state.plan import Plan
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.planning import Planner


def registration_of(version: StoredJob) -> Evaluation:
    """The evaluation that submitting this version would open."""
    job = version.job
    return Evaluation(
        namespace=job.namespace,
        job_id=job.id,
        job_type=job.type,
        job_revision=version.revision,
        priority=job.priority,
        triggered_by="job-register",
    )


class DryRun:
    planner: Planner  # complete with the last slice

    def __init__(
        self,
        occupancy: Occupancy,
        version: StoredJob,
        now: Timestamp,
        assumed: Sequence[Node] = (),
        queue: Queue | None = None,
    ) -> None:
        """`assumed` nodes stand in for the real ones of the same id, or beside them.

        With no `queue`, which knows only the real nodes, no other job is waiting.
        """
        assert not (assumed and queue)
        self._queue = queue
        self.overlay = PlanOverlay(occupancy, version.job)
        self._version, self._now, self._assumed = version, now, assumed

    def slices(self, seed: int) -> Iterator[Plan]:
        overlay, version = self.overlay, self._version
        evaluation = registration_of(version)
        for _ in overlay.occupancy.catching_up():
            yield Plan("", version.revision, overlay.state.index)
        plan = None
        while plan is None or plan.outcome is None:
            with overlay.columns.assuming(self._assumed):
                overlay.begin_slice()
                if plan is None:
                    self.planner = Planner(
                        overlay,
                        version,
                        evaluation,
                        self._now,
                        seed,
                        queue=self._queue,
                        always_counts=True,
                    )
                plan = self.planner.next_slice()
                overlay.carry()
            yield plan
