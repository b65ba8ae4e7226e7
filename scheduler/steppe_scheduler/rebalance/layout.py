"""Where a job's allocations are, as a plan's moves go along."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from steppe_fsm.store.indexes import is_serving
from steppe_fsm.store.state import State
from steppe_model.base import JobKey
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_scheduler.budget import COUNT_ALLOCATION, PREPARE, RECONCILE_GROUP
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.rebalance import movable
from steppe_scheduler.rebalance.neighbours import related_jobs
from steppe_scheduler.reconcile.result import ReconcileResult
from steppe_scheduler.slicing import Steps, parts
from steppe_scheduler.topology.counts import AllocCounts


class JobCounts(AllocCounts):
    def forget_rows(self) -> None:
        """A plan holds every job's counts, and an array of all nodes for each is too much."""
        self._on_row = {}


@dataclass(eq=False)
class GroupLayout:
    spec: GroupSpec
    counts: JobCounts  # shared by the job's groups
    related: set[JobKey]  # by rules between jobs, in either direction
    on_node: dict[str, list[Allocation]] = field(default_factory=dict)
    obstacle: str = ""  # why no move may be planned for it


def group_layouts(state: State, version: StoredJob) -> Steps[dict[str, GroupLayout]]:
    """By name. A move that is under way counts as made."""
    job, counts, held = version.job, JobCounts(), movable.holds_job(state, version)
    layouts, related = {}, related_jobs(state, job)
    for group in job.groups:
        spec = GroupSpec(version, group.name, job, state.scheduler_config)
        obstacle = movable.never_moves(job, group) or held
        layouts[group.name] = GroupLayout(spec, counts, related, {}, obstacle)
        yield RECONCILE_GROUP
    live: list[Allocation] = []
    replaced: set[str] = set()
    for part in parts(state.job_allocs(version.key)):
        found = [each for each in part if each.live and each.group in layouts]
        live += found
        replaced.update([each.previous_id for each in found])
        yield len(part)
    counted = []
    for part in parts(live):
        for each in part:
            layout = layouts[each.group]
            layout.obstacle = layout.obstacle or _obstacle_of(each, version)
            if not each.migrate:
                counted.append(each)
            elif each.move_to and each.id not in replaced:
                counted.append(replace(each, node_id=each.move_to))
            else:
                continue
            layout.on_node.setdefault(counted[-1].node_id, []).append(counted[-1])
        yield COUNT_ALLOCATION * len(part)
    for layout in layouts.values():
        if sum(map(len, layout.on_node.values())) != layout.spec.group.count:
            layout.obstacle = layout.obstacle or movable.UNSETTLED
    yield from counts.take(counted, version, ReconcileResult())
    yield PREPARE
    return layouts


def _obstacle_of(allocation: Allocation, version: StoredJob) -> str:
    if allocation.job_revision != version.revision:
        return movable.OUTDATED
    return "" if is_serving(allocation) else movable.UNSETTLED
