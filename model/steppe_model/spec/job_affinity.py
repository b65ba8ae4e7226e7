"""The operators that place a job with another job, or away from it."""

import re
from collections.abc import Iterator

from steppe_model.base import Record
from steppe_model.spec.job import Group, Job
from steppe_model.spec.task import Affinity, Constraint

WITH_JOB, NOT_WITH_JOB = "with_job", "not_with_job"
JOB_OPERATORS = WITH_JOB, NOT_WITH_JOB
SAME_NODE = "${node.unique.id}"

# What a launch adds to its parent's id. The last is the launch that a dry run makes up.
_LAUNCH = re.compile(r"/(?:dispatch-|periodic-|next-launch$)")


class JobRule(Record, frozen=True, order=True):
    """Whether a node shares a value with a node of another job in the same namespace."""

    operator: str
    job: str
    group: str  # empty for all of them
    attribute: str

    @classmethod
    def of(cls, written: Constraint | Affinity) -> "JobRule":
        job, _, group = written.value.partition(" ")  # a job's id holds no space
        return cls(written.operator, job, group, written.attribute or SAME_NODE)

    @property
    def attracts(self) -> bool:
        return self.operator == WITH_JOB

    @property
    def text(self) -> str:
        named = f"{self.operator} {self.job} {self.group}".rstrip()
        return named if self.attribute == SAME_NODE else f"{named} by {self.attribute}"

    def names(self, job_id: str, group: str) -> bool:
        return self.group in ("", group) and self.job in lineage(job_id)


def lineage(job_id: str) -> tuple[str, ...]:
    """The names that stand for a job: those of the jobs that launched it, and then its own."""
    if "/" not in job_id:
        return (job_id,)
    return *(job_id[: each.start()] for each in _LAUNCH.finditer(job_id)), job_id


def required_rules(job: Job, group: Group) -> tuple[JobRule, ...]:
    written = *job.constraints, *group.constraints
    return tuple(dict.fromkeys(JobRule.of(it) for it in written if it.operator in JOB_OPERATORS))


def preferred_rules(job: Job, group: Group) -> list[tuple[JobRule, int]]:
    """Each with its weight."""
    written = *job.affinities, *group.affinities
    return [(JobRule.of(it), it.weight) for it in written if it.operator in JOB_OPERATORS]


def all_rules(job: Job) -> Iterator[JobRule]:
    """Required or preferred, as often as each is written."""
    owners: tuple[Job | Group, ...] = job, *job.groups
    for owner in owners:
        written: tuple[Constraint | Affinity, ...] = *owner.constraints, *owner.affinities
        yield from (JobRule.of(each) for each in written if each.operator in JOB_OPERATORS)


def partners(job: Job) -> set[str]:
    """The jobs that some group must run with."""
    written = *job.constraints, *(each for group in job.groups for each in group.constraints)
    return {JobRule.of(each).job for each in written if each.operator == WITH_JOB}
