"""Finding a version in a job's history, and what a new version may keep of the last."""

from collections.abc import Sequence

from msgspec.structs import replace

from steppe_model.errors import NotFoundError, quoted, suggestion
from steppe_model.spec.job import Group, Job, StoredJob


def numbered_version(history: Sequence[StoredJob], number: int) -> StoredJob:
    for each in history:
        if each.version == number:
            return each
    kept = ", ".join(str(each.version) for each in history)
    raise NotFoundError(f"The job has no version {number}; it has {kept}.")


def tagged_version(history: Sequence[StoredJob], name: str) -> StoredJob:
    tagged = {each.tag.name: each for each in history if each.tag}
    if name not in tagged:
        raise NotFoundError(f"The job has no tag {quoted(name)}{suggestion(name, tagged) or '.'}")
    return tagged[name]


def with_resources_of(job: Job, earlier: Job) -> Job:
    """Each task that `earlier` has in the same group takes its whole `resources` from there."""
    known = {(g.name, task.name): task.resources for g in earlier.groups for task in g.tasks}

    def preserved(group: Group) -> Group:
        tasks = (
            replace(task, resources=known.get((group.name, task.name), task.resources))
            for task in group.tasks
        )
        return replace(group, tasks=tuple(tasks))

    return replace(job, groups=tuple(map(preserved, job.groups)))
