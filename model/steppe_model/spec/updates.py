"""Which changes to a job a running allocation can take, and which replace it.

The lists name what changes in place, so a new field replaces allocations until it is listed.
Nothing listed may alter what an allocation holds on its node.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from steppe_model.base import Record
from steppe_model.spec.job import Group, Job, Scaling
from steppe_model.spec.task import Task

_PLACEMENT = {"constraints", "affinities", "spreads"}
_JOB_IN_PLACE = frozenset(
    _PLACEMENT
    | {"name", "priority", "datacenters", "node_pool", "all_at_once", "periodic", "parameterized"}
    | {"depends_on"}
)
_GROUP_IN_PLACE = frozenset(
    _PLACEMENT
    | {"count", "scaling", "services", "shutdown_delay", "max_run_duration"}
    | {"restart", "reschedule", "update", "migrate", "disconnect"}
    | {"max_running", "max_failures", "gang_start_timeout"}
)
_DISK_IN_PLACE = frozenset(("migrate_timeout",))
_TASK_IN_PLACE = frozenset(
    _PLACEMENT | {"services", "restart", "kill_signal", "kill_timeout", "shutdown_delay"}
)

_canonical = msgspec.msgpack.Encoder(order="deterministic").encode


def same(old: object, new: object) -> bool:
    """For jobs and their parts. In a config, Python holds 1 and True equal. A driver does not."""
    return old is new or (old == new and _canonical(_configs(old)) == _canonical(_configs(new)))


def _configs(value: object) -> object:
    """Only its free-form values. Equal records may encode apart: defaults go by identity."""
    match value:
        case Job(groups=parts) | (tuple() as parts):
            return [_configs(each) for each in parts]
        case Group():
            return [_configs(value.tasks), _configs(value.scaling)]
        case Scaling():
            return value.policy
        case Task():
            return value.config
    return None if isinstance(value, Record) else value


def needs_replacement(old: Job, new: Job, group: str) -> bool:
    """Whether an allocation of `old`'s group must be replaced to run `new`'s."""
    before, after = old.group(group), new.group(group)
    if after and after.depends_on:
        return group in _changed_with_upstream(_Pair(old, new))
    return _has_changed(old, new, before, after)


@dataclass(frozen=True)
class _Pair:
    """Jobs hold maps, so they are told apart by identity."""

    old: Job
    new: Job

    def __hash__(self) -> int:
        return hash((id(self.old), id(self.new)))


@lru_cache(maxsize=4)
def _changed_with_upstream(pair: _Pair) -> set[str]:
    """A result is stale once the work that it followed from has changed, or grown."""
    earlier = {group.name: group for group in pair.old.groups}
    dependents = defaultdict(list)
    for group in pair.new.groups:
        for each in group.depends_on:
            dependents[each.name].append((group.name, each.condition))
    queue = []
    for group in pair.new.groups:
        before = earlier.get(group.name)
        if _has_changed(pair.old, pair.new, before, group):
            queue.append(group.name)
        elif before and before.count != group.count:
            queue += [name for name, condition in dependents[group.name] if condition != "index"]
    changed: set[str] = set()
    while queue:
        if (name := queue.pop()) not in changed:
            changed.add(name)
            queue += [each for each, _ in dependents[name]]
    return changed


def _has_changed(old: Job, new: Job, before: Group | None, after: Group | None) -> bool:
    if before is None or after is None:
        return True
    if _differ(old, new, _JOB_IN_PLACE | {"groups"}):
        return True
    if _differ(before, after, _GROUP_IN_PLACE | {"tasks", "ephemeral_disk", "each"}):
        return True
    if after.gang and before.count != after.count:  # every member is told the count
        return True
    shared = min(before.count, after.count)  # elements added or dropped at the end change no other
    if before.each[:shared] != after.each[:shared]:
        return True
    if _differ(before.ephemeral_disk, after.ephemeral_disk, _DISK_IN_PLACE):
        return True
    tasks = {task.name: task for task in before.tasks}
    return tasks.keys() != {task.name for task in after.tasks} or any(
        task_needs_replacement(tasks[task.name], task) for task in after.tasks
    )


def task_needs_replacement(old: Task, new: Task) -> bool:
    return not same(old.config, new.config) or _differ(old, new, _TASK_IN_PLACE | {"config"})


def changes_checks(old: Group, new: Group) -> bool:
    """Whether an instance that passes the old checks could fail the new ones."""
    before = _probes(old)
    return any(each not in before for each in _probes(new))


def _probes(group: Group) -> list[object]:
    owners = [("", group.services), *((task.name, task.services) for task in group.tasks)]
    return [
        (owner, service.task, service.port, service.address, service.address_mode, check)
        for owner, services in owners
        for service in services
        for check in service.checks
    ]


def only_scaled(old: Job, new: Job) -> bool:
    """Whether the two differ in counts, and in nothing else."""
    return old != new and same(_without_counts(old), _without_counts(new))


def _without_counts(job: Job) -> Job:
    return replace(job, groups=tuple(replace(group, count=0) for group in job.groups))


def _differ(old: Record, new: Record, ignored: frozenset[str]) -> bool:
    compared = (name for name in old.__struct_fields__ if name not in ignored)
    return any(getattr(old, name) != getattr(new, name) for name in compared)
