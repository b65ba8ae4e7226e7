"""One log entry in, its result and its changes out."""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from steppe_fsm import commands
from steppe_fsm.commands import Entry, Result, encode
from steppe_fsm.handlers import (
    acl,
    allocations,
    deadlines,
    deployments,
    drains,
    evaluations,
    fair_share,
    gang_start,
    gangs,
    gates,
    gc,
    handovers,
    identities,
    job_affinity,
    jobs,
    launches,
    levels,
    nodes,
    plans,
    quotas,
    rebalances,
    restore_merge,
    restores,
    results,
    retries,
    revocations,
    roles,
    scaling,
    settings,
    summaries,
    tags,
    template_restarts,
    variables,
)
from steppe_fsm.store.state import Receipt, State
from steppe_fsm.store.table import Change
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.common import Written
from steppe_model.base import JobKey
from steppe_model.errors import SteppeError
from steppe_model.levels import Since
from steppe_model.state.allocation import Allocation

KEPT_RECEIPTS = 100_000  # a retry is recognised until this many later requests have been written
RECEIPTS_DROPPED_AT_ONCE = 1000
MAX_ERROR = 1000  # characters; an error quotes the request, and is kept with its receipt

HANDLERS: dict[type, Callable[[Transaction, Any], Result | Written | None]] = {
    commands.RegisterJob: jobs.register,
    commands.StopJob: jobs.stop,
    commands.EvaluateJob: jobs.evaluate,
    commands.RetryJob: retries.retry,
    commands.RevertJob: jobs.revert,
    commands.TagVersion: tags.apply,
    commands.UntagVersion: tags.unset,
    commands.ScaleJob: scaling.scale,
    commands.Autoscale: scaling.autoscale,
    commands.DispatchJob: launches.dispatch,
    commands.LaunchDue: launches.launch_due,
    commands.LaunchNow: launches.launch_now,
    commands.RegisterNode: nodes.register,
    commands.MarkSilent: nodes.mark_silent,
    commands.SetDrain: nodes.set_drain,
    commands.SetEligibility: nodes.set_eligibility,
    commands.PurgeNode: nodes.purge,
    commands.ReportAllocations: allocations.report,
    commands.StopAllocation: allocations.stop,
    commands.ApplyPlan: plans.apply_plan,
    commands.FailEvaluation: evaluations.fail,
    commands.SteerDeployment: lambda tx, command: deployments.steer(tx, command.request),
    commands.Expire: deadlines.expire,
    commands.Collect: gc.collect,
    commands.WriteVariable: variables.write,
    commands.PutNamespace: settings.put_namespace,
    commands.DeleteNamespace: settings.delete_namespace,
    commands.PutQuota: quotas.put,
    commands.DeleteQuota: quotas.delete,
    commands.PutNodePool: settings.put_pool,
    commands.DeleteNodePool: settings.delete_pool,
    commands.SetSchedulerConfig: settings.set_scheduler_config,
    commands.Bootstrap: acl.bootstrap,
    commands.CreateToken: acl.create_token,
    commands.UpdateToken: acl.update_token,
    commands.DeleteToken: acl.delete_token,
    commands.PutPolicy: acl.put_policy,
    commands.DeletePolicy: acl.delete_policy,
    commands.RaiseLevel: levels.raise_level,
    commands.ClaimNode: identities.claim,
    commands.ReportAsHolder: identities.report,
    commands.NoteDuplicate: identities.note_duplicate,
    commands.AdoptNodes: identities.adopt,
    commands.TakeVersion: restore_merge.take_version,
    commands.TakeAllocations: restore_merge.take_allocations,
    commands.CatchUp: restore_merge.catch_up,
    commands.SettleRestore: restores.settle,
    commands.StartRebalance: rebalances.start,
    commands.StopRebalance: rebalances.stop,
    commands.AdvanceRebalance: rebalances.advance,
    commands.PutRole: roles.put,
    commands.DeleteRole: roles.delete,
    commands.Revoke: revocations.revoke,
    commands.MakeKey: variables.make_key,
    commands.Reseal: variables.reseal,
    commands.KeepResults: results.keep,
    commands.PutUpload: results.put_upload,
    commands.DelayResults: results.delay,
    commands.ExpireResults: results.expire,
}


def apply(state: State, index: int, entry: Entry) -> tuple[bytes, list[Change]]:
    """Deterministic. Returns the encoded Result, and what changed."""
    state.index = index
    if receipt := state.receipts.get(entry.request_id):
        return receipt.result, []
    tx = Transaction(state, index, entry.time, entry.seed, entry.author)
    try:
        answer = HANDLERS[type(entry.command)](tx, entry.command)
    except SteppeError as error:
        assert not tx.changes, "a handler refuses before it writes"
        answer = Result(error_kind=type(error).__name__, error=str(error)[:MAX_ERROR])
    settle(tx)
    if not isinstance(answer, Result):
        answer = Result(answer or Written(index))
    result = encode(answer)
    if entry.request_id:
        _keep_receipt(state, Receipt(entry.request_id, result))
    return result, tx.changes


