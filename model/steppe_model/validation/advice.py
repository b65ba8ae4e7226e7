"""What is valid, but may not do what its author expects."""

from steppe_model.job import Job

_CONSUL = (
    'Services with provider "consul", which is the default, are registered in the built-in '
    'catalogue and not in Consul. Set provider = "nomad" to say that this is intended.'
)


def warnings(job: Job) -> list[str]:
    """Each warning once, however often its cause appears."""
    providers = {
        service.provider
        for group in job.groups
        for services in (group.services, *(task.services for task in group.tasks))
        for service in services
    }
    return [_CONSUL] if "consul" in providers else []
