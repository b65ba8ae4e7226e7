"""When a reschedule policy allows a replacement."""

from typing import NamedTuple

from steppe_fsm.store.state import State
from steppe_model.base import Duration, Timestamp
from steppe_model.spec.job import ReschedulePolicy
from steppe_model.state.allocation import Allocation, RescheduleEvent

KEPT_EVENTS = 5  # of an unlimited policy's history; a limited one keeps as many as it counts


class Retry(NamedTuple):
    at: Timestamp
    delay: Duration


def after_failure(state: State, policy: ReschedulePolicy, failed: Allocation) -> Retry | None:
    """None if the policy's attempts are used up."""
    retry = after(policy, failed, failure_time(failed))
    return as_arranged(state, failed, retry) if retry else None


def failure_time(failed: Allocation) -> Timestamp:
    """The node's clock says when it failed, but only within what the servers saw."""
    finished = max((each.finished_at for each in (failed.task_states or {}).values()), default=0)
    return max(failed.create_time, min(finished or failed.modify_time, failed.modify_time))


def as_arranged(state: State, failed: Allocation, retry: Retry) -> Retry:
    """Postponing touches modify_time, which must not put the retry off again."""
    followup = state.evals.get(failed.followup_eval_id)
    if followup and failure_time(failed) <= followup.wait_until < retry.at:
        return Retry(followup.wait_until, retry.delay)
    return retry


def after(policy: ReschedulePolicy, allocation: Allocation, failed_at: Timestamp) -> Retry | None:
    history = allocation.reschedules
    if not policy.unlimited:
        recent = sum(failed_at - event.time < policy.interval for event in history)
        if recent >= policy.attempts:
            return None
    delay = _next_delay(policy, history, failed_at)
    return Retry(failed_at + delay, delay)


def history_with(
    policy: ReschedulePolicy, failed: Allocation, now: Timestamp, delay: Duration
) -> tuple[RescheduleEvent, ...]:
    kept = KEPT_EVENTS if policy.unlimited else max(KEPT_EVENTS, policy.attempts)
    return (*failed.reschedules, RescheduleEvent(now, failed.id, failed.node_id, delay))[-kept:]


def _next_delay(
    policy: ReschedulePolicy, history: tuple[RescheduleEvent, ...], failed_at: Timestamp
) -> Duration:
    if not history or policy.delay_function == "constant":
        return policy.delay
    last = history[-1]
    if policy.max_delay and failed_at - last.time > policy.max_delay:
        return policy.delay  # it ran for longer than the longest delay: a fresh fault
    if policy.delay_function == "exponential":
        delay = 2 * last.delay
    else:
        earlier = history[-2].delay if len(history) > 1 else 0
        delay = last.delay + (earlier if earlier <= last.delay else 0)
    delay = max(delay, policy.delay)
    return min(delay, policy.max_delay) if policy.max_delay else delay
