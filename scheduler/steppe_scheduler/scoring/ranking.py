"""Finding the best node without looking at each one in Python."""

from collections.abc import Sequence

import numpy as np

from steppe_scheduler.feasibility.columns import Floats, Ints
from steppe_scheduler.scoring.binpack import ROUNDER
from steppe_scheduler.topology.tally import CLOSED, ValueTally

PLAIN_BUCKET = 512  # nodes, where no tally sets them apart; a placement reads only its own bucket
FEW = 16  # so many are compared more quickly without NumPy


class Buckets:
    """The feasible nodes, ordered so that those with equal values in every tally lie together."""

    def __init__(
        self, rows: Ints, nodes: int, tallies: Sequence[ValueTally], preference: Floats | None
    ) -> None:
        """`rows` come in the order that breaks ties. `preference` adds to the tallies' terms."""
        keys: list[Ints | Floats] = [tally.codes[rows] for tally in tallies]
        if preference is not None:
            keys.append(preference[rows])
        if keys:
            bucket = np.zeros(len(rows), np.int64)
            for key in keys:
                _, codes = np.unique(key, return_inverse=True)
                pairs = bucket * nodes + codes
                _, firsts, inverse = np.unique(pairs, return_index=True, return_inverse=True)
                bucket = firsts[inverse]  # named by its first node, so that codes decide no tie
            order = np.argsort(bucket, kind="stable")
            rows, bucket = rows[order], bucket[order]
        else:
            bucket = np.arange(len(rows)) // PLAIN_BUCKET
        self.rows = rows
        is_start = np.diff(bucket, prepend=-1) != 0
        self.starts = np.flatnonzero(is_start)
        self.bounds: list[int] = [*self.starts.tolist(), len(rows)]
        self.of_position: Ints = np.cumsum(is_start) - 1
        self.position_of_row = np.full(nodes, -1)
        self.position_of_row[rows] = np.arange(len(rows))
        first_rows = rows[self.starts]
        self.codes = [(tally, tally.codes[first_rows]) for tally in tallies]
        self.preference = np.zeros(len(first_rows))
        if preference is not None:
            self.preference = preference[first_rows]


class Ranking:
    """Orders nodes by their bucket's terms, then by their own score, or CLOSED without room."""

    def __init__(self, buckets: Buckets, scores: Floats) -> None:
        self._buckets = buckets
        self.scores = scores  # in the order of `buckets.rows`
        self._best_positions: dict[int, int] = {}
        # By bucket: the best score in it, and its preference, or CLOSED if no node has room.
        self._best_scores = np.maximum.reduceat(scores, buckets.starts) if len(scores) else scores
        self._preference = np.where(self._best_scores > CLOSED, buckets.preference, CLOSED)

    def set(self, row: int, score: float) -> None:
        buckets = self._buckets
        position = buckets.position_of_row.item(row)
        if position < 0:
            return
        self.scores[position] = score
        bucket = buckets.of_position.item(position)
        best = self._best_scores[bucket] = self.scores.item(self._find_best(bucket))
        if buckets.codes:
            self._preference[bucket] = buckets.preference.item(bucket) if best > CLOSED else CLOSED

    def _find_best(self, bucket: int) -> int:
        bounds = self._buckets.bounds
        start = bounds[bucket]
        position = start + int(self.scores[start : bounds[bucket + 1]].argmax())
        self._best_positions[bucket] = position
        return position

    def _terms(self) -> Floats:
        total = self._preference
        for tally, codes in self._buckets.codes:
            total = total + tally.terms[codes]
        return total + ROUNDER - ROUNDER  # equal shares may differ in their last bit

    def best(self, only: Ints | None = None) -> int | None:
        """The row of the best node that is open, perhaps among only these rows."""
        if only is not None:
            return self._best_of(only)
        if not len(self.scores):
            return None
        bucket = _best(self._terms() if self._buckets.codes else None, self._best_scores)
        if bucket is None:
            return None
        return self._buckets.rows.item(self._best_positions.get(bucket) or self._find_best(bucket))

    def _best_of(self, rows: Ints) -> int | None:
        buckets = self._buckets
        positions = buckets.position_of_row[rows]
        positions = np.sort(positions[positions >= 0])
        positions = positions[self.scores[positions] > CLOSED]
        if not len(positions):
            return None
        terms = self._terms()[buckets.of_position[positions]] if buckets.codes else None
        best = _best(terms, self.scores[positions])
        return None if best is None else buckets.rows.item(positions[best])


def _best(terms: Floats | None, scores: Floats) -> int | None:
    """The highest score among those with the highest term; of equals, the first."""
    if terms is None:
        best = int(scores.argmax())
        return None if scores.item(best) == CLOSED else best
    if len(terms) <= FEW:
        pairs = list(zip(terms.tolist(), scores.tolist(), strict=True))
        best = pairs.index(max(pairs))
    else:
        best = int(np.where(terms == terms.max(), scores, CLOSED).argmax())
    return None if terms.item(best) == CLOSED or scores.item(best) == CLOSED else best
