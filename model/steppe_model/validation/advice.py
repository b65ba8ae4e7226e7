"""What is valid, but may not do what its author expects."""

from steppe_model.job import Job, UpdatePolicy

_CONSUL = (
    'Services with provider "consul", which is the default, are registered in the built-in '
    'catalogue and not in Consul. Set provider = "nomad" to say that this is intended.'
)
_STAGGER = "An update block's stagger has no effect. Use min_healthy_time to space out a rollout."


def warnings(job: Job) -> list[str]:
    """Each warning once, however often its cause appears."""
    providers = {
        service.provider
        for group in job.groups
        for services in (group.services, *(task.services for task in group.tasks))
        for service in services
    }
    usual = UpdatePolicy().stagger
    staggered = any(group.update and group.update.stagger != usual for group in job.groups)
    causes = {_CONSUL: "consul" in providers, _STAGGER: staggered}
    return [warning for warning, applies in causes.items() if applies]
