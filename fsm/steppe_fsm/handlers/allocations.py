"""What nodes report about allocations, and what operators ask of one."""

import sys
from typing import Any

from steppe_fsm.commands import ReportAllocations, StopAllocation
from steppe_fsm.handlers import batch, disks, results
from steppe_fsm.handlers.evaluations import trigger
from steppe_fsm.store.lookup import find
from steppe_fsm.store.state import ServiceMark
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.common import Written
from steppe_model.state.allocation import CLIENT_ENDED, Allocation, AllocationReport
from steppe_model.state.evaluation import EvalTrigger
from steppe_model.state.node import Node
from steppe_model.state.outcome import was_late


def report(tx: Transaction, command: ReportAllocations) -> None:
    node = tx.state.nodes.get(command.node_id)
    if node is None or node.status != "ready":
        return  # the node registers again, and then reports everything again
    for each in command.reports:
        allocation = tx.state.allocs.get(each.id)
        if allocation and allocation.node_id == node.id:
            take_report(tx, node, allocation, each)


def take_report(tx: Transaction, node: Node, old: Allocation, reported: AllocationReport) -> None:
    allocs = tx.state.allocs
    succeeded = tx.state.level >= 2 and batch.has_succeeded(tx.state, node, old, reported)
    if succeeded or old.client_status not in ("complete", "failed"):
        _take_status(tx, old, reported, succeeded=succeeded)
    elif tx.state.level >= 2 and reported.client_status not in CLIENT_ENDED:
        # An earlier agent reported the end, and a full disk kept it from this one.
        tx.instruct_alloc(old)
    elif was_late(old) and old.task_states != reported.task_states:
        tx.update_alloc(old, task_states=reported.task_states)  # the servers ended it before these
    if tx.state.level >= 2:
        disks.take_report(tx, node, allocs[old.id], reported)
        if succeeded:
            batch.settle_success(tx, allocs[old.id])
        elif reported.client_status == "complete" and not old.ended:
            batch.settle_interruption(tx, allocs[old.id])
        if reported.has_result:
            results.expect(tx, allocs[old.id])
    if reason := _evaluation_trigger(tx, old, allocs[old.id]):
        trigger(tx, old.job_key, reason, node_id=old.node_id)


def _take_status(
    tx: Transaction, old: Allocation, reported: AllocationReport, *, succeeded: bool
) -> None:
    fields: dict[str, Any] = {"task_states": reported.task_states, "succeeded": succeeded}
    if succeeded or old.client_status != "lost":  # else its replacement may run already
        fields |= {
            "client_status": sys.intern(reported.client_status),
            "client_description": sys.intern(reported.client_description),
            "services": () if reported.client_status in CLIENT_ENDED else reported.services,
            "disconnected_at": 0,
            "gang_ready": reported.gang_ready,
            "out_of_service": reported.out_of_service,
        }
        if old.live:  # what it reports as it stops must not lift a halt
            fields["template_restart"] = reported.template_restart
        judged = reported.healthy is not None and reported.deployment_id == old.deployment_id
        if judged and old.healthy is None:
            fields |= {"healthy": reported.healthy, "health_time": tx.now}
    if old.disk_left and old.live:
        fields["disk_left"] = False  # it is back, and may keep its place
    if any(getattr(old, name) != value for name, value in fields.items()):
        tx.update_alloc(old, **fields)


def _evaluation_trigger(tx: Transaction, old: Allocation, new: Allocation) -> EvalTrigger:
    stored = tx.state.jobs.get(new.job_key)
    if stored is None or stored.stop:
        return ""
    if tx.state.level >= 2 and stored.job.runs_to_completion and _leaves_work(old, new):
        return "alloc-stop"
    if old.client_status == new.client_status:
        return ""
    if old.client_status == "unknown":
        return "reconnect"
    if not new.ended:
        return ""
    if stored.job.starts_in_steps and new.client_status == "complete":
        return "queued-allocs"
    if stored.job.starts_in_steps and new.desired_status != "run":
        return "alloc-stop"
    if new.desired_status != "run":
        # A system job's next allocation on this node may be waiting for this one to go.
        return "alloc-stop" if stored.job.runs_on_every_node else ""
    finished = new.client_status == "complete" and stored.job.runs_to_completion
    return "" if finished else "alloc-failure"


def _leaves_work(old: Allocation, new: Allocation) -> bool:
    """Whether its replacement may have been waiting to hear how far it came."""
    is_vacant = new.desired_status != "run" and not new.next_id
    return is_vacant and new.exited and not old.exited


def mark_services(tx: Transaction, old: Allocation | None, new: Allocation | None) -> None:
    before = old.services if old else ()
    after = new.services if new else ()
    row = new or old
    if row is None or before == after:
        return
    changed = [each for each in (*before, *after) if (each in before) != (each in after)]
    for name in sorted({each.name for each in changed}):
        if (row.namespace, name) in tx.state.indexes.allocs_by_service:
            tx.put(tx.state.services, ServiceMark(row.namespace, name, tx.index))
        elif (row.namespace, name) in tx.state.services:
            tx.delete(tx.state.services, (row.namespace, name))


def stop(tx: Transaction, command: StopAllocation) -> Written:
    request = command.request
    allocation = find(tx.state.allocs, request.id, "allocation")
    if allocation.desired_status == "run" and allocation.client_status != "complete":
        tx.instruct_alloc(
            allocation,
            desired_status="stop",
            desired_description="alloc was stopped by an operator",
            migrate=True,
            no_shutdown_delay=request.no_shutdown_delay,
        )
    elif request.no_shutdown_delay:
        skip_shutdown_delay(tx, allocation)
    return Written(tx.index, (trigger(tx, allocation.job_key, "alloc-stop"),))


def skip_shutdown_delay(tx: Transaction, stopping: Allocation) -> None:
    """Have an allocation that is stopping already skip what is left of its shutdown delay."""
    if tx.state.level >= 2 and not (stopping.exited or stopping.no_shutdown_delay):
        tx.instruct_alloc(stopping, no_shutdown_delay=True)
