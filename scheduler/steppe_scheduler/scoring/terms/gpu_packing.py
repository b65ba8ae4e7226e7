"""GPU packing: the best node is the one that loses the least GPU capacity that work could use.

What work could use is judged by the work that runs now. It cannot use a card's leftover that is
smaller than its share, nor GPUs for which the node has too little CPU or memory left.
"""

from collections.abc import Hashable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from steppe_fsm.store.gpu_mix import GpuWork
from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_scheduler.cluster.gpus import all_cards, cards_on, gpu_counts, wanted_gpus
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.columns import Floats, Ints
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.resources.amounts import CORE_MHZ, CPU, DEVICES, DIMENSIONS, MEMORY
from steppe_scheduler.resources.cards import after_taking
from steppe_scheduler.scoring.term import FIT, Candidate, ScoreTerm
from steppe_scheduler.scoring.terms.anti_affinity import JobAntiAffinity

ASSUMED_GPUS = (1, 2, 4, 8)  # one allocation of each is expected, whatever runs
BEST = 0.25  # low enough for an affinity, or a failure on the node, to outweigh it
NO_CARD = 2.0**-30  # for a node that would have to evict first


class GpuPacking(ScoreTerm):
    """A node's value is its GPUs, the CPU and the GPUs wanted there, and its free cards."""

    name = "gpu_packing"
    is_added = True

    def __init__(self, spec: GroupSpec, overlay: PlanOverlay, gpus: Ints) -> None:
        super().__init__(spec, overlay.columns)
        # A service's allocations still keep apart, since one failure must not take them all.
        self.outranks = (FIT, JobAntiAffinity.name) if spec.job.type == "batch" else (FIT,)
        self._overlay, self._gpus = overlay, gpus
        sizes = overlay.occupancy.sizes
        cpu = spec.demand.amounts(sizes[:, CORE_MHZ])[:, CPU]
        self._fixed = np.column_stack((gpus, cpu, wanted_gpus(spec.demand, overlay.columns)))
        assumed = overlay.columns.derived(GpuPacking, lambda: _assumed_work(sizes, gpus))
        self._mix = _Mix([*overlay.gpu_work, *assumed])

    @classmethod
    def of(cls, spec: GroupSpec, overlay: PlanOverlay, feasible: Ints) -> Self | None:
        gpus = gpu_counts(overlay)
        if gpus is None or spec.job.runs_on_every_node or not gpus[feasible].any():
            return None
        return cls(spec, overlay, gpus)

    @property
    def reads_nodes(self) -> bool:
        return True

    def value_on(self, row: int) -> Hashable:
        if not self._gpus.item(row):
            return None
        return *self._fixed[row].tolist(), *cards_on(self._overlay, row), 0

    def values(self) -> ArrayLike:
        return np.hstack((self._fixed, all_cards(self._overlay, self._gpus)))

    def score(self, node: Candidate) -> ArrayLike:
        if node.value is None:
            return 0.0
        values, free = np.atleast_2d(node.value), np.reshape(node.free, (len(DIMENSIONS), -1))
        scores = np.where(values[:, 0] > 0, NO_CARD, 0.0)
        need = self.spec.demand.amount(0)
        rows = np.flatnonzero(
            (values[:, 0] > 0)
            & (free[CPU] >= values[:, 1])
            & (free[MEMORY] >= need[MEMORY])
            & (free[DEVICES] >= need[DEVICES])
        )
        fixed = self._fixed.shape[1]
        _, cpu, *wanted = values[rows, :fixed].T
        before = after = values[rows, fixed:]
        for thousandths in wanted:
            after = after_taking(after, thousandths)
        cpu_free, memory_free = free[CPU, rows], free[MEMORY, rows]
        lost = self._mix.usable(before, cpu_free, memory_free)
        lost -= self._mix.usable(after, cpu_free - cpu, memory_free - need[MEMORY])
        lost /= self._mix.allocations * WHOLE_DEVICE
        scores[rows] = np.where(after[:, 0] >= 0, BEST / (1 + lost), NO_CARD)
        return scores.reshape(np.shape(node.peers))


class _Mix:
    """The sizes of work that are expected, each in a row."""

    def __init__(self, work: list[GpuWork]) -> None:
        weights, gpus, cpu, memory_mb = np.maximum(list(zip(*work, strict=True)), 1.0)
        self.allocations: float = weights.sum()
        self._weights = weights
        self._gpus, self._cpu, self._memory_mb = gpus[:, None], cpu[:, None], memory_mb[:, None]
        # Many sizes differ only in CPU and memory, and can use the same cards.
        shares, self._share_of = np.unique(np.minimum(gpus, WHOLE_DEVICE), return_inverse=True)
        self._shares = shares[:, None]

    def usable(self, cards: Ints, cpu: Ints, memory_mb: Ints) -> Floats:
        """For each node, the thousandths that each allocation's size could use, summed.

        All are whole numbers, so that one node's sum is the same alone and among others.
        """
        whole, *parts = cards.T.astype(float, order="C")
        on_cards = np.tile(WHOLE_DEVICE * whole, (len(self._shares), 1))
        for left in filter(np.count_nonzero, parts):
            on_cards += left * (left >= self._shares)
        usable = on_cards[self._share_of]
        for free, each in ((cpu, self._cpu), (memory_mb, self._memory_mb)):
            supported = free.astype(float) * self._gpus
            supported /= each
            np.minimum(usable, supported, out=usable)
        usable[usable < self._gpus] = 0
        total: Floats = np.einsum("s,sn->n", self._weights, np.floor(usable, out=usable))
        return total


def _assumed_work(sizes: Ints, gpus: Ints) -> list[GpuWork]:
    """Whole GPUs, each with half of the least CPU and memory that a node has for one."""
    least = (sizes[gpus > 0] // (2 * gpus[gpus > 0, None])).min(axis=0)
    cpu, memory_mb = least.item(CPU), least.item(MEMORY)
    return [GpuWork(1, n * WHOLE_DEVICE, n * cpu, n * memory_mb) for n in ASSUMED_GPUS]
