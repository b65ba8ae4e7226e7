"""A job's status, including why any of it is not running."""

import time
from collections.abc import Sequence

from steppe_cli.output.terminal import echo, fields, heading, table
from steppe_cli.output.units import age, format_time, short_id
from steppe_cli.views.health import name_allocations, show_health
from steppe_cli.views.outcome import is_parent_job, unplaced
from steppe_cli.views.placement import point_to_explain, show_failures
from steppe_cli.views.queue import show_place
from steppe_cli.views.task_problems import task_problems
from steppe_model.spec.job import JobSummary, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.queue import QueuedJob
from steppe_model.state.result import latest_allocations


def _status_text(stored: StoredJob, outcome: str) -> str:
    return f"{stored.status} ({outcome})" if outcome else stored.status


def _type_text(stored: StoredJob) -> str:
    job = stored.job
    kinds: list[str] = [job.type]
    if is_parent_job(stored) and job.periodic:
        kinds.append("periodic")
    if is_parent_job(stored) and job.parameterized:
        kinds.append("parameterized")
    return "/".join(kinds)


def show_jobs(found: Sequence[tuple[StoredJob, str]], with_namespace: bool) -> None:
    """Each job comes with its outcome."""
    rows = []
    for each, outcome in found:
        name = [each.job.id, each.job.namespace] if with_namespace else [each.job.id]
        status, submitted = _status_text(each, outcome), format_time(each.submit_time)
        rows.append([*name, _type_text(each), each.job.priority, status, submitted])
    name_columns = "ID|Namespace" if with_namespace else "ID"
    table(f"{name_columns}|Type|Priority|Status|Submit Date", rows, empty="No running jobs")


def next_launch_text(stored: StoredJob) -> str | None:
    periodic = stored.job.periodic
    if not periodic or not is_parent_job(stored):
        return None
    if stored.stop or not periodic.enabled:
        return f"none ({'the job is stopped' if stored.stop else 'disabled'})"
    from steppe_model.spec.cron import next_launch  # croniter is slow to import

    when = next_launch(periodic, time.time_ns())
    return f"{format_time(when)} ({age(when)})" if when else "none"


def show_header(stored: StoredJob, outcome: str) -> None:
    job = stored.job
    fields(
        [
            ("ID", job.id),
            ("Name", job.name),
            ("Submit Date", format_time(stored.submit_time)),
            ("Type", job.type),
            ("Priority", job.priority),
            ("Datacenters", ",".join(job.datacenters)),
            ("Namespace", job.namespace),
            ("Node Pool", job.node_pool),
            ("Version", stored.version),
            ("Status", _status_text(stored, outcome)),
            ("Periodic", is_parent_job(stored) and bool(job.periodic)),
            ("Parameterized", is_parent_job(stored) and bool(job.parameterized)),
            ("Next Periodic Launch", next_launch_text(stored)),
            ("Last Launch Skipped", stored.launch_refusal or None),
            ("Skipped Because", stored.gate_reason or None),
            ("Launched By", stored.parent_id or None),
        ]
    )


def show_children(
    stored: StoredJob, summary: JobSummary, children: Sequence[tuple[StoredJob, str]]
) -> None:
    if parameters := stored.job.parameterized:
        heading("Parameterized Job")
        fields(
            [
                ("Payload", parameters.payload),
                ("Required Metadata", ", ".join(parameters.meta_required)),
                ("Optional Metadata", ", ".join(parameters.meta_optional)),
            ]
        )
    heading("Children Job Summary")
    counts = summary.children
    table("Pending|Running|Dead", [(counts.pending, counts.running, counts.dead)])
    heading("Launched Jobs")
    rows = ((each.job.id, _status_text(each, outcome)) for each, outcome in children)
    table("ID|Status", rows, "None launched yet")


def show_summary(summary: JobSummary) -> None:
    heading("Summary")
    table(
        "Task Group|Queued|Starting|Running|Failed|Complete|Lost|Unknown",
        (
            (name, g.queued, g.starting, g.running, g.failed, g.complete, g.lost, g.unknown)
            for name, g in sorted(summary.groups.items())
        ),
    )
    if summary.progress:
        heading("Progress")
        table(
            "Task Group|Succeeded|Failed|Skipped|Held|Reason",
            (
                (name, each.succeeded, each.failed, each.skipped, each.held, each.reason)
                for name, each in sorted(summary.progress.items())
            ),
        )


def show_problems(
    stored: StoredJob,
    evaluations: Sequence[Evaluation],
    allocations: Sequence[Allocation],
    verbose: bool,
    queued: QueuedJob | None,
) -> None:
    """What keeps the job from running in full. Both lists are newest first."""
    ran = [each for each in evaluations if each.status in ("complete", "failed")]
    latest = max(ran, key=lambda each: each.modify_index, default=None)
    if queued:
        heading("Queue")
        show_place(queued)
    elif waiting := unplaced(evaluations):
        heading("Placement Failure")
        show_failures(waiting.failures)
        point_to_explain(*stored.key)
    if latest and latest.status == "failed":
        heading("Scheduling Failure")
        echo(f"Evaluation {short_id(latest.id, verbose)}: {latest.status_description}", "red")
    current = latest_allocations(stored, allocations)
    show_health(current, verbose)
    if problems := task_problems(current):
        heading("Task Problems")
        for (group, task, reason), affected in problems.items():
            echo(f"{group}/{task} ({name_allocations(affected, verbose)}): {reason}", "red")
    delayed = [each for each in evaluations if each.status == "pending" and each.wait_until]
    if delayed:
        heading("Future Rescheduling Attempts")
        table("Eval ID|Eval Time", ((short_id(e.id, verbose), age(e.wait_until)) for e in delayed))
