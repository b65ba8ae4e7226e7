"""A rebalance's plan: the moves for some jobs, and the groups that stay."""

from itertools import islice

from steppe_fsm.handlers.rebalances import by_moving_job
from steppe_model.api.rebalances import RebalancePlan
from steppe_model.base import JobKey, Timestamp
from steppe_model.state.rebalance import UnmovedGroup
from steppe_scheduler.admission.admit import cluster_hold
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.budget import DECIDE
from steppe_scheduler.rebalance.balancing import Balancer
from steppe_scheduler.rebalance.compacting import Compactor
from steppe_scheduler.rebalance.layout import GroupLayout, group_layouts
from steppe_scheduler.rebalance.movable import never_moves
from steppe_scheduler.rebalance.projection import Projection, Sliced
from steppe_scheduler.slicing import Steps

MAX_UNMOVED = 1000


class RebalancePlanner:
    """Call `step` until it returns False. The plan of an unfinished one is partial, but sound."""

    def __init__(
        self, queue: Queue, now: Timestamp, jobs: dict[JobKey, str], *, compact: bool
    ) -> None:
        """Each of the `jobs` comes with the caller's reason to leave it alone, or with none."""
        self._projection = projection = Projection(queue, now)
        self._mover = Compactor(projection) if compact else Balancer(projection)
        self._services: list[UnmovedGroup] = []
        self._others: list[UnmovedGroup] = []
        self._is_done = False
        self.step = Sliced(projection, self._plan(jobs)).step

    def _plan(self, jobs: dict[JobKey, str]) -> Steps[None]:
        state, movable = self._projection.state, list[GroupLayout]()
        self._projection.expect_moves_under_way()
        moving = by_moving_job(state)
        for key, refusal in jobs.items():
            yield DECIDE
            version = state.jobs.get(key)
            if version is None or version.status == "dead" or version.job.launches_children:
                continue
            if version.job.type != "service":
                for group in version.job.groups[: MAX_UNMOVED - len(self._others)]:
                    reason = never_moves(version.job, group)
                    self._others.append(UnmovedGroup(*key, group.name, reason))
                continue
            if key in moving:
                refusal = refusal or f"rebalance {moving[key].id} is moving its job"
            for name, layout in (yield from group_layouts(state, version)).items():
                if not layout.spec.group.count:
                    continue
                if reason := refusal or layout.obstacle:
                    self._services.append(UnmovedGroup(*key, name, reason))
                else:
                    movable.append(layout)
        yield from self._mover.run(movable)
        self._is_done = not self._mover.is_full

    def plan(self) -> RebalancePlan:
        state = self._projection.state
        hindered = [
            UnmovedGroup(*layout.spec.job.key, layout.spec.group.name, reason)
            for layout, reason in islice(self._mover.hindered.items(), MAX_UNMOVED)
        ]
        unmoved = tuple((hindered + self._services + self._others)[:MAX_UNMOVED])
        notes = (hold.reason,) if (hold := cluster_hold(state)) else ()
        moves = tuple(self._mover.moves)
        return RebalancePlan(moves, unmoved, not self._is_done, notes, state.index)
