"""A group's `scaling` block."""

from collections.abc import Iterator

from steppe_model.base import HOUR, SECOND
from steppe_model.durations import duration_text
from steppe_model.spec.job import Group, Job, Scaling
from steppe_model.validation import limits
from steppe_model.validation.place import Place

MAX_CPU_TARGET = 1000  # percent; a task may use more CPU than it reserved
MIN_COOLDOWN, MAX_COOLDOWN = 5 * SECOND, HOUR

_POLICY = (
    "A scaling policy is only stored: nothing follows it unless you run the Nomad Autoscaler. "
    "To scale on CPU or memory without that program, use target_cpu or target_memory instead."
)
_DISK = (
    "A group that follows a scaling target loses the data of an instance's sticky or migrating "
    "ephemeral_disk whenever that instance is scaled away."
)


def largest_count(group: Group) -> int:
    """That the group may reach with no further check."""
    scaling = group.scaling
    return max(scaling.max, group.count) if scaling and scaling.has_target else group.count


def check_scaling(job: Job, group: Group, scaling: Scaling, at: Place) -> None:
    count = group.count
    at.between("min", scaling.min, 0)
    at.between("max", scaling.max, max(scaling.min, 0))
    if scaling.min <= scaling.max and not scaling.min <= count <= scaling.max:
        at.wrong(f"count {count} is outside the scaling range {scaling.min} to {scaling.max}")
    if scaling.has_target:
        _check_targets(job, group, scaling, at)
    elif scaling.cooldown != Scaling().cooldown:
        (at / "cooldown").wrong("cooldown needs target_cpu or target_memory")


def _check_targets(job: Job, group: Group, scaling: Scaling, at: Place) -> None:
    name = "target_cpu" if scaling.target_cpu else "target_memory"
    if job.type != "service":
        (at / name).wrong(f"{name} is for service jobs, not for a {job.type} job")
    elif group.gang:
        (at / name).wrong(f"a gang cannot have {name}, since a new count restarts every member")
    if scaling.policy:
        (at / name).wrong(f"{name} and a policy would work against each other; keep one")
    if scaling.target_cpu:
        at.between("target_cpu", scaling.target_cpu, 1, MAX_CPU_TARGET)
    if scaling.target_memory:
        at.between("target_memory", scaling.target_memory, 1, 100)
    if scaling.min == 0:
        (at / "min").wrong(f"with {name}, min must be at least 1, or nothing is left to measure")
    if scaling.max > limits.MAX_COUNT:
        at.between("max", scaling.max, 0, limits.MAX_COUNT)
    if not MIN_COOLDOWN <= scaling.cooldown <= MAX_COOLDOWN:
        shortest, longest = duration_text(MIN_COOLDOWN), duration_text(MAX_COOLDOWN)
        (at / "cooldown").wrong(f"cooldown must be from {shortest} to {longest}")


def scaling_warnings(group: Group) -> Iterator[str]:
    if group.scaling and group.scaling.policy:
        yield _POLICY
    if group.is_autoscaled and group.ephemeral_disk.follows:
        yield _DISK
