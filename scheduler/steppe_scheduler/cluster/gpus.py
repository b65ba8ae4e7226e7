"""The GPUs as one evaluation would leave them, and what a group wants of them."""

import numpy as np

from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_model.state.node import GPU
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.accessors import GpuCount
from steppe_scheduler.feasibility.columns import Columns, Ints
from steppe_scheduler.resources.amounts import DEVICES
from steppe_scheduler.resources.cards import FreeCards, free_cards, with_rows
from steppe_scheduler.resources.demand import Demand, thousandths_by_row


def gpu_counts(overlay: PlanOverlay) -> Ints | None:
    """By row; None, at no cost, in a cluster without GPUs."""
    return overlay.columns.numbers(GpuCount()) if overlay.state.indexes.capacity.gpus else None


def wanted_gpus(demand: Demand, columns: Columns) -> Ints:
    """Thousandths: a row for each node, and a column for each request, the largest first."""
    requests = [each for each in demand.devices if each.type == GPU]
    wanted = np.empty((len(columns.nodes), len(requests)), np.int64)
    for position, request in enumerate(requests):
        wanted[:, position] = thousandths_by_row(request, columns)
    return -np.sort(-wanted, axis=1) if len(requests) > 1 else wanted


def cards_on(overlay: PlanOverlay, row: int) -> FreeCards:
    host = overlay.host(row)
    return free_cards(host.node.facts, overlay.usage(host))


def all_cards(overlay: PlanOverlay, gpus: Ints) -> Ints:
    """`cards_on` for every node. Not to be changed."""
    occupancy, nodes, row_of = overlay.occupancy, overlay.columns.nodes, overlay.columns.row_of
    table = occupancy.cards.read(
        gpus, lambda row: free_cards(nodes[row].facts, occupancy.held(nodes[row].id))
    )
    # Where one allocation leaves and another comes, the sum may be the same and the cards not.
    differing = np.flatnonzero(overlay.room()[:, DEVICES] != occupancy.free[:, DEVICES]).tolist()
    differing += [row_of[each] for each in overlay.leaving if each in row_of]
    changed = {row: cards_on(overlay, row) for row in differing if gpus[row]}
    return with_rows(table.copy(), changed) if changed else table


def times_on_cards(overlay: PlanOverlay, demand: Demand) -> Ints | None:
    """By row, how many allocations the free GPUs could serve at most. None if it wants no GPU.

    The amount of devices says more: it also counts licences, and leftovers that are too small.
    """
    wanted = wanted_gpus(demand, overlay.columns)
    if not wanted.size or (gpus := gpu_counts(overlay)) is None:
        return None
    cards = all_cards(overlay, gpus)
    whole, parts, largest = cards[:, 0], cards[:, 1:], wanted[:, 0]
    in_all = (whole * WHOLE_DEVICE + parts.sum(axis=1)) // wanted.sum(axis=1)
    as_shares = whole * (WHOLE_DEVICE // largest) + (parts // largest[:, None]).sum(axis=1)
    alone = np.where(largest > WHOLE_DEVICE, whole * WHOLE_DEVICE // largest, as_shares)
    times: Ints = np.minimum(in_all, alone)
    return times


def lacking_cards(overlay: PlanOverlay, demand: Demand, rows: Ints) -> list[str]:
    """The ids of those nodes whose free devices add up to enough, but not on the right cards.

    A busy cluster has many, and a closer look at each would take long.
    """
    if not demand.devices or (gpus := gpu_counts(overlay)) is None:
        return []
    rows = rows[overlay.room()[rows, DEVICES] >= demand.amount(0)[DEVICES]]
    cards, wanted = all_cards(overlay, gpus)[rows], wanted_gpus(demand, overlay.columns)[rows]
    whole = cards[:, 0] - (wanted // WHOLE_DEVICE).sum(axis=1)
    largest_share = (wanted % WHOLE_DEVICE).max(axis=1, initial=0)
    lacking = (whole < 0) | ((whole == 0) & (cards[:, 1] < largest_share))
    return [overlay.columns.nodes[row].id for row in rows[lacking].tolist()]
