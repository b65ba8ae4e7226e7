"""What allocations hold and their priority, worked out once for all that are alike."""

from steppe_fsm.handlers.batch import forbids_retries
from steppe_fsm.store.guarantees import Share, share_of
from steppe_fsm.store.state import State
from steppe_model.base import JobKey, Record
from steppe_model.spec.job import Job
from steppe_model.state.allocation import Allocation
from steppe_scheduler.resources.amounts import Amount, amount_of


class Holding(Record, frozen=True):
    priority: int
    amount: Amount
    group: tuple[JobKey, str]
    max_parallel: int  # of its group's migrate block; 0 without one
    share: Share  # what it counts for against a guarantee
    reclaimable: bool  # while it is borrowed


class Holdings:
    def __init__(self, state: State) -> None:
        self._state = state
        self._known: dict[tuple[str, str, int, str, Amount], Holding] = {}

    def of(self, each: Allocation) -> Holding:
        # Within a group's version it differs with a node's cores, and with a device's memory.
        amount = amount_of(each.grant)
        kind = each.namespace, each.job_id, each.job_revision, each.group, amount
        holding = self._known.get(kind)
        if holding is None:
            job = self._state.version_of(each).job
            group = job.group(each.group)
            parallel = group.migrate.max_parallel if group and group.migrate else 0
            newest = self._state.jobs.get(each.job_key)
            versions = (job, newest.job) if newest else (job,)
            holding = Holding(
                job.priority,
                amount,
                (job.key, each.group),
                parallel,
                share_of([each.grant]),
                all(runs_again(version, each.group) for version in versions),
            )
            self._known[kind] = holding
        return holding


def runs_again(job: Job, group: str) -> bool:
    """Whether an eviction costs only time. A service would be down, and run-once work lost."""
    return job.type == "batch" and not forbids_retries(job, job.group(group))
