"""Why the nodes that meet a group's requirements could not take an allocation."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from steppe_model.state.placement import PlacementMetrics
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.columns import Ints, Mask
from steppe_scheduler.feasibility.filtering import by_class
from steppe_scheduler.feasibility.rules import MISSING_VOLUMES
from steppe_scheduler.reconcile.result import Move
from steppe_scheduler.resources.amounts import CORE_MHZ, DIMENSIONS
from steppe_scheduler.scoring.node_scorer import NodeScorer


def diagnose(
    scorer: NodeScorer,
    before: PlacementMetrics,
    rows: Ints,
    refused: dict[str, str],
    only: Ints | None,
    move: Move | None,
) -> PlacementMetrics:
    """Add these nodes to `before`, each under the first rule that refuses it.

    `refused` holds what a closer look found; `only` the nodes with the allocation's own volumes.
    """
    overlay = scorer.overlay
    filtered: Counter[str] = Counter()
    left = rows
    if only is not None:
        left = rows[np.isin(rows, only)]
        filtered[MISSING_VOLUMES] = len(rows) - len(left)
    for tally in scorer.constraints.values():
        closed = tally.closed(left)
        filtered[tally.reason()] += int(np.count_nonzero(closed))
        left = left[~closed]
    if move:
        allowed = overlay.columns.within(move.to)[left]
        filtered[move.reason] = int(np.count_nonzero(~allowed))
        left = left[allowed]

    needed = scorer.spec.demand.amounts(overlay.occupancy.sizes[left, CORE_MHZ])
    lacking, exhausted = shortages(overlay, left, overlay.room()[left], needed)
    exhausted.update(refused[overlay.columns.nodes[row].id] for row in left[~lacking].tolist())

    turned_away = by_class(overlay.columns, np.setdiff1d(rows, left, assume_unique=True))
    return replace(
        before,
        nodes_filtered=before.nodes_filtered + filtered.total(),
        nodes_exhausted=before.nodes_exhausted + len(left),
        class_filtered=_sum(before.class_filtered, turned_away),
        constraint_filtered=_sum(before.constraint_filtered, filtered),
        class_exhausted=_sum(before.class_exhausted, by_class(overlay.columns, left)),
        dimension_exhausted=_sum(before.dimension_exhausted, exhausted),
    )


def shortages(
    overlay: PlanOverlay, rows: Ints, room: Ints, needed: Ints
) -> tuple[Mask, Counter[str]]:
    """Which of these nodes have too little room, and how many for each reason."""
    withheld = overlay.withheld
    lacking: Mask = np.any(room < needed, axis=1)
    short = (room + withheld.room[rows] if withheld else room) < needed
    is_full = short.any(axis=1)
    first = np.bincount(short.argmax(axis=1)[is_full], minlength=len(DIMENSIONS)).tolist()
    exhausted = Counter(dict(zip(DIMENSIONS, first, strict=True)))
    if withheld:
        exhausted[withheld.reason] = int(np.count_nonzero(lacking & ~is_full))
    return lacking, exhausted


def _sum(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return dict(sorted((Counter(first) + Counter(second)).items()))
