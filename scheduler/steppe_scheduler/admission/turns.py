"""Sharing the workers between pending evaluations and blocked ones."""

from typing import NamedTuple

from steppe_model.state.evaluation import Evaluation
from steppe_scheduler.admission.order import Rank

MAX_PASSED_OVER = 32  # turns


class Match(NamedTuple):
    """The first blocked evaluation that fits. With none, the search for it has only paused."""

    evaluation: Evaluation | None


class Turns:
    """By rank, while room is what the backlog lacks.

    After a long row of blocked evaluations it is the leader's time that they lack. From then on,
    a pending one takes every other turn, unless that would put it before a higher priority.
    """

    def __init__(self) -> None:
        self._in_a_row = 0
        self._pending_went_last = False

    def pending_goes_first(
        self, pending: Rank | None, blocked: Rank | None, is_searching: bool
    ) -> bool:
        """Takes a turn, given the first of each kind, or that the search for one has paused."""
        if blocked is None and not is_searching:
            self._in_a_row = 0
            return pending is not None
        goes = pending is not None and self._precedes(pending, blocked)
        self._pending_went_last = goes
        if not goes:
            self._in_a_row += 1
        return goes

    def _precedes(self, pending: Rank, blocked: Rank | None) -> bool:
        is_owed = self._in_a_row >= MAX_PASSED_OVER and not self._pending_went_last
        if blocked is None:
            return is_owed
        is_as_high = pending.negative_priority <= blocked.negative_priority
        return pending < blocked or (is_owed and is_as_high)
