"""`same_property`: choosing the nodes that a gang stays on, before any member is placed.

A domain is the nodes that share a value, such as a rack. `fits` says for each row how many
members the node could take.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steppe_scheduler.feasibility.accessors import Target
from steppe_scheduler.feasibility.columns import Columns, Ints


class Domain(NamedTuple):
    capacity: int  # in members
    values: tuple[str, ...]
    rows: Ints


def domains_of(columns: Columns, targets: Sequence[Target], rows: Ints, fits: Ints) -> list[Domain]:
    """Those with room for a member, the smallest first. A node that lacks a value is in none."""
    if not targets:
        return [Domain(int(fits[rows].sum()), (), rows)]
    if not len(rows):
        return []
    read = [columns.column(each) for each in targets]
    codes = np.array([column.codes[rows] for column in read])
    order = np.lexsort(codes)
    rows, codes = rows[order], codes[:, order]
    starts = np.flatnonzero(np.diff(codes, prepend=-1).any(axis=0))
    capacities = np.add.reduceat(fits[rows], starts).tolist()
    bounds = [*starts.tolist(), len(rows)]
    found = []
    for start, end, capacity in zip(bounds, bounds[1:], capacities, strict=False):
        values = tuple(column.values[column.codes[rows[start]]] for column in read)
        if capacity and None not in values:
            found.append(Domain(capacity, values, rows[start:end]))
    return sorted(found, key=lambda each: (each.capacity, each.values))


def fewest(domains: list[Domain], members: int) -> list[Domain]:
    """The largest, until the smallest that will do takes the rest. Empty if all will not do."""
    left = list(domains)
    chosen: list[Domain] = []
    while left:
        if last := next((each for each in left if each.capacity >= members), None):
            return [*chosen, last]
        chosen.append(left.pop())
        members -= chosen[-1].capacity
    return []
