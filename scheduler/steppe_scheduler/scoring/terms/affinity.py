"""The `affinity` block: the weights that a node meets, as a part of all the weights."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from steppe_model.spec.job_affinity import JobRule
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.columns import Ints, Mask
from steppe_scheduler.feasibility.rules import HasProperty
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.scoring.term import Candidate, ScoreTerm
from steppe_scheduler.topology.job_affinity import held_by_value


class Affinity(ScoreTerm):
    name = "affinity"
    is_preference = True

    @classmethod
    def of(cls, spec: GroupSpec, overlay: PlanOverlay, feasible: Ints) -> Self:
        columns = overlay.columns
        term = cls(spec, columns)
        weighed = [(columns.mask(rule), weight) for rule, weight in spec.affinities]
        weighed += [(_meeting(rule, spec, overlay), weight) for rule, weight in spec.job_affinities]
        if weighed:
            met = np.zeros(len(columns.nodes))
            for mask, weight in weighed:
                met[mask] += weight
            term.by_row = met / max(sum(abs(weight) for _, weight in weighed), 1)
        return term

    def score(self, node: Candidate) -> ArrayLike:
        value: ArrayLike = node.value
        return value


def _meeting(rule: JobRule, spec: GroupSpec, overlay: PlanOverlay) -> Mask:
    columns, hosts = overlay.columns, overlay.preferred_hosts(rule, spec.job)
    is_shared: Mask = held_by_value(columns, rule, hosts) > 0
    if rule.attracts:
        return is_shared
    return ~is_shared & columns.mask(HasProperty(rule.attribute, rule.operator))
