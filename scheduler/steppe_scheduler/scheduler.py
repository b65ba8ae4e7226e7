"""The scheduler: from the state, an evaluation, the time and a seed to plans."""

from collections.abc import Generator, Iterator, Sequence

from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change
from steppe_model.base import Timestamp
from steppe_model.spec.job import Job, StoredJob
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.plan import Plan
from steppe_scheduler.admission.admit import Hold, admit
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.commit.slices import AtomicPlan
from steppe_scheduler.dry_run import DryRun, registration_of
from steppe_scheduler.explain.explainer import Explainer
from steppe_scheduler.planning import Planner


class Scheduler:
    def __init__(self, state: State) -> None:
        self._state = state
        self._queue: Queue | None = None  # a server that never plans never builds it

    def observe(self, changes: Sequence[Change]) -> None:
        """To be called with the changes of every applied entry."""
        if self._queue:
            self.occupancy.observe(changes)
            self._queue.observe(changes)

    def plan(self, evaluation: Evaluation, now: Timestamp, seed: int) -> Iterator[Plan]:
        """Slices of the evaluation's plan. Commit each, whole, before asking for the next.

        Other plans leave room for a slice's placements until they are observed or released.
        """
        empty = Plan(evaluation.id, evaluation.job_revision, self._state.index)
        for _ in self.occupancy.catching_up():
            yield empty
        version = self._state.jobs.get(evaluation.job_key)
        overlay = PlanOverlay(self.occupancy, version.job if version else Job())
        overlay.begin_slice()
        planner = Planner(overlay, version, evaluation, now, seed, queue=self.queue)
        all_at_once = version is not None and version.job.all_at_once and self._state.level >= 2
        while True:
            if all_at_once:
                plan = yield from self._as_one_plan(planner, overlay, empty)
            else:
                plan = planner.next_slice()
                overlay.occupancy.reserve([each.allocation for each in plan.placements])
            yield plan
            if plan.outcome is not None:
                return
            overlay.forget()
            overlay.begin_slice()

    def _as_one_plan(
        self, planner: Planner, overlay: PlanOverlay, empty: Plan
    ) -> Generator[Plan, None, Plan]:
        """Yields `empty` for each slice, and returns as many of them as one entry takes."""
        slices = AtomicPlan()
        try:
            while True:
                plan = planner.next_slice()
                slices.add(plan)
                overlay.occupancy.reserve([each.allocation for each in plan.placements])
                if plan.outcome is not None or slices.is_full:
                    return slices.joined()
                overlay.carry_departures()
                yield empty
                overlay.begin_slice()
        except BaseException:  # given up: no commit will release what it has reserved
            self.release(slices.joined())
            raise

    def release(self, plan: Plan) -> None:
        """To be called after every attempt to commit a slice."""
        if self._queue:
            self.occupancy.release(each.allocation for each in plan.placements)
            self._queue.quotas.released(plan)

    def dry_run(self, version: StoredJob, now: Timestamp, seed: int) -> Iterator[Plan]:
        """What `plan` would do if this version were submitted. It reserves nothing."""
        return DryRun(self.occupancy, version, now, queue=self.queue).slices(seed)

    def hold_of(self, version: StoredJob, now: Timestamp) -> Hold | None:
        """What would keep this version from the scheduler if it were submitted."""
        verdict = admit(self._state, registration_of(version), now, version)
        return verdict if isinstance(verdict, Hold) else None

    def explainer(self, version: StoredJob, now: Timestamp, node_id: str = "") -> Explainer:
        """Why the job's groups wait, and how each judges the node if one is named."""
        return Explainer(self.queue, version, now, node_id)

    @property
    def occupancy(self) -> Occupancy:
        return self.queue.occupancy

    @property
    def queue(self) -> Queue:
        self._queue = self._queue or Queue(Occupancy(self._state))
        return self._queue
