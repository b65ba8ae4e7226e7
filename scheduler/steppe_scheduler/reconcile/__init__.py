"""Compare what a job has with what it should have. Choosing nodes is left to placement."""

from operator import attrgetter
from random import Random

from steppe_fsm.state import State
from steppe_model.allocation import Allocation
from steppe_model.base import JobKey, Timestamp
from steppe_model.evaluation import Evaluation
from steppe_model.job import StoredJob
from steppe_scheduler.intent import Fleet, Intent
from steppe_scheduler.reconcile.daemons import Daemons
from steppe_scheduler.reconcile.draft import NOT_NEEDED, Draft
from steppe_scheduler.reconcile.replicas import Replicas
from steppe_scheduler.reconcile.roster import Roster, Scope
from steppe_scheduler.reconcile.stages import choose_stages

__all__ = ["reconcile"]


def reconcile(
    state: State,
    version: StoredJob | None,
    job_key: JobKey,
    evaluation: Evaluation,
    fleet: Fleet,
    now: Timestamp,
    rng: Random,
) -> Intent:
    """`version` is None for a purged job. In a dry run it is not in `state`."""
    draft = Draft(state, evaluation)
    runs = version is not None and not (version.stop or version.job.launches_children)
    groups = version.job.groups if version and runs else ()
    born = version.create_index if version else 0
    by_group: dict[str, list[Allocation]] = {group.name: [] for group in groups}
    # Two plain sorts are several times quicker than one on tuples.
    by_id = [state.allocs[each] for each in sorted(state.indexes.allocs_by_job.get(job_key, ()))]
    for allocation in sorted(by_id, key=attrgetter("create_index")):
        if allocation.group in by_group and allocation.job_revision >= born:
            by_group[allocation.group].append(allocation)
        elif allocation.live:
            draft.stop(allocation, NOT_NEEDED)
    if version and runs:
        scope = Scope(state, version, fleet, now, draft)
        rosters = _call_roll(scope, by_group)
        for roster, stage in zip(rosters, choose_stages(scope, rosters, rng), strict=True):
            roster.act(stage)
    return draft.finish()


def _call_roll(scope: Scope, by_group: dict[str, list[Allocation]]) -> list[Roster]:
    job = scope.version.job
    if job.runs_on_every_node:
        return [Daemons(scope, group, by_group[group.name]) for group in job.groups]
    rosters = [Replicas(scope, group, by_group[group.name]) for group in job.groups]
    staying = {roster.group.name: roster.staying() for roster in rosters}
    surplus = {each.id for each in scope.fleet.surplus(scope.version, staying)}
    for roster in rosters:
        roster.trim(surplus)
    return list(rosters)
