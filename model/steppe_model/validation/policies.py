"""The blocks that say how a group restarts, moves and changes."""

from contextlib import suppress

from steppe_model.base import SECOND
from steppe_model.errors import InvalidError
from steppe_model.literals import choices
from steppe_model.spec.job import (
    DelayFunction,
    DisconnectPolicy,
    Group,
    HealthCheck,
    Job,
    JobType,
    MigratePolicy,
    ReconcileStrategy,
    ReschedulePolicy,
    UpdatePolicy,
)
from steppe_model.spec.movable import why_fixed
from steppe_model.spec.overlap import why_no_overlap
from steppe_model.spec.task import RestartMode, RestartPolicy
from steppe_model.validation.place import Place

_NOT_ALLOWED: dict[JobType, tuple[str, ...]] = {
    "batch": ("update", "migrate"),
    "system": ("reschedule", "migrate"),
    "sysbatch": ("reschedule", "update", "migrate"),
}


def check_policies(job: Job, group: Group, at: Place) -> None:
    for block in _NOT_ALLOWED.get(job.type, ()):
        if getattr(group, block):
            (at / block).wrong(f"a {job.type} job takes no {block} block")
    if group.restart:
        check_restart(group.restart, at / "restart")
    if group.reschedule:
        _check_reschedule(group.reschedule, at / "reschedule")
    if group.update:
        _check_update(group.update, job, at / "update")
        if group.update.start_first:
            _check_start_first(group.update, job, group, at / "update" / "start_first")
    if group.migrate:
        _check_health(group.migrate, ("checks", "task_states"), at / "migrate")
        _check_rebalance(group, group.migrate, at / "migrate")
    if group.disconnect:
        _check_disconnect(group.disconnect, job, at / "disconnect")


def check_restart(policy: RestartPolicy, at: Place) -> None:
    at.one_of("mode", policy.mode, choices(RestartMode), "restart mode")
    at.between("attempts", policy.attempts, 0)
    at.duration("interval", policy.interval, 1)
    at.duration("delay", policy.delay)
    if policy.mode == "delay" and policy.attempts == 0:
        (at / "attempts").wrong('attempts = 0 with mode "delay" is ambiguous; use mode "fail"')
    if 0 < policy.interval < policy.attempts * policy.delay:
        at.wrong(f"{policy.attempts} attempts with that delay do not fit in the restart interval")


def _check_reschedule(policy: ReschedulePolicy, at: Place) -> None:
    at.one_of("delay_function", policy.delay_function, choices(DelayFunction))
    at.between("attempts", policy.attempts, 0)
    at.duration("delay", policy.delay, SECOND if policy.enabled else 0)
    counts_attempts = policy.attempts > 0 and not policy.unlimited
    at.duration("interval", policy.interval, 1 if counts_attempts else 0)
    at.duration("max_delay", policy.max_delay)
    if policy.unlimited and policy.attempts > 0:
        (at / "attempts").wrong("attempts has no effect unless unlimited = false")
    if (
        policy.enabled
        and policy.delay_function != "constant"
        and 0 <= policy.max_delay < policy.delay
    ):
        (at / "max_delay").wrong("max_delay must be at least as long as delay")


def _check_health(
    policy: UpdatePolicy | MigratePolicy, kinds: tuple[HealthCheck, ...], at: Place
) -> None:
    at.between("max_parallel", policy.max_parallel, 0)
    at.one_of("health_check", policy.health_check, kinds)
    at.duration("min_healthy_time", policy.min_healthy_time)
    at.duration("healthy_deadline", policy.healthy_deadline, 1)
    if 0 < policy.healthy_deadline <= policy.min_healthy_time:
        (at / "min_healthy_time").wrong("min_healthy_time must be shorter than healthy_deadline")


def _check_rebalance(group: Group, policy: MigratePolicy, at: Place) -> None:
    at.duration("rebalance_delay", policy.rebalance_delay, SECOND)
    if not policy.rebalance and policy.rebalance_delay != MigratePolicy().rebalance_delay:
        (at / "rebalance_delay").wrong("rebalance_delay needs rebalance = true")
    with suppress(InvalidError):  # a task's driver or config is wrong, which has its own message
        if policy.rebalance and (reason := why_fixed(group)):
            (at / "rebalance").wrong(f"this group cannot be kept balanced: {reason}")


def _check_update(policy: UpdatePolicy, job: Job, at: Place) -> None:
    _check_health(policy, choices(HealthCheck), at)
    at.duration("progress_deadline", policy.progress_deadline)
    at.duration("stagger", policy.stagger, 1)
    if job.type == "system":
        at.between("canary", policy.canary, 0, 100, "canary, a percentage of the nodes,")
    else:
        at.between("canary", policy.canary, 0)
    if 0 < policy.progress_deadline <= policy.healthy_deadline:
        (at / "healthy_deadline").wrong("healthy_deadline must be shorter than progress_deadline")
    if policy.auto_promote and policy.canary == 0:
        (at / "auto_promote").wrong("auto_promote needs at least one canary")


def _check_start_first(policy: UpdatePolicy, job: Job, group: Group, at: Place) -> None:
    try:
        reason = why_no_overlap(job, group)
    except InvalidError:
        return  # a task's driver or config is wrong, which is reported at that task
    if reason:
        at.wrong(f"start_first runs two copies at once, which this group cannot: {reason}")
    elif not (policy.max_parallel and policy.progress_deadline):
        at.wrong(
            "start_first needs max_parallel and progress_deadline above 0,"
            " so that an update with no room for another copy ends"
        )


def _check_disconnect(policy: DisconnectPolicy, job: Job, at: Place) -> None:
    at.one_of("reconcile", policy.reconcile, choices(ReconcileStrategy), "reconcile strategy")
    at.duration("lost_after", policy.lost_after)
    at.duration("stop_on_client_after", policy.stop_on_client_after)
    if policy.stop_on_client_after and policy.lost_after:
        (at / "stop_on_client_after").wrong("set stop_on_client_after or lost_after, not both")
    if policy.stop_on_client_after and job.runs_on_every_node:
        (at / "stop_on_client_after").wrong("stop_on_client_after is for service and batch jobs")
