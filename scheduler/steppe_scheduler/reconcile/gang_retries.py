"""When a gang may run again after a member has failed: by `restart` first, then by `reschedule`."""

from typing import NamedTuple

from steppe_fsm.store.state import State
from steppe_model.base import Timestamp
from steppe_model.spec import restarts
from steppe_model.spec.job import Group
from steppe_model.spec.restarts import Attempts
from steppe_model.state.allocation import Allocation, RescheduleEvent
from steppe_model.state.outcome import TIMED_OUT
from steppe_scheduler.reconcile import backoff


class NextAttempt(NamedTuple):
    """Its time, and how much of the group's policy the gang will then have used."""

    at: Timestamp = 0
    restarts: Attempts = Attempts()
    reschedules: tuple[RescheduleEvent, ...] = ()


def uncounted(member: Allocation) -> NextAttempt:
    """After a loss, a preemption, a drain or a stop, which use up nothing."""
    used = Attempts(member.gang_interval_start, member.gang_restarts)
    return NextAttempt(0, used, member.reschedules)


def after_failure(
    state: State, group: Group, failed: Allocation, now: Timestamp
) -> NextAttempt | None:
    """None if the attempts of both policies are used up."""
    assert group.restart and group.reschedule
    # A node does not restart a task that ran out of time either.
    if not failed.client_description.startswith(TIMED_OUT):
        failed_at, used = backoff.failure_time(failed), uncounted(failed).restarts
        restart = restarts.after_failure(group.restart, used, failed_at, jitter=0)
        if isinstance(restart, restarts.Retry):
            due = backoff.Retry(failed_at + restart.delay, restart.delay)
            at = backoff.as_arranged(state, failed, due).at
            return NextAttempt(at, restart.attempts, failed.reschedules)
    retry = backoff.after_failure(state, group.reschedule, failed)
    if retry is None:
        return None
    history = backoff.history_with(group.reschedule, failed, now, retry.delay)
    return NextAttempt(retry.at, reschedules=history)
