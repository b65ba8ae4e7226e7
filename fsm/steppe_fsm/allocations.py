"""What nodes report about allocations, and what operators ask of one."""

import sys
from typing import Any

from steppe_fsm.commands import ReportAllocations, StopAllocation
from steppe_fsm.evaluations import trigger
from steppe_fsm.lookup import find
from steppe_fsm.state import ServiceMark
from steppe_fsm.transaction import Transaction
from steppe_model.allocation import CLIENT_ENDED, Allocation, AllocationReport
from steppe_model.api.common import Written


def report(tx: Transaction, command: ReportAllocations) -> None:
    node = tx.state.nodes.get(command.node_id)
    if node is None or node.status != "ready":
        return  # the node registers again, and then reports everything again
    for each in command.reports:
        allocation = tx.state.allocs.get(each.id)
        if allocation and allocation.node_id == node.id:
            _take_report(tx, allocation, each)


def _take_report(tx: Transaction, old: Allocation, news: AllocationReport) -> None:
    fields: dict[str, Any] = {"task_states": news.task_states}
    if old.client_status in ("complete", "failed"):
        return
    if old.client_status != "lost":  # its replacement may run already, so lost stays lost
        fields |= {
            "client_status": sys.intern(news.client_status),
            "client_description": sys.intern(news.client_description),
            "services": () if news.client_status in CLIENT_ENDED else news.services,
            "disconnected_at": 0,
        }
        judged = news.healthy is not None and news.deployment_id == old.deployment_id
        if judged and old.healthy is None:
            fields |= {"healthy": news.healthy, "health_time": tx.now}
    if all(getattr(old, name) == value for name, value in fields.items()):
        return
    new = tx.update_alloc(old, **fields)
    if reason := _calls_for_evaluation(tx, old, new):
        trigger(tx, new.job_key, reason, node_id=new.node_id)


def _calls_for_evaluation(tx: Transaction, old: Allocation, new: Allocation) -> str:
    stored = tx.state.jobs.get(new.job_key)
    if stored is None or stored.stop or old.client_status == new.client_status:
        return ""
    if old.client_status == "unknown":
        return "reconnect"
    if not new.ended:
        return ""
    if new.desired_status != "run":
        # A system job's next allocation on this node may be waiting for this one to go.
        return "alloc-stop" if stored.job.runs_on_every_node else ""
    finished = new.client_status == "complete" and stored.job.runs_to_completion
    return "" if finished else "alloc-failure"


def mark_services(tx: Transaction, old: Allocation | None, new: Allocation | None) -> None:
    before, after = (each.services if each else () for each in (old, new))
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
    return Written(tx.index, (trigger(tx, allocation.job_key, "alloc-stop"),))
