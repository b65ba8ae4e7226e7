"""The queue, one job's place in it, and the namespaces' shares."""

from collections.abc import Sequence

from steppe_cli.output.terminal import echo, fields, heading, table
from steppe_cli.output.units import format_duration, format_time, pluralize
from steppe_model.api.queue import QueuePage
from steppe_model.base import SECOND
from steppe_model.state.queue import NamespaceShare, QueuedGroup, QueuedJob

NOTHING = "-"
_LISTED_GROUPS = 2
_CAUSES = {
    "turn": "the jobs before it",
    "running": "running work",
    "no_limit": "running work with no limit",
    "quota": "its quota",
    "own_work": "its own allocations",
}


def show_jobs(page: QueuePage, job_id: str = "") -> None:
    empty = f'Job "{job_id}" does not wait in the queue' if job_id else "No batch jobs wait"
    if page.length and not job_id:
        empty = f"Only jobs of other namespaces wait: {page.length:,}"
    header = "Position|Job ID|Namespace|Priority|Asks For|Waited|Estimated Start|Waits Behind"
    table(header, map(_row, page.jobs), empty)


def _row(job: QueuedJob) -> Sequence[object]:
    return (
        job.position or NOTHING,
        job.job_id,
        job.namespace,
        job.priority,
        _asks_for(job.groups),
        format_duration(job.wait // SECOND),
        start_text(job),
        _behind(job),
    )


def _asks_for(groups: Sequence[QueuedGroup]) -> str:
    parts = list(map(_group_text, groups[:_LISTED_GROUPS]))
    if len(groups) > _LISTED_GROUPS:
        parts.append(pluralize(len(groups) - _LISTED_GROUPS, "more group"))
    return "; ".join(parts) or NOTHING


def _group_text(group: QueuedGroup) -> str:
    text = _amounts(group.cpu, group.memory_mb, group.gpus, group.cores)
    if group.gpu_memory_mb:
        text += f", {group.gpu_memory_mb} MB of a GPU"
    if group.count != 1:
        text = f"{'gang of ' * group.gang}{group.count} x {text}"
    if limit := group.max_run_duration:
        text += f" for {format_duration(-(-limit // SECOND))}"
    return text


def _amounts(cpu: int, memory_mb: int, gpus: float, cores: int = 0) -> str:
    parts = (
        cores and pluralize(cores, "core"),
        cpu and f"{cpu} MHz",
        memory_mb and f"{memory_mb} MB",
        gpus and f"{gpus:g} GPU{'s' * (gpus > 1)}",
    )
    return ", ".join(each for each in parts if each) or NOTHING


def start_text(job: QueuedJob) -> str:
    """By the server's clock, which may differ from this machine's."""
    if not job.estimated_start:
        return "unknown"
    seconds = (job.estimated_start - job.submit_time - job.wait) // SECOND
    text = f"in {format_duration(seconds)}" if seconds > 0 else "now"
    return f"{text} (reserved)" if job.reserved else text


def _behind(job: QueuedJob) -> str:
    other = "a job of another namespace"
    if job.behind_job_id:
        other = f"{job.behind_job_id} (position {job.behind_position})"
    if job.cause == "reservation":
        return f"the reservation of {other}"
    if job.cause == "equal_job":
        return f"the equal job {other}"
    return _CAUSES.get(job.cause, job.reason)


def show_shares(shares: Sequence[NamespaceShare]) -> None:
    if shares:
        heading("Shares")
        table("Namespace|Weight|Entitled|Holds|Usage|Guarantee|Quota", map(_share_row, shares))


def _share_row(share: NamespaceShare) -> Sequence[object]:
    kept = share.guarantee
    amounts = _amounts(share.cpu, share.memory_mb, share.gpus)
    return (
        share.namespace,
        share.weight,
        f"{share.entitled:.0%}",
        f"{share.held:.0%}" + f" ({amounts})" * (amounts != NOTHING),
        f"{share.usage:.1%}",
        _amounts(kept.cpu, kept.memory_mb, kept.gpus) if kept else NOTHING,
        share.quota or NOTHING,
    )


def show_place(job: QueuedJob, notes: Sequence[str] = ()) -> None:
    """All that the queue says of one job."""
    start = start_text(job)
    if job.estimated_start:
        start += f", at {format_time(job.estimated_start)}"
    for line in (f'Job "{job.job_id}" is queued at position {job.position}. {job.reason}', *notes):
        echo(line)
    fields(
        [
            ("Asks For", _asks_for(job.groups)),
            ("Waited", format_duration(job.wait // SECOND)),
            ("Estimated Start", start),
        ]
    )


def place_text(job: QueuedJob) -> str:
    """It follows "is" or "would be"."""
    waiting = pluralize(sum(each.count for each in job.groups), "allocation")
    start = f"Estimated start: {start_text(job)}."
    return f"queued at position {job.position}, with {waiting} to place. {start}"
