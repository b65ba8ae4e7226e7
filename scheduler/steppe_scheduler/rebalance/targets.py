"""The search for the best node that really can take a move."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steppe_model.state.allocation import Allocation
from steppe_scheduler.budget import ASSIGN
from steppe_scheduler.feasibility.columns import Floats, Ints, Mask
from steppe_scheduler.rebalance.layout import GroupLayout
from steppe_scheduler.rebalance.projection import Projection, Target
from steppe_scheduler.rebalance.standing import Gains, Standing
from steppe_scheduler.slicing import Steps
from steppe_scheduler.topology.tally import CLOSED

LOOKS_AT_ONCE = 100  # at a node's ports, cores and devices
LOOKS_AT_OTHER_JOBS = 5  # what the rules between jobs cost, in looks at every node
NO_GAIN = "no node would suit it better"
NO_ROOM = "the nodes that would suit it have no room, or it is reserved"
HARMFUL = "a move would go against another job's with_job or not_with_job"
NO_QUOTA = "its quota has no room for one more allocation, which a move needs for a while"


class Ranked(NamedTuple):
    gains: Gains
    wanted: Mask  # of its rows, those that will do
    keys: list[Floats | Ints]  # to order them by: the last counts most, and higher is better


Ranker = Callable[[Standing, int], Ranked]  # from the source's row


def find_target(
    projection: Projection, layout: GroupLayout, old: Allocation, rank: Ranker, algorithm: str
) -> Steps[Target | str]:
    """Or else why there is none. Bin packing by `algorithm` breaks the ranker's ties."""
    refused: set[str] = set()
    while True:
        looks = LOOKS_AT_OTHER_JOBS if layout.related else 1
        yield projection.look * looks + (ASSIGN * LOOKS_AT_ONCE if refused else 0)
        columns = projection.columns
        source = columns.row_of.get(old.node_id)
        if source is None:
            return NO_GAIN
        gains, wanted, keys = rank(projection.standing(layout), source)
        if not wanted.any():
            return NO_GAIN
        wanted = wanted & ~gains.harmful
        if not wanted.any():
            return HARMFUL
        ledger = projection.ledger(layout)
        if ledger and ledger.exceeded(ledger.charge_of(old)):
            return NO_QUOTA
        fits = projection.fits(layout, algorithm)[gains.rows]
        is_open = wanted & (fits > CLOSED) & ~projection.mask_of(refused)[gains.rows]
        order = np.lexsort([-each[is_open] for each in (fits, *keys)])
        rows = gains.rows[is_open][order[:LOOKS_AT_ONCE]].tolist()
        for row in rows:
            if grant := projection.grant_on(row, layout, ledger):
                return Target(columns.nodes[row].id, grant, gains.reason(row))
            refused.add(columns.nodes[row].id)
        if len(rows) < LOOKS_AT_ONCE:
            return NO_ROOM
