"""The restart policy, which a node applies to a task and the servers to a gang."""

from typing import NamedTuple

from steppe_model.base import SECOND, Duration, Record, Timestamp
from steppe_model.spec.job import Job
from steppe_model.spec.task import RestartPolicy, Task

MAX_JITTER = 0.25


class Attempts(Record, frozen=True):
    """Restarts in the interval that began at `since`."""

    since: Timestamp = 0
    count: int = 0


class Retry(NamedTuple):
    delay: Duration
    attempts: Attempts


class GiveUp(NamedTuple):
    reason: str


def may_finish(job: Job, task: Task) -> bool:
    """Whether a successful exit is the task's end, rather than a fault."""
    return not task.lifecycle.sidecar if task.lifecycle else job.runs_to_completion


def after_failure(
    policy: RestartPolicy, attempts: Attempts, now: Timestamp, jitter: float
) -> Retry | GiveUp:
    """`jitter`, from 0 to 1, sets the jitter."""
    if now >= attempts.since + policy.interval:
        attempts = Attempts(since=now)
    delay = int(policy.delay * (1 + MAX_JITTER * jitter))
    if attempts.count < policy.attempts:
        return Retry(delay, Attempts(attempts.since, attempts.count + 1))
    if policy.mode == "delay":
        resume = max(attempts.since + policy.interval, now + delay)
        return Retry(resume - now, Attempts(since=resume))
    if policy.attempts == 0:
        return GiveUp("Policy allows no restarts")
    return GiveUp(
        f"Exceeded allowed attempts {policy.attempts} in interval {policy.interval / SECOND:g}s"
        ' and mode is "fail"'
    )
