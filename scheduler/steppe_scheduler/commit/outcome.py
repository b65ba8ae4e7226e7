"""What an evaluation reports: its work, its failures and what it waits for."""

from collections import Counter
from operator import attrgetter

import numpy as np
from msgspec.structs import asdict, replace

from steppe_model.spec.job import StoredJob
from steppe_model.state.placement import Blockage, GroupWork, PlacementMetrics, WaitingGroup
from steppe_model.state.plan import Outcome
from steppe_scheduler.feasibility.accessors import ComputedClass
from steppe_scheduler.feasibility.columns import Columns
from steppe_scheduler.feasibility.filtering import filter_nodes
from steppe_scheduler.placement.batches import Batch
from steppe_scheduler.placement.node_queries import ColumnQueries


def outcome_of(
    wanted: dict[str, GroupWork],
    batches: list[Batch],
    preemptions: Counter[str],
    columns: Columns,
) -> Outcome:
    failures: dict[str, PlacementMetrics] = {}
    needed = [batch for batch in batches if not batch.is_optional]
    for batch in needed:
        failure = batch.failure
        if batch.quota and batch.unplaced:
            failure = batch.quota.noted_in(failure)
        if failure:
            known = failures.get(batch.role.group, failure)
            unplaced = known.unplaced + len(batch.unplaced)
            failures[batch.role.group] = replace(known, unplaced=unplaced)
    waiting = [batch for batch in needed if batch.unplaced]
    blockage = _blockage(waiting, columns) if waiting else None
    return Outcome(failures, blockage, _work(wanted, batches, preemptions))


def _work(
    wanted: dict[str, GroupWork], batches: list[Batch], preemptions: Counter[str]
) -> dict[str, GroupWork]:
    work = dict(wanted)
    for group, evicted in preemptions.items():
        work[group] = replace(work.get(group, GroupWork()), preemptions=evicted)
    for batch in batches:
        if missing := batch.unplaced + batch.passed_over:
            counts = Counter(asdict(work.get(batch.role.group, GroupWork())))
            kinds = Counter(map(attrgetter("kind"), missing))
            counts.subtract(kinds)
            if batch.gang and batch.replacing:  # every member stays, also beyond the new count
                counts["ignore"] += len(batch.gang.stops)
                counts["stop"] -= max(len(batch.gang.stops) - len(missing), 0)
            elif batch.replacing or batch.starts_first:
                counts["ignore"] += len(missing)
            else:  # what should have migrated is stopped all the same
                counts["stop"] += kinds["migrate"]
            work[batch.role.group] = GroupWork(**counts)
    return work


def _blockage(waiting: list[Batch], columns: Columns) -> Blockage:
    eligible = np.zeros(len(columns.nodes), bool)
    escaped = False
    for batch in waiting:
        rules = batch.spec.requirements.rules
        by_class = [rule for rule in rules if not rule.accessor.unique]
        escaped |= any(rule.accessor.unique for rule in batch.spec.requirements.lasting)
        eligible |= columns.passing(by_class)
    classes = columns.column(ComputedClass())
    fitting = classes.tally(eligible)
    groups = [
        WaitingGroup(
            b.role.group,
            b.spec.version.revision,
            b.role.canary,
            b.replacing,
            b.datacenters,
            b.starts_first,
        )
        for b in waiting
    ]
    eligibility = {name: name in fitting for name in classes.tally(columns.by_id)}
    return Blockage(eligibility, escaped, tuple(groups))


def infeasible_groups(
    version: StoredJob, queries: ColumnQueries, columns: Columns
) -> dict[str, PlacementMetrics]:
    """The groups of a system job that no node can run. Changes of nodes re-evaluate these."""
    job = version.job
    if not job.runs_on_every_node or version.stop or job.launches_children:
        return {}
    failures = {}
    for name in [group.name for group in job.groups if group.count]:
        rows, metrics = filter_nodes(columns, queries.spec(version, name).requirements)
        denied = queries.denied(version, name)
        if len(rows) <= len(denied) and not queries.candidates(version, name):
            reasons = Counter(denied[columns.nodes[row].id].reason for row in rows.tolist())
            failures[name] = replace(
                metrics,
                nodes_filtered=metrics.nodes_evaluated,
                constraint_filtered=metrics.constraint_filtered | reasons,
            )
    return failures
