"""What a job's status means: whether it succeeded, failed or waits, and why."""

from collections.abc import Sequence

from msgspec.structs import astuple

from steppe_cli.views.placement import reasons
from steppe_cli.views.trouble import task_trouble
from steppe_model.allocation import Allocation
from steppe_model.evaluation import Evaluation
from steppe_model.job import JobSummary, StoredJob


def is_pattern(stored: StoredJob) -> bool:
    """Whether the job only launches copies of itself."""
    return stored.job.launches_children and not stored.parent_id


def standing(stored: StoredJob, allocations: Sequence[Allocation]) -> list[Allocation]:
    """The latest attempt at each place that is still wanted. `allocations` are newest first."""
    latest: dict[tuple[str, int | str], Allocation] = {}
    for each in allocations:
        place = each.node_id if stored.job.runs_on_every_node else each.index
        latest.setdefault((each.group, place), each)
    return [
        each
        for each in latest.values()
        if not each.next_id
        and stored.job.group(each.group)
        and (each.desired_status == "run" or each.client_status == "lost")
    ]


def unplaced(evaluations: Sequence[Evaluation]) -> Evaluation | None:
    """The evaluation that says why allocations are still waiting, if any are."""
    blocked = next((e for e in evaluations if e.status == "blocked" and e.failures), None)
    ran = [each for each in evaluations if each.status == "complete"]
    latest = max(ran, key=lambda each: each.modify_index, default=None)
    return blocked or (latest if latest and latest.failures else None)


def outcome(
    stored: StoredJob, evaluations: Sequence[Evaluation], allocations: Sequence[Allocation]
) -> str:
    """With its cause; empty if the status says it all."""
    if stored.stop:
        return "stopped"
    current = standing(stored, allocations)
    trouble = next(iter(task_trouble(current)), None)
    cause = f"{trouble.group}/{trouble.task}: {trouble.reason}" if trouble else ""
    if stored.status == "dead" and any(each.client_status != "complete" for each in current):
        return f"failed: {cause}" if cause else "failed"
    if waiting := unplaced(evaluations):
        group, metrics = min(waiting.failures.items(), key=lambda item: item[0])
        *_, most_exact = "no node fits", *reasons(metrics)
        return f"waiting: {group}: {most_exact}"
    if stored.status == "dead":
        return "succeeded" if current and stored.job.runs_to_completion else ""
    return f"waiting: {cause}" if cause else ""


def _never_placed(stored: StoredJob, summary: JobSummary) -> bool:
    wanted = any(group.count for group in stored.job.groups) and not is_pattern(stored)
    return wanted and not any(any(astuple(counts)) for counts in summary.groups.values())


def brief_outcome(stored: StoredJob, summary: JobSummary) -> str | None:
    """One word from the counts alone; None if they mix successes and failures."""
    groups = summary.groups.values()
    if stored.stop:
        return "stopped"
    if any(group.queued for group in groups):
        return "waiting"
    if stored.job.runs_on_every_node and _never_placed(stored, summary):
        return "waiting"
    if stored.status != "dead":
        return ""
    failed = any(group.failed or group.lost for group in groups)
    complete = any(group.complete for group in groups)
    if failed and complete:
        return None
    return "failed" if failed else "succeeded" if complete and stored.job.runs_to_completion else ""
