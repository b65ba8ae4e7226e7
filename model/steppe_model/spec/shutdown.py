"""How long a task goes on running after its instance has left the service catalogue."""

from steppe_model.base import SECOND, Duration
from steppe_model.spec.job import Group
from steppe_model.spec.task import Task

# Traefik applies a change up to 2 s after it hears of it; the rest is for requests under way.
DEFAULT_SHUTDOWN_DELAY = 5 * SECOND
NO_SHUTDOWN_DELAY = 1  # a job file's "0s", since 0 in a record means unset


def offers_services(group: Group) -> bool:
    return bool(group.services) or any(task.services for task in group.tasks)


def default_delay(group: Group, task: Task) -> Duration:
    """What the task waits for proxies, unless it or its group sets a `shutdown_delay`."""
    if group.shutdown_delay or task.shutdown_delay or not offers_services(group):
        return 0
    return DEFAULT_SHUTDOWN_DELAY
