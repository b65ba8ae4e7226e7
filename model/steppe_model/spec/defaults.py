"""The defaults that depend on the rest of a job. The others are the records' own."""

from typing import Any

from msgspec.structs import replace

from steppe_model.base import HOUR, SECOND
from steppe_model.spec.job import Group, Job, JobType, MigratePolicy, ReschedulePolicy, UpdatePolicy
from steppe_model.spec.task import Resources, RestartPolicy, Service, Task, Template

_RESTART = RestartPolicy()
_BATCH_RESTART = RestartPolicy(attempts=3, interval=24 * HOUR)
_RESCHEDULE = {
    "service": ReschedulePolicy(),
    "batch": ReschedulePolicy(
        attempts=1,
        interval=24 * HOUR,
        delay=5 * SECOND,
        delay_function="constant",
        max_delay=0,
        unlimited=False,
    ),
}
_UPDATE = {"service": UpdatePolicy(), "system": UpdatePolicy()}
_MIGRATE = {"service": MigratePolicy()}
_DEFAULT_CPU = Resources().cpu
_EXACT_FLOATS = 2**53

MAX_CONFIG_DEPTH = 16


def default_restart(job_type: JobType) -> RestartPolicy:
    return _BATCH_RESTART if job_type in ("batch", "sysbatch") else _RESTART


def default_reschedule(job_type: JobType) -> ReschedulePolicy | None:
    """As for the next two: None where jobs of that type may not have the block."""
    return _RESCHEDULE.get(job_type)


def default_update(job_type: JobType) -> UpdatePolicy | None:
    return _UPDATE.get(job_type)


def default_migrate(job_type: JobType) -> MigratePolicy | None:
    return _MIGRATE.get(job_type)


def with_defaults(job: Job) -> Job:
    """The job as the cluster stores it. Applying this twice changes nothing more."""
    job = filled_in(job)
    return replace(job, groups=tuple(map(_in_order, job.groups)))


def filled_in(job: Job) -> Job:
    """The job with its defaults, and each part still in its position."""
    job = replace(job, name=job.name or job.id, datacenters=job.datacenters or ("*",))
    return replace(job, groups=tuple(_group(job, group) for group in job.groups))


def _in_order(group: Group) -> Group:
    """The one order that Nomad's JSON can keep, so that a job equals its own JSON."""
    network = group.network
    if network:
        network = replace(network, ports=tuple(sorted(network.ports, key=lambda p: not p.static)))
    volumes = tuple(sorted(group.volumes, key=lambda volume: volume.name))
    return replace(group, network=network, volumes=volumes)


def _group(job: Job, group: Group) -> Group:
    restart = group.restart or default_restart(job.type)
    if (scaling := group.scaling) and scaling.policy:
        policy = _whole_numbers(scaling.policy, MAX_CONFIG_DEPTH)
        group = replace(group, scaling=replace(scaling, policy=policy))
    return replace(
        group,
        count=len(group.each) if group.each and group.count == 1 else group.count,
        restart=restart,
        reschedule=group.reschedule or default_reschedule(job.type),
        update=group.update or default_update(job.type),
        migrate=group.migrate or default_migrate(job.type),
        services=tuple(_service(service, job.name, group.name) for service in group.services),
        tasks=tuple(_task(task, job, group, restart) for task in group.tasks),
    )


def _task(task: Task, job: Job, group: Group, restart: RestartPolicy) -> Task:
    resources = task.resources
    if resources.cores and resources.cpu == _DEFAULT_CPU:
        resources = replace(resources, cpu=0)
    return replace(
        task,
        config=_whole_numbers(task.config, MAX_CONFIG_DEPTH),
        resources=resources,
        restart=task.restart or restart,
        services=tuple(_service(each, job.name, group.name, task.name) for each in task.services),
        templates=tuple(_template(template) for template in task.templates),
    )


def default_check_name(service: str) -> str:
    return f'service: "{service}" check'


def _service(service: Service, *owners: str) -> Service:
    name = service.name or "${BASE}"
    name = name.replace("${BASE}", "-".join(owners))
    for placeholder, owner in zip(("${JOB}", "${TASKGROUP}", "${TASK}"), owners, strict=False):
        name = name.replace(placeholder, owner)
    checks = (
        replace(
            check,
            name=check.name or default_check_name(name),
            type=check.type.lower(),
            protocol=check.protocol.lower(),
        )
        for check in service.checks
    )
    return replace(service, name=name, checks=tuple(checks))


def _template(template: Template) -> Template:
    if template.change_mode == "signal" and not template.change_signal:
        return replace(template, change_signal="SIGHUP")
    return template


def _whole_numbers(value: Any, depth: int) -> Any:
    """Protobuf and JSON turn 1 into 1.0; a job must equal itself whichever way it came."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT_FLOATS:
        return int(value)
    if depth and isinstance(value, dict):
        return {key: _whole_numbers(each, depth - 1) for key, each in value.items()}
    if depth and isinstance(value, list | tuple):
        return [_whole_numbers(each, depth - 1) for each in value]
    return value
