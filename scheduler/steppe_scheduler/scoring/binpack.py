"""Bin packing: how full a placement would leave a node, for one node or for all of them."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np

from steppe_scheduler.feasibility.columns import Floats, Ints, Mask, cached
from steppe_scheduler.resources.amounts import CORE_MHZ, CPU, DIMENSIONS, MEMORY, Amount, Sizes
from steppe_scheduler.resources.demand import Demand
from steppe_scheduler.topology.tally import CLOSED

Fraction = TypeVar("Fraction", float, Floats)

KEPT_DEMANDS = 16
# NumPy and Python may differ in a power's last bit, which must not break a tie.
ROUNDER = 1.5 * 2.0**22  # a sum with it keeps 30 binary places


def _fit(free_cpu: Fraction, free_memory: Fraction, algorithm: str) -> Fraction:
    """From the fractions that a placement would leave free: 0 is the worst and 1 the best."""
    emptiness = 10.0**free_cpu + 10.0**free_memory
    score: Fraction = (emptiness - 2 if algorithm == "spread" else 20 - emptiness) / 18
    return score + ROUNDER - ROUNDER


def fit_on_node(sizes: Sizes, free: Amount, need: Amount, algorithm: str) -> float:
    cpu = min((free[CPU] - need[CPU]) / (sizes[CPU] or 1), 1)
    memory = min((free[MEMORY] - need[MEMORY]) / (sizes[MEMORY] or 1), 1)
    return _fit(cpu, memory, algorithm)


class BinPackScores:
    """Slices and jobs that repeat a demand share the arithmetic, until a node changes."""

    def __init__(self, sizes: Ints) -> None:
        self._sizes = sizes
        self._kept: dict[Hashable, tuple[Ints, Floats]] = {}  # the last room, and the fits in it

    def of(self, demand: Demand, room: Ints, algorithm: str) -> Floats:
        """By row, and CLOSED where it does not fit. Not to be changed or kept."""

        def afresh() -> tuple[Ints, Floats]:
            return room.copy(), _fits(demand, room, self._sizes, algorithm)

        seen, fits = cached(self._kept, (demand.amount(0), algorithm), afresh, KEPT_DEMANDS)
        rows = _rows_with(room != seen)
        if len(rows):
            seen[rows] = changed = room[rows]
            fits[rows] = _fits(demand, changed, self._sizes[rows], algorithm)
        return fits


def _rows_with(cells: Mask) -> Ints:
    """A row may come more than once; this is several times quicker than `any` along a row."""
    return cells.ravel().nonzero()[0] // len(DIMENSIONS)


def _fits(demand: Demand, room: Ints, sizes: Ints, algorithm: str) -> Floats:
    left = room - demand.amounts(sizes[:, CORE_MHZ])
    cpu, memory = (_fraction(left[:, each], sizes[:, each]) for each in (CPU, MEMORY))
    fits = _fit(cpu, memory, algorithm)
    fits[_rows_with(left < 0)] = CLOSED
    return fits


def _fraction(free: Ints, size: Ints) -> Floats:
    fraction: Floats = np.minimum(free / np.maximum(size, 1), 1)
    return fraction
