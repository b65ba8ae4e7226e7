"""The order of work: services first, then by priority, by fair share and by due time."""

from collections.abc import Sequence
from typing import NamedTuple

from steppe_fsm.store.state import State
from steppe_model.base import HOUR, JobKey, Timestamp
from steppe_model.spec.job import StoredJob
from steppe_model.state.evaluation import Evaluation
from steppe_scheduler.admission.fair_share import share_of

MAX_OVERTAKING = 24 * HOUR  # no job gives way to one that came so much later, for being longer


class Place(NamedTuple):
    """Where a job stands among those of its namespace. The lowest goes first."""

    is_batch: bool
    negative_priority: int
    due: Timestamp  # when it would have ended, had it started at once
    serial: int  # the index that made the job, or a service's evaluation

    @property
    def tier(self) -> tuple[bool, int]:
        """Fair share decides only within a tier."""
        return self.is_batch, self.negative_priority


class Rank(NamedTuple):
    """Where a job stands among all. The lowest goes first."""

    is_batch: bool
    negative_priority: int
    usage: float  # of its namespace
    due: Timestamp
    serial: int  # the index that made the job, or a service's evaluation


def place_of(
    state: State, evaluation: Evaluation, now: Timestamp, version: StoredJob | None = None
) -> Place:
    """A dry run gives its `version`, which is not in the state."""
    version = version or state.jobs.get(evaluation.job_key)
    if version is None or version.stop or version.job.type != "batch":
        return Place(False, -evaluation.priority, 0, evaluation.create_index or state.index + 1)
    return batch_place(state, version, now, evaluation.priority)


def batch_place(state: State, version: StoredJob, now: Timestamp, priority: int) -> Place:
    """Short work overtakes long, but only if it came before the long work would have ended."""
    limits = (group.max_run_duration or MAX_OVERTAKING for group in version.job.groups)
    length = min(max(limits, default=0), MAX_OVERTAKING)
    return Place(True, -priority, waiting_since(state, version, now) + length, version.create_index)


def waiting_since(state: State, version: StoredJob, now: Timestamp) -> Timestamp:
    """A new version keeps a waiting job's place. Waiting for other jobs earns none."""
    blocked = blocked_evaluation(state, version.key)
    if blocked and (version.job.depends_on or blocked.create_index < version.revision):
        return blocked.create_time
    return now if version.job.depends_on else version.submit_time


def blocked_evaluation(state: State, key: JobKey) -> Evaluation | None:
    evaluations = (state.evals[each] for each in state.indexes.open_evals.get(key, ()))
    return next((each for each in evaluations if each.status == "blocked"), None)


def joint_place(places: Sequence[Place]) -> Place:
    """One run serves all of a job's evaluations, so it has the best of each part of theirs."""
    return Place._make(map(min, zip(*places, strict=True)))


def ranked(state: State, namespace: str, place: Place, now: Timestamp) -> Rank:
    usage = share_of(state, namespace, now).usage if place.is_batch else 0.0
    return Rank(place.is_batch, place.negative_priority, usage, place.due, place.serial)


def rank_of(state: State, evaluation: Evaluation, now: Timestamp) -> Rank:
    return ranked(state, evaluation.namespace, place_of(state, evaluation, now), now)
