"""Whether a waiting group has only to wait, and if not, why."""

from typing import NamedTuple

import numpy as np

from steppe_fsm.store.quotas import NEVER_FITS, Charge, Ledger, quota_of
from steppe_model.base import Timestamp
from steppe_scheduler.admission.lines import Entry
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.admission.quotas import least_charge
from steppe_scheduler.admission.reservation import Reserver
from steppe_scheduler.admission.waiting import BlockedGroup
from steppe_scheduler.feasibility.columns import Columns, Mask
from steppe_scheduler.feasibility.rules import IsSchedulable
from steppe_scheduler.resources.amounts import CORE_MHZ, DIMENSIONS
from steppe_scheduler.topology.job_affinity import open_nodes
from steppe_scheduler.topology.limit import limits_of

_EVEN_IDLE = "even with no batch work running"


class Prospect(NamedTuple):
    nodes: Mask  # by row: where it would fit once batch work has ended
    obstacle: str = ""  # why there is no such node; it names no value of a node
    quota: str = ""  # the name of the quota that has no room for it now
    own_limit: str = ""  # the constraint by which it waits for its own allocations to end


def prospect_of(queue: Queue, entry: Entry, group: BlockedGroup, now: Timestamp) -> Prospect:
    """The queue must have caught up."""
    found = _prospect(queue, entry, group, now)
    state, limits = queue.occupancy.state, limits_of(group.spec)
    if found.obstacle and limits and not group.in_place:
        runs = any(each.live for each in state.job_allocs(entry.key))
        if runs and not _prospect(queue, entry, BlockedGroup(state, group.spec), now).obstacle:
            return Prospect(found.nodes, own_limit=limits[0].operator)
    return found


def _prospect(queue: Queue, entry: Entry, group: BlockedGroup, now: Timestamp) -> Prospect:
    columns = queue.occupancy.columns
    feasible = group.feasibility.mask(columns) & columns.mask(IsSchedulable())
    none = np.zeros_like(feasible)
    if not feasible.any():
        return Prospect(none, _refusal(group, columns))
    reserver = Reserver(queue.occupancy, queue.running, group, now)
    usable = reserver.usable_nodes(feasible)
    if usable is None:
        return Prospect(none, f"{_shortage(queue, group, feasible)}, {_EVEN_IDLE}")
    if group.needs_hardware and reserver.reserve(entry, usable) is None:
        return Prospect(none, f"no node has its ports, cores or devices free, {_EVEN_IDLE}")
    if (ledger := ledger_for(queue, group)) is None:
        return Prospect(usable)
    exhausted = ledger.exhausted(charge_of(queue, ledger, group, group.members))
    if any(NEVER_FITS in each for each in exhausted):
        return Prospect(none, f'it asks for more than all of quota "{ledger.name}"')
    return Prospect(usable, quota=ledger.name if exhausted else "")


def ledger_for(queue: Queue, group: BlockedGroup) -> Ledger | None:
    state = queue.occupancy.state
    quota = quota_of(state, group.job.namespace)
    return Ledger(state, quota) if quota else None


def charge_of(queue: Queue, ledger: Ledger, group: BlockedGroup, count: int) -> Charge:
    return tuple(count * each for each in least_charge(ledger, group.spec, queue.occupancy))


def _refusal(group: BlockedGroup, columns: Columns) -> str:
    left = columns.mask(IsSchedulable())
    if not left.any():
        return "no node is ready and eligible"
    for rule in group.feasibility.rules:
        left = left & columns.mask(rule)
        if not left.any():
            return f"no node passes the rule {rule.name}"
    subject = group.feasibility.subject
    if subject and not (left & open_nodes(columns, subject)).any():
        return "with_job or not_with_job leaves it no node"
    return "its limits on its own allocations leave it no node"


def _shortage(queue: Queue, group: BlockedGroup, feasible: Mask) -> str:
    occupancy = queue.occupancy
    room = occupancy.free_beside_restarts(group.job) + queue.running.held
    short = (room < group.spec.demand.amounts(occupancy.sizes[:, CORE_MHZ]))[feasible]
    if not short.any(axis=1).all():
        return f"the nodes cannot take all {group.members:,} members together"
    lacking = [DIMENSIONS[each] for each in np.flatnonzero(short.all(axis=0))]
    return f"no node has enough {' or '.join(lacking) or 'room'}"
