"""How each index of a batch job has ended."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from steppe_model.base import Timestamp
from steppe_model.spec.job import Job, StoredJob
from steppe_model.state import outcome
from steppe_model.state.allocation import Allocation
from steppe_model.state.gang import was_stopped_with_gang
from steppe_model.state.outcome import EndReason
from steppe_model.state.result import current_allocations


@dataclass(frozen=True, kw_only=True)
class AllocationResult:
    """How one allocation of a batch job has ended."""

    alloc_id: str
    group: str
    index: int
    reason: EndReason
    exit_code: int | None  # 128 + signal after a signal; None if nothing ran to an exit
    description: str  # what went wrong besides the exit code, if the node or the servers say

    @property
    def succeeded(self) -> bool:
        return self.reason == "succeeded"

    def __str__(self) -> str:
        code = "" if self.exit_code is None else f" (exit code {self.exit_code})"
        description = f": {self.description}" if self.description else ""
        return f"{self.group}[{self.index}] {self.reason}{code}{description}"


def result_of(allocation: Allocation, job: Job) -> AllocationResult:
    reason = outcome.end_reason(allocation, job)
    last_exit = outcome.deciding_exit(allocation, job)
    return AllocationResult(
        alloc_id=allocation.id,
        group=allocation.group,
        index=allocation.index,
        reason=reason,
        exit_code=last_exit.exit_code if last_exit else None,
        description=_description(allocation, reason, has_exited=last_exit is not None),
    )


def _description(allocation: Allocation, reason: EndReason, has_exited: bool) -> str:
    if reason in ("stopped", "preempted"):
        return allocation.desired_description
    if reason in ("timeout", "lost") or outcome.was_late(allocation):
        return allocation.client_description
    if reason != "failed":
        return ""
    events = [event for state in allocation.task_states.values() for event in state.events]
    causes = [
        event.message
        for event in events
        if event.type == "Driver Failure" or (event.fails_task and event.type != "Not Restarting")
    ]
    if causes:
        return causes[-1]
    return "" if has_exited else allocation.client_description


def failures_among(allocations: Sequence[Allocation], job: Job) -> tuple[AllocationResult, ...]:
    """A gang's first failure leads, and members that were only stopped with it are left out."""
    own_ends = (each for each in allocations if each.ended and not was_stopped_with_gang(each))
    ended = (result_of(each, job) for each in own_ends)
    cause = first_to_fail((each for each in allocations if each.gang_id), job)
    cause_id = cause.id if cause else ""
    failures = (each for each in ended if not each.succeeded)
    return tuple(sorted(failures, key=lambda it: (it.alloc_id != cause_id, it.group, it.index)))


def first_to_fail(members: Iterable[Allocation], job: Job) -> Allocation | None:
    """By the nodes' clocks. The others of its gang then fail too, for want of their peer."""

    def failed_at(member: Allocation) -> tuple[Timestamp, int]:
        ending = outcome.deciding_exit(member, job)
        return (ending.time if ending else 0), member.index

    failed = (each for each in members if each.client_status in ("failed", "lost"))
    return min(failed, key=failed_at, default=None)


def last_attempts(stored: StoredJob, found: Sequence[Allocation]) -> list[Allocation]:
    """One for each index. A stop voids them all, but they still tell what happened."""
    return current_allocations(replace(stored, stopped_revision=0), found)
