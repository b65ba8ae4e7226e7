"""What is valid, but may not do what its author expects."""

from collections.abc import Iterator

from steppe_model.spec.cron_syntax import MAX_FIELDS
from steppe_model.spec.job import Group, Job, UpdatePolicy
from steppe_model.spec.task import Service, Task
from steppe_model.validation.scaling import scaling_warnings

_CONSUL = (
    'Services with provider "consul", which is the default, are registered in the built-in '
    'catalogue and not in Consul. Set provider = "nomad" to say that this is intended.'
)
_STAGGER = "An update block's stagger has no effect. Use min_healthy_time to space out a rollout."
_CANARY_DISK = (
    "A canary starts beside the old allocation with an empty disk, and keeps it when promoted. "
    "Set canary = 0 for a group that needs the data of its sticky or migrating ephemeral_disk."
)
_CHECK_SETTINGS = {
    "http": ("path", "protocol", "method", "header", "body", "tls_skip_verify", "tls_server_name"),
    "script": ("command", "args"),
}


def warnings(job: Job) -> list[str]:
    """Each warning once, however often its cause appears."""
    return list(dict.fromkeys(_of_job(job)))


def _of_job(job: Job) -> Iterator[str]:
    if job.periodic and any(len(each.split()) > MAX_FIELDS for each in job.periodic.crons):
        yield "Words after the seventh field of a cron expression have no effect."
    for group in job.groups:
        yield from _of_group(group)
        for task in group.tasks:
            yield from _of_task(job, task)


def _of_group(group: Group) -> Iterator[str]:
    yield from _of_services(group.services)
    yield from scaling_warnings(group)
    if policy := group.update:
        if policy.stagger != UpdatePolicy().stagger:
            yield _STAGGER
        if policy.canary and group.ephemeral_disk.follows:
            yield _CANARY_DISK
        for name in ("canary", "auto_revert"):
            if getattr(policy, name) and not policy.max_parallel:
                yield f"{name} has no effect with max_parallel = 0, which replaces all at once."


def _of_task(job: Job, task: Task) -> Iterator[str]:
    yield from _of_services(task.services)
    if task.dispatch_payload_file and not job.parameterized:
        yield "dispatch_payload has no effect unless the job is parameterized."
    for template in task.templates:
        for mode in ("signal", "script"):
            if getattr(template, f"change_{mode}") and template.change_mode != mode:
                yield f'A template\'s change_{mode} has no effect unless change_mode = "{mode}".'


def _of_services(services: tuple[Service, ...]) -> Iterator[str]:
    if any(service.provider == "consul" for service in services):
        yield _CONSUL
    for check in (each for service in services for each in service.checks):
        for kind, names in _CHECK_SETTINGS.items():
            for name in names:
                if getattr(check, name) and check.type != kind:
                    yield f'A check\'s {name} has no effect unless its type is "{kind}".'
