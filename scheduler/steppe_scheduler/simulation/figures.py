"""How well a schedule served its jobs: waits, slowdown and utilisation."""

from array import array
from dataclasses import dataclass

import numpy as np

from steppe_model.base import SECOND, Duration
from steppe_scheduler.simulation.workload import LoggedJob

SLOWDOWN_BOUND = 10 * SECOND  # a shorter run counts as this long, or it would swamp the mean


@dataclass(frozen=True)
class Figures:
    """Times are in seconds."""

    jobs: int
    mean_wait: float
    median_wait: float
    p95_wait: float
    longest_wait: float
    mean_bounded_slowdown: float
    utilisation: float  # from the first submission to the last end


class Tally:
    def __init__(self, processors: int) -> None:
        self._processors = processors
        self._waits = array("d")
        self._slowdown = 0.0
        self._work = 0
        self._first_submission: Duration | None = None
        self._last_end = 0

    def add(self, job: LoggedJob, wait: Duration, run_time: Duration) -> None:
        self._waits.append(wait / SECOND)
        self._slowdown += max(1, (wait + run_time) / max(run_time, SLOWDOWN_BOUND))
        self._work += job.processors * run_time
        if self._first_submission is None or job.submitted < self._first_submission:
            self._first_submission = job.submitted
        self._last_end = max(self._last_end, job.submitted + wait + run_time)

    def figures(self) -> Figures | None:
        if self._first_submission is None:
            return None
        waits = np.asarray(self._waits)
        offered = self._processors * (self._last_end - self._first_submission)
        return Figures(
            jobs=len(waits),
            mean_wait=float(waits.mean()),
            median_wait=float(np.median(waits)),
            p95_wait=float(np.percentile(waits, 95, method="inverted_cdf")),
            longest_wait=float(waits.max()),
            mean_bounded_slowdown=self._slowdown / len(waits),
            utilisation=self._work / offered if offered else 0.0,
        )
