"""Which jobs may take back their namespace's guarantee, and what an eviction does to another's."""

import numpy as np

from steppe_fsm.store.guarantees import (
    GPUS,
    Share,
    added,
    guaranteed_to,
    held_by,
    is_within,
    share_of,
)
from steppe_fsm.store.state import State
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import GPU
from steppe_scheduler.cluster.occupancy import Occupancy
from steppe_scheduler.feasibility.columns import Ints, Mask
from steppe_scheduler.resources.amounts import CORE_MHZ, CORES, CPU, DEVICES, MEMORY
from steppe_scheduler.resources.demand import Demand, thousandths_by_row

# The part of a guarantee that stands for each resource of a node.
_PART = {CPU: 0, CORES: 0, MEMORY: 1, DEVICES: GPUS}


def least_share(demand: Demand, occupancy: Occupancy) -> Share:
    """What one allocation counts for, on the node where that is least."""
    core_mhz = _least(occupancy.sizes[:, CORE_MHZ]) if demand.varies_by_node else 0
    amount, gpus = demand.amount(core_mhz), (it for it in demand.devices if it.type == GPU)
    thousandths = sum(_least(thousandths_by_row(each, occupancy.columns)) for each in gpus)
    return amount[CPU], amount[MEMORY], thousandths


def _least(by_row: Ints | int) -> int:
    """A node that lacks the hardware has 0 or 1."""
    if isinstance(by_row, int):
        return by_row
    offered = by_row[by_row > 1]
    return int(offered.min()) if len(offered) else 1


def are_within(guarantee: Share, others: Share, work: Ints) -> Mask:
    """`is_within`, for many rows at once."""
    limit = np.array(guarantee)
    named = (limit > 0) & (work > 0)
    return np.asarray(named.any(axis=1) & ~(named & (work + others > limit)).any(axis=1))


def is_protected(state: State, allocation: Allocation) -> bool:
    """Whether its namespace's guarantee keeps other namespaces from evicting it."""
    name = allocation.namespace
    if name not in state.indexes.guarantees:
        return False
    work = share_of([allocation.grant])
    others = added(held_by(state, name), work, -1)
    return is_within(guaranteed_to(state, name), others, work) or keeps_its_room(state, allocation)


def keeps_its_room(state: State, allocation: Allocation) -> bool:
    """Room that was taken back is not lost again, until the namespace's settings change.

    Its namespace may go on to borrow more, and so make it look borrowed. If it were then evicted,
    it could soon reclaim again, and the same room would change hands for ever.
    """
    if not allocation.holds_guarantee:
        return False
    return allocation.create_index > state.namespaces[allocation.namespace].modify_index


def fits_in(guarantee: Share, freed: Share, work: Share) -> bool:
    """Whether the work needs a part of the guarantee, and no more of it than has been freed."""
    named = [part for part, limit in enumerate(guarantee) if limit and work[part]]
    return bool(named) and all(work[part] <= freed[part] for part in named)


def cuts_into(guarantee: Share, held: Share, lost: Share) -> bool:
    """Whether the loss would take the namespace from its guarantee, or above, to below it.

    It seldom uses all the CPU and memory that it is guaranteed, and any eviction lowers both. A GPU
    within the guarantee counts however many are idle.
    """
    left = added(held, lost, -1)
    return any(
        lost[part] and left[part] < limit and (held[part] >= limit or part == GPUS)
        for part, limit in enumerate(guarantee)
    )


def borrows(guarantee: Share, held: Share, work: Share, dimension: int) -> bool:
    """Whether what the work holds of one of a node's resources is beyond the guarantee."""
    part = _PART.get(dimension)
    return part is None or not work[part] or held[part] > guarantee[part] or not guarantee[part]
