"""The jobs of a site's log, and the machine on which they are replayed."""

from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from steppe_model.base import DEFAULT_NAMESPACE, Duration
from steppe_model.errors import InvalidError
from steppe_model.validation.limits import MAX_GANG

MAX_NODES = 100_000

NamespacePer = Literal["user", "group"]
Omission = Literal[
    "partial_record",  # one stretch of a job that has a line for the whole of it
    "cancelled_before_start",
    "no_submit_time",
    "no_run_time",
    "no_processors",
    "wider_than_machine",
    "wider_than_gang",
]


class LoggedJob(Struct, frozen=True, gc=False):
    submitted: Duration  # since the log's start
    run_time: Duration
    processors: int
    limit: Duration = 0  # 0: none
    wait: Duration | None = None  # at the site
    user: int | None = None
    group: int | None = None

    @property
    def allowed_time(self) -> Duration:
        """A node ends a job at its limit, even if the site let it run on."""
        return min(self.run_time, self.limit) if self.limit else self.run_time

    def namespace(self, per: NamespacePer | None) -> str:
        number = self.user if per == "user" else self.group
        return DEFAULT_NAMESPACE if per is None or number is None else f"{per}-{number}"


@dataclass
class Log:
    jobs: list[LoggedJob] = field(default_factory=list)
    left_out: Counter[Omission] = field(default_factory=Counter)
    processors: int | None = None


@dataclass(frozen=True)
class Machine:
    """Equal nodes. A job takes whole ones."""

    processors: int
    per_node: int = 1

    def __post_init__(self) -> None:
        if self.processors % self.per_node:
            raise InvalidError(
                f"{self.processors:,} processors do not divide into nodes of {self.per_node:,}."
            )
        if self.nodes > MAX_NODES:
            raise InvalidError(
                f"The machine would have {self.nodes:,} nodes, and the limit is {MAX_NODES:,};"
                " make them larger with -processors-per-node."
            )

    @property
    def nodes(self) -> int:
        return self.processors // self.per_node

    def nodes_for(self, job: LoggedJob) -> int:
        return -(-job.processors // self.per_node)


def runnable(log: Log, machine: Machine) -> Log:
    """The jobs that the machine can run, by submit time and then in the log's order."""
    kept = Log([], log.left_out.copy(), machine.processors)
    for job in sorted(log.jobs, key=attrgetter("submitted")):
        if job.processors > machine.processors:
            kept.left_out["wider_than_machine"] += 1
        elif machine.nodes_for(job) > MAX_GANG:
            kept.left_out["wider_than_gang"] += 1
        else:
            kept.jobs.append(job)
    return kept
