"""Which of a job's instances are in trouble: failing checks, and tasks in a crash loop."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from steppe_model.base import MINUTE, Timestamp
from steppe_model.state.allocation import Allocation, TaskState

CRASH_LOOP_FAILURES = 3
STABLE_RUN = 5 * MINUTE  # a run of this length ends a streak of failures


class FailingCheck(NamedTuple):
    allocation: Allocation
    service: str
    check: str


class CrashLoop(NamedTuple):
    allocation: Allocation
    task: str
    failures: int  # in a row; each allocation that it replaced counts as one


def failing_checks(allocations: Iterable[Allocation]) -> list[FailingCheck]:
    """An allocation that is stopping or out of reach has none: its last report may be outdated."""
    return [
        FailingCheck(allocation, service.name, check)
        for allocation in allocations
        if allocation.present
        for service in allocation.services
        for check in service.failing_checks
    ]


def crash_loops(allocations: Iterable[Allocation], now: Timestamp) -> list[CrashLoop]:
    """The tasks that keep failing, and that will be started again or have just been."""
    return [
        CrashLoop(allocation, task, failures)
        for allocation in allocations
        if allocation.present or _awaits_replacement(allocation)
        for task, state in allocation.task_states.items()
        if (failures := _failures_in_a_row(allocation, state, now)) >= CRASH_LOOP_FAILURES
    ]


def _awaits_replacement(allocation: Allocation) -> bool:
    is_wanted = allocation.desired_status == "run" and not allocation.next_id
    return is_wanted and allocation.client_status == "failed" and bool(allocation.followup_eval_id)


def _failures_in_a_row(allocation: Allocation, state: TaskState, now: Timestamp) -> int:
    is_stable = state.state == "running" and now - state.started_at >= STABLE_RUN
    has_ended_well = state.state == "dead" and not state.failed
    if not state.failure_streak or is_stable or has_ended_well:
        return 0
    failed_at = max(state.last_restart, state.finished_at)
    if failed_at - allocation.create_time >= STABLE_RUN:
        return state.failure_streak
    return state.failure_streak + _failed_predecessors(allocation)


def _failed_predecessors(allocation: Allocation) -> int:
    """Back to the first that lasted, whose failure began the streak."""
    count = min(len(allocation.reschedules), 1)
    for later, earlier in pairwise(reversed(allocation.reschedules)):
        failed_at = later.time - later.delay  # an event's time is that of the replacement
        if failed_at - earlier.time >= STABLE_RUN:
            break
        count += 1
    return count
