"""What a job's status means: whether it succeeded, failed or waits, and why."""

import time
from collections.abc import Sequence

from steppe_cli.views.health import check_summary, loop_summary
from steppe_cli.views.placement import reasons
from steppe_cli.views.task_problems import task_problems
from steppe_model.api.jobs import JobList
from steppe_model.spec.job import GroupSummary, JobSummary, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.health import crash_loops, failing_checks
from steppe_model.state.result import latest_allocations


def is_parent_job(stored: StoredJob) -> bool:
    """Whether the job only launches copies of itself."""
    return stored.job.launches_children and not stored.parent_id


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
    current = latest_allocations(stored, allocations)
    if stored.result == "failed" and (problems := task_problems(current)):
        return f"failed: {next(iter(problems))}"
    if stored.result:
        return stored.result
    if stored.is_held:
        return "waiting for other jobs"
    if stored.status == "dead" and not all(each.ended for each in current):
        return "stopping"  # it may yet succeed
    notes = _problem_summaries(current) if stored.status != "dead" else []
    if waiting := unplaced(evaluations):
        group, metrics = min(waiting.failures.items(), key=lambda item: item[0])
        found = list(reasons(metrics))
        most_exact = found[-1] if found else "no node fits"
        notes.append(f"waiting: {group}: {most_exact}")
    return "; ".join(notes)


def _problem_summaries(current: Sequence[Allocation]) -> list[str]:
    """For each kind of problem, how many have it, and one cause."""
    affected: dict[str, set[str]] = {}
    causes: dict[str, str] = {}
    loops = crash_loops(current, time.time_ns())
    looping = {each.allocation.id for each in loops}
    others = (each for each in current if each.id not in looping)
    for problem, allocations in task_problems(others).items():
        for each in allocations:
            kind = _problem_kind(each, problem.task)
            affected.setdefault(kind, set()).add(each.id)
            causes.setdefault(kind, str(problem))
    notes = [loop_summary(loops, len(current))] if loops else []
    for kind, ids in affected.items():
        notes.append(f"{len(ids)} of {len(current)} {kind}: {causes[kind]}")
    if failing := failing_checks(current):
        notes.append(check_summary(failing, len(current)))
    return notes


def _problem_kind(allocation: Allocation, task: str) -> str:
    if allocation.client_status == "failed" and allocation.followup_eval_id:
        return "failed and to be replaced"
    if allocation.client_status in ("failed", "lost", "unknown"):
        return allocation.client_status
    state = allocation.task_states[task]
    if state.failed:
        return "failed"
    return "restarting" if state.restarts else "waiting"


def _never_placed(stored: StoredJob, summary: JobSummary) -> bool:
    wanted = any(group.count for group in stored.job.groups) and not is_parent_job(stored)
    return wanted and all(counts == GroupSummary() for counts in summary.groups.values())


def brief_outcome(stored: StoredJob, summary: JobSummary) -> str:
    """One word for a list of jobs; empty if the status says it all."""
    groups = summary.groups.values()
    if stored.result:
        return stored.result
    if stored.is_held or any(group.queued for group in groups):
        return "waiting"
    if stored.job.runs_on_every_node and _never_placed(stored, summary):
        return "waiting"
    has_tasks = any(group.starting or group.running or group.unknown for group in groups)
    return "stopping" if stored.status == "dead" and has_tasks else ""


def with_outcomes(listed: JobList) -> list[tuple[StoredJob, str]]:
    pairs = zip(listed.jobs, listed.summaries, strict=True)
    return [(stored, brief_outcome(stored, summary)) for stored, summary in pairs]
