"""The most that a group could gain by preemption of either kind, on every node at once."""

import numpy as np

from steppe_fsm.store.guarantees import NO_SHARE, added, guaranteed_to, is_within, share_of
from steppe_model.spec.job import Job
from steppe_model.state.allocation import Allocation
from steppe_scheduler import budget as costs
from steppe_scheduler.cluster.gpus import wanted_gpus
from steppe_scheduler.cluster.guarantees import are_within, least_share
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.cluster.preemption import evictable, evictable_room, priority_ceiling
from steppe_scheduler.cluster.victim_order import Candidates
from steppe_scheduler.feasibility.columns import Ints, Mask
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.resources.amounts import CORE_MHZ, CPU, MEMORY


def may_reclaim(overlay: PlanOverlay, spec: GroupSpec, together: int) -> bool:
    """Whether so many more of the group's allocations may be within its namespace's guarantee."""
    namespace = spec.job.namespace
    if namespace not in overlay.state.indexes.guarantees:
        return False
    guarantee = guaranteed_to(overlay.state, namespace)
    work = added(NO_SHARE, least_share(spec.demand, overlay.occupancy), together)
    return is_within(guarantee, overlay.held.of(namespace), work)


def guaranteed_rows(overlay: PlanOverlay, spec: GroupSpec, together: int) -> Mask:
    """`may_reclaim` for each node, with its cores and cards."""
    namespace, amounts = (
        spec.job.namespace,
        spec.demand.amounts(overlay.occupancy.sizes[:, CORE_MHZ]),
    )
    gpus = wanted_gpus(spec.demand, overlay.columns).sum(axis=1)
    work = together * np.column_stack((amounts[:, CPU], amounts[:, MEMORY], gpus))
    return are_within(guaranteed_to(overlay.state, namespace), overlay.held.of(namespace), work)


def exceeds_guarantee(overlay: PlanOverlay, members: list[Allocation]) -> bool:
    """Whether these, which are in the overlay, hold more than their guarantee covers."""
    namespace, work = members[0].namespace, share_of(each.grant for each in members)
    others = added(overlay.held.of(namespace), work, -1)
    return not is_within(guaranteed_to(overlay.state, namespace), others, work)


def meets_guarantees(occupancy: Occupancy, job: Job) -> bool:
    """Whether some guarantee has a bearing on what the job may evict."""
    state = occupancy.state
    guarantees, ceiling = state.indexes.guarantees, priority_ceiling(job, state.scheduler_config)
    return job.namespace in guarantees or bool(guarantees and ceiling)


def count_victims(occupancy: Occupancy, job: Job) -> bool:
    """One slice's worth of what `Reach` needs. Returns whether that is done."""
    if meets_guarantees(occupancy, job):
        return occupancy.victims.catch_up(costs.MAX_WORK // costs.LIST_VICTIM)
    limit = costs.MAX_WORK // costs.COUNT_ALLOCATION
    preempts = priority_ceiling(job, occupancy.state.scheduler_config)
    return not preempts or occupancy.count_priorities(limit) < limit


class Reach:
    """For the next allocation, or a whole gang. It may be more than guarantees let go at once."""

    def __init__(self, overlay: PlanOverlay, spec: GroupSpec) -> None:
        self._overlay, self._job = overlay, spec.job
        self.ceiling = priority_ceiling(spec.job, spec.config)
        self.together = spec.group.count if spec.group.gang else 1
        self.reclaims = may_reclaim(overlay, spec, self.together)
        self.candidates: Candidates | None = None
        self.room: Ints
        if meets_guarantees(overlay.occupancy, spec.job):
            self.candidates = Candidates(overlay, spec.job)
            self.chosen = self.candidates.outranked(self.ceiling)
            if self.reclaims:
                self.chosen |= self.candidates.reclaimable()
            self.room = self.candidates.room(self.chosen)
        else:
            self.room = evictable_room(overlay, self.ceiling)

    def victims(self, row: int) -> list[Allocation]:
        """Those that hold the node's part of `room`."""
        overlay = self._overlay
        if self.candidates is None:
            found = evictable(overlay.state, self._job, overlay.columns.nodes[row].id)
            return list(filter(overlay.holds, found))
        ids, start = overlay.occupancy.victims.ids[row], self.candidates.first_line[row]
        chosen = np.flatnonzero(self.chosen[start : start + len(ids)])
        return [overlay.state.allocs[ids[each]] for each in chosen]
