"""How a job ended. The state machine records this, and everything else reads it from the job."""

from collections.abc import Sequence

from steppe_model.spec.dependencies import run_only_after_failure
from steppe_model.spec.job import JobResult, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.gang import current_attempt, was_stopped_with_gang


def job_result(stored: StoredJob, allocations: Sequence[Allocation]) -> JobResult:
    if stored.stop:
        return "stopped"
    if stored.status != "dead":
        return ""
    if stored.gate == "skipped":
        return "skipped"
    job = stored.job
    wants_work = any(group.count for group in job.groups)
    if not job.runs_to_completion:
        return "failed" if wants_work else ""
    current = current_allocations(stored, allocations)
    if not all(each.ended for each in current):
        return ""  # at level 1, a job is dead while work that may yet succeed is stopping
    if job.runs_on_every_node and wants_work and not current:
        return ""  # it starts when some node comes to match
    return "failed" if batch_failure(stored, current) else "succeeded"


def latest_allocations(stored: StoredJob, allocations: Sequence[Allocation]) -> list[Allocation]:
    """The latest attempt at each instance that is still wanted. `allocations` are newest first."""
    job = stored.job
    if job.runs_to_completion:
        return current_allocations(stored, allocations)
    latest: dict[tuple[str, int | str], Allocation] = {}
    for each in allocations:
        if job.group(each.group) and not each.awaits_handover:
            place = each.node_id if job.runs_on_every_node else each.index
            latest.setdefault((each.group, place), each)
    waiting = {each.id for each in allocations if each.awaits_handover}
    return [
        each
        for each in latest.values()
        if (not each.next_id or each.next_id in waiting)
        and (each.desired_status == "run" or each.client_status == "lost")
    ]


def current_allocations(stored: StoredJob, found: Sequence[Allocation]) -> list[Allocation]:
    """Those that nothing has replaced. Of batch work, the one that speaks for each instance."""
    job = stored.job
    if not job.runs_to_completion:
        return [each for each in found if each.live and not each.next_id]
    counts = {group.name: group.count for group in job.groups}
    started_over = max(stored.create_index, stored.stopped_revision)

    def rank(each: Allocation) -> tuple[bool, bool, bool, int]:
        is_current = each.job_revision == stored.revision
        return each.live, is_current, _has_succeeded(each), each.create_index

    best: dict[tuple[str, int | str], Allocation] = {}
    for each in _without_other_attempts(stored, found):
        if each.next_id or (each.job_revision < started_over and not each.live):
            continue
        is_current = each.job_revision == stored.revision
        if job.runs_on_every_node:
            is_wanted = each.live or is_current
        else:
            is_within_count = each.index < counts.get(each.group, 0)
            is_wanted = is_within_count or (is_current and _has_succeeded(each))
        instance = each.group, each.node_id if job.runs_on_every_node else each.index
        if is_wanted and (instance not in best or rank(each) >= rank(best[instance])):
            best[instance] = each
    chosen = {each.id for each in best.values()}
    return [each for each in found if each.id in chosen]


def _without_other_attempts(stored: StoredJob, found: Sequence[Allocation]) -> list[Allocation]:
    """The successes of a gang's different attempts do not add up to one."""
    gangs: dict[str, list[Allocation]] = {each.name: [] for each in stored.job.groups if each.gang}
    kept: list[Allocation] = []
    for each in found:
        gangs.get(each.group, kept).append(each)
    for allocations in gangs.values():
        # A restore takes up the members of later versions, which undo no success of this one.
        own = current_attempt(each for each in allocations if each.job_revision <= stored.revision)
        has_succeeded = own and all(each.succeeded for each in own)
        kept += own if has_succeeded else current_attempt(allocations)
    return kept


def batch_failure(stored: StoredJob, current: Sequence[Allocation]) -> str:
    """A sentence on the first instance that has not succeeded; empty if all have."""
    # Such a group runs only if another has failed, and a retry may have mended that one since.
    unneeded = run_only_after_failure(stored.job) if stored.job.starts_in_steps else set()
    for each in sorted(current, key=was_stopped_with_gang):
        if _has_succeeded(each) or each.group in unneeded:
            continue
        if each.client_status == "complete":
            return f"Allocation {each.name} ({each.id}) was stopped before it had finished."
        return f"Allocation {each.name} ({each.id}) is {each.client_status}."
    if stored.job.type == "batch":
        done = {(each.group, each.index) for each in current}
        for group in stored.job.groups:
            if group.name in unneeded:
                continue
            for index in range(group.count):
                if (group.name, index) not in done:
                    return f"There is no result for {stored.job.id}.{group.name}[{index}]."
    return ""


def _has_succeeded(allocation: Allocation) -> bool:
    """One that was told to stop also ends as `complete`. Level 1 does not set `succeeded`."""
    was_not_stopped = allocation.desired_status == "run" and allocation.client_status == "complete"
    return allocation.succeeded or was_not_stopped
