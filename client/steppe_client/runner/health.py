"""Whether a new allocation is healthy, by its update or migrate policy."""

from typing import NamedTuple

from msgspec.structs import replace

from steppe_client.runner.lifecycle import States, is_long_running, phase
from steppe_model.base import SECOND, Record, Timestamp
from steppe_model.spec.job import Group, MigratePolicy, UpdatePolicy
from steppe_model.state.allocation import Allocation


class Health(Record, frozen=True):
    deployment_id: str = ""
    watched_since: Timestamp = 0
    good_since: Timestamp = 0
    verdict: bool | None = None


class HealthResult(NamedTuple):
    health: Health
    again_at: Timestamp = 0  # when time alone would change it
    reason: str = ""


def policy_for(alloc: Allocation, group: Group) -> UpdatePolicy | MigratePolicy | None:
    if alloc.deployment_id:
        return group.update if group.update and group.update.health_check != "manual" else None
    return group.migrate if alloc.previous_id else None


def evaluate(
    health: Health,
    alloc: Allocation,
    group: Group,
    states: States,
    checks_pass: bool,
    now: Timestamp,
) -> HealthResult:
    if not health.watched_since or health.deployment_id != alloc.deployment_id:
        health = Health(alloc.deployment_id, watched_since=now)
    policy = policy_for(alloc, group)
    if policy is None or health.verdict is not None:
        return HealthResult(health)
    return judge(health, policy, group, states, checks_pass, now)


def judge(
    health: Health,
    policy: UpdatePolicy | MigratePolicy,
    group: Group,
    states: States,
    checks_pass: bool,
    now: Timestamp,
) -> HealthResult:
    if any(state.failed for state in states.values()):
        return HealthResult(replace(health, verdict=False), 0, "Unhealthy because of failed task")
    tasks_run = all(
        states[task.name].state == "running"
        or (states[task.name].state == "dead" and not is_long_running(task))
        for task in group.tasks
        if phase(task) != "poststop"
    )
    deadline = again_at = health.watched_since + policy.healthy_deadline
    if tasks_run and (checks_pass or policy.health_check != "checks"):
        latest_start = max(state.started_at for state in states.values())
        health = replace(health, good_since=max(health.good_since or now, latest_start))
        healthy_at = health.good_since + policy.min_healthy_time
        if now >= healthy_at:
            return HealthResult(replace(health, verdict=True))
        again_at = min(deadline, healthy_at)
    else:
        health = replace(health, good_since=0)
    if now < deadline:
        return HealthResult(health, again_at)
    what = "Checks not passing" if tasks_run and not checks_pass else "Task not running"
    reason = (
        f"{what} for min_healthy_time of {policy.min_healthy_time / SECOND:g}s"
        f" by healthy_deadline of {policy.healthy_deadline / SECOND:g}s"
    )
    return HealthResult(replace(health, verdict=False), 0, reason)
