"""Whether an evaluation may go to the scheduler now, and in which order those that may will go."""

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

from steppe_fsm.handlers import gates
from steppe_fsm.store.state import State
from steppe_model.base import SECOND, Timestamp
from steppe_model.spec.job import StoredJob
from steppe_model.state.evaluation import Evaluation
from steppe_scheduler.admission.order import Place, place_of


class Admit(NamedTuple):
    place: Place


class Hold(NamedTuple):
    """It is asked about again at the time, or when the row changes, whichever comes first."""

    reason: str  # a sentence for `explain`
    until: Timestamp = 0
    row: tuple[str, Hashable] | None = None  # a table and a key


RESTORING = Hold(
    "A snapshot has been restored. Nothing is scheduled until every node has said what it runs, "
    "or is down. `steppe node status` lists the nodes."
)
PAUSED = Hold(
    "Scheduling is paused. To resume it, run "
    "`steppe operator scheduler set-config -pause-eval-broker=false`."
)


def cluster_hold(state: State) -> Hold | None:
    """What holds every evaluation. A simulation looks past it, as it asks what would follow."""
    if state.cluster.restore:
        return RESTORING
    return PAUSED if state.scheduler_config.pause_eval_broker else None


def _gated(state: State, version: StoredJob, now: Timestamp) -> Hold | None:
    if not version.is_held:
        return None
    return Hold(gates.waiting_reason(state, version), row=("jobs", version.key))


# Each looks at a job that is to run. A run serves all of a job's evaluations, so a rule holds the
# job and never one of them. Its Hold must have a time or a row.
RULES: list[Callable[[State, StoredJob, Timestamp], Hold | None]] = [_gated]


def admit(
    state: State, evaluation: Evaluation, now: Timestamp, version: StoredJob | None = None
) -> Admit | Hold:
    """A dry run gives its `version`, which is not in the state. Nothing holds a stop."""
    if evaluation.wait_until > now:
        seconds = math.ceil((evaluation.wait_until - now) / SECOND)
        return Hold(f"A delayed evaluation is due in {seconds} s.", evaluation.wait_until)
    version = version or state.jobs.get(evaluation.job_key)
    if version and not version.stop:
        for rule in RULES:
            if hold := rule(state, version, now):
                assert hold.until or hold.row, "nothing would end this hold"
                return hold
    return Admit(place_of(state, evaluation, now, version))
