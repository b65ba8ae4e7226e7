"""Work that needs no GPU goes to a node with GPUs only when no other has room."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from steppe_scheduler.cluster.gpus import gpu_counts
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.scoring.term import Candidate, ScoreTerm
from steppe_scheduler.scoring.terms.affinity import Affinity

PENALTY = -3.0  # more than the other terms can set two nodes apart
FAILED_HERE = -4.0  # sparing GPUs is no reason to go back to a node that may be broken


class KeepOffGpus(ScoreTerm):
    name = "keep_off_gpus"
    is_added = True

    @classmethod
    def of(cls, spec: GroupSpec, overlay: PlanOverlay, feasible: Ints) -> Self | None:
        gpus = gpu_counts(overlay)
        if gpus is None or spec.job.runs_on_every_node:
            return None
        others = feasible[gpus[feasible] == 0]
        if len(others) in (0, len(feasible)):  # as for all work that needs a GPU
            return None
        avoided = gpus > 0
        if (liking := Affinity.of(spec, overlay, feasible).by_row) is not None:
            avoided &= liking <= liking[others].max()  # the job asks for those that it likes best
        term = cls(spec, overlay.columns)
        term.by_row = np.where(avoided, PENALTY, 0.0)
        return term

    def score(self, node: Candidate) -> ArrayLike:
        value: ArrayLike = node.value + FAILED_HERE * node.failed_here
        return value