def _keep_receipt(state: State, receipt: Receipt) -> None:
    receipts = state.receipts
    receipts.write(receipt.request_id, receipt)
    if len(receipts) >= KEPT_RECEIPTS + RECEIPTS_DROPPED_AT_ONCE:
        for request_id in list(islice(receipts, RECEIPTS_DROPPED_AT_ONCE)):
            receipts.write(request_id, None)


class Touched(NamedTuple):
    """What one round of writes touched."""

    by_job: dict[JobKey, dict[str, tuple[Allocation | None, Allocation]]]
    node_ids: dict[str, None]
    became_unschedulable: bool  # of some node


def _settle_system_rollouts(tx: Transaction, touched: Touched) -> None:
    if touched.became_unschedulable:
        deployments.evaluate_system_rollouts(tx)


def _settle_gangs(tx: Transaction, touched: Touched) -> None:
    for changed in touched.by_job.values():
        gangs.settle(tx, changed.values())


def _settle_handovers(tx: Transaction, touched: Touched) -> None:
    for changed in touched.by_job.values():
        handovers.settle(tx, changed.values())


def _settle_deployments(tx: Transaction, touched: Touched) -> None:
    for job_key, changed in touched.by_job.items():
        if job_key in tx.state.indexes.deployments_by_job:
            deployments.settle(tx, job_key, list(changed.values()))


def _settle_drains(tx: Transaction, touched: Touched) -> None:
    if tx.state.indexes.draining and (touched.by_job or touched.node_ids):
        drains.settle(tx, list(touched.by_job), list(touched.node_ids))


def _settle_gang_starts(tx: Transaction, touched: Touched) -> None:
    for changed in touched.by_job.values():
        gang_start.settle(tx, changed.values())


def _settle_template_restarts(tx: Transaction, touched: Touched) -> None:
    if tx.state.indexes.template_restarts:
        for changed in touched.by_job.values():
            template_restarts.settle(tx, changed.values())


def _settle_usage(tx: Transaction, touched: Touched) -> None:
    if touched.node_ids:
        for namespace in dict.fromkeys(key[0] for key in touched.by_job):
            fair_share.record(tx, namespace)


def _settle_job_affinity(tx: Transaction, touched: Touched) -> None:
    if tx.state.indexes.job_affinity.constrained and tx.state.indexes.system_jobs:
        for changed in touched.by_job.values():
            job_affinity.settle(tx, changed.values())


# In order, each with the cluster level from which it runs.
STEPS: tuple[tuple[Since, Callable[[Transaction, Touched], None]], ...] = (
    (Since(1), _settle_system_rollouts),
    (Since(2), _settle_gangs),
    (Since(2), _settle_handovers),
    (Since(1), _settle_deployments),
    (Since(1), _settle_drains),
    (Since(2), _settle_gang_starts),
    (Since(2), _settle_template_restarts),
    (Since(2), _settle_usage),
    (Since(2), _settle_job_affinity),
)


def settle(tx: Transaction) -> None:
    """Work out what follows from the command's writes, and from those that follow, in one entry."""
    to_refresh: dict[JobKey, None] = {}
    level = tx.state.level
    seen = 0
    while seen < len(tx.changes):
        fresh = tx.changes[seen:]
        seen = len(tx.changes)
        by_job: dict[JobKey, dict[str, tuple[Allocation | None, Allocation]]] = {}
        node_ids: dict[str, None] = {}
        became_unschedulable = False
        for table, key, old, new in fresh:
            row = new or old
            if table == "allocs":
                changed = by_job.setdefault((row.namespace, row.job_id), {})
                if new:
                    first = changed[key][0] if key in changed else old
                    changed[key] = (first, new)
                node_ids[row.node_id] = None
                if row.services or (old and old.services):
                    allocations.mark_services(tx, old, new)
            elif table == "jobs":
                by_job.setdefault(key, {})
                if row.parent_id:
                    to_refresh[key[0], row.parent_id] = None
            elif table == "deployments":
                by_job.setdefault(row.job_key, {})
            elif table == "evals" and not (old and new and old.status == new.status == "pending"):
                to_refresh[row.job_key] = None
            elif table == "nodes":
                node_ids[key] = None
                if old and old.schedulable and not (new and new.schedulable):
                    became_unschedulable = True
        if not (by_job or node_ids):  # no step has anything to settle
            continue
        to_refresh.update(dict.fromkeys(by_job))
        touched = Touched(by_job, node_ids, became_unschedulable)
        for since, step in STEPS:
            if since.level <= level:
                step(tx, touched)
    for job_key in to_refresh:
        summaries.refresh(tx, job_key)
        if tx.state.indexes.template_restarts:  # last, so that rollouts and drains go first
            template_restarts.advance(tx, job_key)
    gates.settle(tx)  # it reads the results that the summaries have just worked out
